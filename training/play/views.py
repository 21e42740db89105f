"""Games as the JSON that the page draws. This is the one place where cards are hidden or shown."""

from typing import Any

import numpy as np

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import (
    NO_CARD,
    OVER,
    RED_FIVES,
    Game,
    Games,
    captured,
    margin,
    peeked,
    stock,
    timeline,
    win_share,
)
from ten_chinese_env.display.text import payment_won, plays_shown, points_won
from ten_chinese_env.records.record import Record
from ten_chinese_env.rules import num_turns
from ten_chinese_env.table import Table
from training.advice.opinion import legal_moves
from training.play.archive import Archive
from training.play.listing import nearby_games
from training.play.names import HUMAN, labels_of, rules_name
from training.play.sitting import Sitting

Json = dict[str, Any]


def red_fives_bonus(record: Record) -> Json | None:
    """Who was paid for the red fives, what each opponent paid, and whether at the deal's end."""
    game = record.games[0]
    for seat, pile in enumerate(game["piles"].tolist()):
        if pile & RED_FIVES == RED_FIVES:
            if record.rules.red_fives_bonus and record.forfeit is None:
                return {"seat": seat, "each": record.rules.red_fives_bonus, "at_the_end": True}
            if paid := sum(payment_won(game, play) for play in plays_shown(game)):
                return {"seat": seat, "each": paid, "at_the_end": False}
    return None


def sitting_view(sitting: Sitting) -> Json:
    """A game in progress, as the person may see it."""
    moves = legal_moves(sitting.games[0])
    return _table(sitting.table) | {
        "version": sitting.version,
        "finished": len(sitting.records),
        "setup": sitting.setup.model_dump(),
        "names": sitting.names,
        "labels": labels_of(sitting.names),
        "you": sitting.seat,
        "frames": _frames(sitting.games, sitting.seat),
        "moves": [{"card": CARD_NAMES[card], "choices": moves[card][1]} for card in moves],
        "result": _result(sitting.records[-1]) if sitting.deal_is_over else None,
        "match": _match(sitting) if sitting.setup.match else None,
    }


def deal_view(game: Sitting | Archive, number: int) -> Json:
    """A finished deal, with all hands open. Its "seat" is the one to review first."""
    record = game.record(number)
    if isinstance(game, Sitting):
        source: Json
        names, short, source = record.names or (), None, {"finished": len(game.records)}
        seat = names.index(HUMAN)
    else:
        names, seat, short = game.entries[number].names, game.entries[number].seat, game.labels
        source = {"file": archive_view(game), "nearby": nearby_games(game, number)}
    return {
        **_table(record.table),
        **source,
        "number": number,
        "names": list(record.names or names),
        "labels": labels_of(names, short),
        "seat": seat,
        "you": seat if names[seat] == HUMAN and names.count(HUMAN) == 1 else None,
        "frames": _frames(record.games, None),
        "result": _result(record),
    }


def archive_view(archive: Archive) -> Json:
    return {
        "name": archive.name,
        "games": len(archive.entries),
        "first": next(iter(archive.entries)),
        "size": archive.size,
        "checked": archive.checked,
        "bad_lines": archive.bad_lines,
        "problems": [problem._asdict() for problem in sorted(archive.problems.values())],
    }


def overview(view: Json) -> Json:
    """The part of a game's or a record file's view that the list of games shows."""
    if "file" in view:
        return {"id": view["id"], "file": view["file"] | {"problems": []}}
    kept = ("id", "finished", "labels", "you", "rules", "turns", "result", "match")
    now = view["frames"][-1]
    return {key: view[key] for key in kept} | {"turn": now["turn"], "scores": now["scores"]}


def _table(table: Table) -> Json:
    return {
        "rules": rules_name(table.rules),
        "house_rules": table.rules.to_dict(),
        "capture": table.capture,
        "par": table.rules.par(table.num_players),
        "values": table.rules.values(table.num_players),  # by card index, so no card is named
        "turns": num_turns(table.rules),
    }


def _frames(games: Games, viewer: int | None) -> list[Json]:
    """One frame for each moment. Cards keep their order on the layout, as on a real table."""
    frames: list[Json] = []
    layout: list[str] = []
    moments = timeline(games)[0]
    for game in moments:
        lying = _names(game["layout"])
        layout = [name for name in dict.fromkeys(layout + lying) if name in lying]
        frames.append(_frame(game, viewer) | {"layout": layout})
    return frames


def _frame(game: Game, viewer: int | None) -> Json:
    players = int(game["players"])
    bottom = _names(peeked(game, players - 1 if viewer is None else viewer))
    return {
        "turn": int(game["turn"] - game["first_turn"]),
        "seat": None if game["phase"] == OVER else int(game["seat"]),
        "hands": [
            _names(hand) if viewer in (None, seat) else [None] * hand.bit_count()
            for seat, hand in enumerate(game["hands"][:players].tolist())
        ],
        "piles": [_names(pile) for pile in game["piles"][:players].tolist()],
        "scores": game["scores"][:players].tolist(),
        "stock": stock(game).bit_count(),
        "bottom": bottom[0] if bottom else None,
        "pending": None if game["pending"] == NO_CARD else CARD_NAMES[game["pending"]],
        "play": _last_play(game),
    }


def _last_play(game: Game) -> Json | None:
    if (play := max(plays_shown(game), default=None)) is None:
        return None
    card, took = game["shown"][play], cards_in(captured(game, play))
    return {
        "seat": play // 2 % int(game["players"]),
        "card": CARD_NAMES[card],
        "flipped": play % 2 == 1,
        "took": card_names(took),
        "points": points_won(game, play) if took else 0,
        "payment": payment_won(game, play),  # by each opponent
    }


def _result(record: Record) -> Json:
    game, players, seats = record.games[0], record.num_players, range(record.num_players)
    return {
        "scores": record.scores,
        "margins": [margin(game["scores"], players, seat) for seat in seats],
        "winners": [seat for seat in seats if win_share(game["scores"], players, seat)],
        "forfeit": record.forfeit,
        "bonus": red_fives_bonus(record),
    }


def _match(sitting: Sitting) -> Json:
    board, seating = sitting.board, sitting.seating
    leaders = np.flatnonzero(board.win_shares()[0, seating]).tolist()
    return {
        "deal": len(sitting.records) + (not sitting.deal_is_over),
        "deals": None if board.match.target else board.match.max_deals(len(seating)),
        "cap": board.match.max_deals(len(seating)),
        "target": board.match.target,
        "by": board.match.by,
        "standings_before": sitting.standings_before,
        "standings": board.standings[0, seating].tolist(),
        "winners": leaders if sitting.is_over else None,
    }


def _names(cards: int) -> list[str]:
    return card_names(cards_in(cards))
