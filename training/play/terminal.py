"""The game in a terminal."""

from ten_chinese_env.cards import card_label, cards_in, parse_card
from ten_chinese_env.core import NO_CARD, Game, legal
from ten_chinese_env.display.text import describe_play, plays_shown, render_text
from training.advice.opinion import legal_moves
from training.advice.text import LEGEND, describe_beliefs, describe_moves, describe_review
from training.play.lobby import Lobby
from training.play.names import labels_of
from training.play.sitting import Sitting
from training.play.views import red_fives_bonus


def play_in_terminal(lobby: Lobby) -> None:
    """Play the lobby's first game, until it ends or the player leaves."""
    sitting = lobby.start(lobby.setup)
    print("Type a card, such as 9s or 10h; or hint, or quit.")
    try:
        while True:
            _play_deal(sitting)
            if (bonus := red_fives_bonus(sitting.records[-1])) and bonus["at_the_end"]:
                print("Seat {seat} has both red fives: {each} from each opponent.".format(**bonus))
            review = lobby.review(sitting.records[-1], sitting.seat)
            print(f"\n{describe_review(review, lobby.adviser)}")
            if sitting.setup.match:
                print(_describe_standings(sitting))
            if sitting.is_over:
                return
            _read("Press Enter for the next deal")
            sitting.next_deal()
    except EOFError:
        print("\nYou left the table.")


def _play_deal(sitting: Sitting) -> None:
    if sitting.setup.match:
        match = sitting.board.match
        cap = f", of at most {match.max_deals(len(sitting.players))} deals" if match.target else ""
        print(f"\n{sitting.board.describe()}{cap}")
    print(", ".join(f"Seat {seat}: {name}" for seat, name in enumerate(_names(sitting))))
    told = first = 2 * int(sitting.games["first_turn"][0])  # the first play not yet described
    while True:
        game = sitting.games[0]
        shown = first + len(plays_shown(game))
        # The table's own text repeats the last two plays.
        lines = [describe_play(game, play) for play in range(told, shown - 2)]
        told = shown - int(game["pending"] != NO_CARD)
        print("", *lines, render_text(game, sitting.seat), sep="\n")
        if sitting.deal_is_over:
            return
        _take_move(sitting)


def _take_move(sitting: Sitting) -> None:
    while True:
        answer = _read(_question(sitting.games[0]))
        try:
            if answer in ("hint", "h", "?"):
                hint = sitting.hint()
                believed = describe_beliefs(hint.beliefs, _names(sitting), hint.method)
                print(
                    describe_moves(hint.moves), *believed, *LEGEND, *hint.method.notes(), sep="\n"
                )
            elif answer:
                sitting.move(parse_card(answer))
                return
        except ValueError as error:
            print(error)


def _question(game: Game) -> str:
    pending = int(game["pending"])
    if pending == NO_CARD:
        capturing = [card_label(card) for card, (takes, _) in legal_moves(game).items() if takes]
        return f"Your card ({' '.join(capturing) or 'none'} can capture)"
    targets = " or ".join(card_label(card) for card in cards_in(legal(game)) if card != pending)
    leave = f" ({card_label(pending)} leaves it)" if pending in cards_in(legal(game)) else ""
    return f"Capture {targets}{leave}"


def _read(prompt: str) -> str:
    """A line from the player. Quitting is the same as the end of the input."""
    answer = input(f"{prompt}> ").strip().lower()
    if answer in ("quit", "q", "exit"):
        raise EOFError
    return answer


def _names(sitting: Sitting) -> list[str]:
    labels = labels_of(sitting.names)
    return ["you" if seat == sitting.seat else label for seat, label in enumerate(labels)]


def _describe_standings(sitting: Sitting) -> str:
    names, board = _names(sitting), sitting.board
    standings = zip(names, board.standings[0, sitting.seating], strict=True)
    text = "Standings: " + ", ".join(f"{name} {standing:g}" for name, standing in standings)
    if not sitting.is_over:
        return text
    shares = zip(names, board.win_shares()[0, sitting.seating], strict=True)
    return f"{text}\nThe match goes to {' and '.join(name for name, share in shares if share)}."
