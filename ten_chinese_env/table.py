"""The checked options that every API shares, and the games that are played under them."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, RANKS, card_names, cards_in
from ten_chinese_env.core import results
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.game import is_misdeal, legal
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.state import GAME, MAX_PLAYERS, NUM_TURNS, OVER, Game, Games
from ten_chinese_env.deals import Deal, name_deal, parse_deal
from ten_chinese_env.rules import STANDARD, Rules, RulesLike, deck_cards, num_turns
from ten_chinese_env.support import checks

ENV_VERSION = 0  # rises when an observation, action or reward changes


@dataclasses.dataclass(frozen=True, init=False)
class Table:
    """Who plays under which rules, and for what reward: the options of `ten_chinese_env.env`."""

    num_players: int
    rules: Rules
    reward: str
    dense: bool
    capture: str
    on_illegal: str

    def __init__(
        self,
        num_players: int = 2,
        rules: RulesLike = None,
        *,
        reward: str = "margin",
        dense: bool = False,
        capture: str = "choose",
        on_illegal: str = "raise",
    ) -> None:
        vars(self).update(
            num_players=checks.whole_number("num_players", num_players, 2, MAX_PLAYERS),
            rules=Rules.load(rules),
            reward=checks.one_of("reward", reward, results.REWARDS),
            dense=checks.flag("dense", dense),
            capture=checks.one_of("capture", capture, ("choose", "best")),
            on_illegal=checks.one_of("on_illegal", on_illegal, ("raise", "forfeit")),
        )
        if dense and reward != "margin":
            raise ValueError(
                f"dense=True needs reward='margin'; {reward!r} is known only at the end"
            )
        if capture == "best" and self.rules.optional_capture:
            raise ValueError("optional_capture is a choice, so it cannot go with capture='best'")
        if (turns := num_turns(self.rules)) % self.num_players:
            raise ValueError(
                f"the deck {self.rules} cannot be dealt to {self.num_players} players: "
                f"its {turns} hand cards do not divide among them"
            )
        _blank_game(self)  # This checks the card values at a table of this size.

    @property
    def reward_code(self) -> int:
        """The reward as `core.results` names it."""
        return results.DENSE_MARGIN if self.dense else results.REWARDS.index(self.reward)

    def new_games(self, size: int) -> Games:
        """Games under these rules, which count as over until they are dealt."""
        return _blank_game(self).repeat(size)

    def parse_deal(self, deal: Deal) -> NDArray[np.int8]:
        """The deck of a given deal, checked to be one that these rules would play."""
        deck = parse_deal(deal, self.num_players, self.rules)
        if not self.rules.redeal:
            return deck
        games = self.new_games(1)
        games["deck"] = deck
        if is_misdeal(games[0]):
            layout = " ".join(name_deal(deck, self.num_players)["layout"])
            raise ValueError(f"the layout {layout} calls for a redeal under the rules {self.rules}")
        return deck


@functools.lru_cache(maxsize=16)
def _blank_game(table: Table) -> Games:
    games = np.zeros(1, GAME)
    values = table.rules.values(table.num_players)
    games["values"], games["total"] = values, sum(values)
    games["players"], games["take_best"] = table.num_players, table.capture == "best"
    games["rules"] = [getattr(table.rules, rule.name) for rule in HOUSE_RULES]
    games["cards"] = sum(1 << card for card in deck_cards(table.rules))
    games["first_turn"] = NUM_TURNS - num_turns(table.rules)
    games["layout_size"], games["deck"], games["phase"] = table.rules.layout_size, NO_CARD, OVER
    return games


def rules_of(game: Game) -> Rules:
    """The rules that a core game carries."""
    return _rules_from(
        int(game["players"]),
        int(game["cards"]),
        int(game["layout_size"]),
        tuple(game["values"].tolist()),
        tuple(game["rules"].tolist()),
    )


@functools.lru_cache(maxsize=16)
def _rules_from(
    players: int, cards: int, layout_size: int, values: tuple[int, ...], rules: tuple[int, ...]
) -> Rules:
    ranks = "".join(RANKS[card // 4] for card in cards_in(cards)[::4])
    named = zip(CARD_NAMES, values, STANDARD.values(players), strict=True)
    changed = {name: value for name, value, usual in named if name[0] in ranks and value != usual}
    settings: dict[str, Any] = {
        rule.name: setting if rule.is_payment else bool(setting)
        for rule, setting in zip(HOUSE_RULES, rules, strict=True)
    }
    return Rules(card_values=changed, ranks=ranks, layout_size=layout_size, **settings)


def differing_options(games: Games, game: Game) -> list[str]:
    """The options in which any of `games` differs from `game`, of those that observations show."""
    fields = ("players", "values", "take_best", "cards", "layout_size")
    options = ("num_players", "card_values", "capture", "ranks", "layout_size")
    differing = [
        option
        for option, field in zip(options, fields, strict=True)
        if (games[field] != game[field]).any()
    ]
    rules = zip(HOUSE_RULES, (games["rules"] != game["rules"]).any(axis=0), strict=True)
    return differing + [rule.name for rule, differs in rules if differs and rule.shown_in]


def describe_illegal(game: Game, action: int) -> str:
    """Why an action was refused, for an error message."""
    name = (
        CARD_NAMES[action] if 0 <= action < len(CARD_NAMES) else "not a card: actions are 0 to 51"
    )
    allowed = ", ".join(f"{card} ({CARD_NAMES[card]})" for card in cards_in(legal(game)))
    return f"illegal action {action} ({name}) for seat {game['seat']}; legal actions: {allowed}"


def describe_position(game: Game) -> str:
    """What the seat to move is looking at, in one line, for an error message."""

    def names(cards: int) -> str:
        return " ".join(card_names(cards_in(cards))) or "empty"

    seat, pending = game["seat"], game["pending"]
    choice = "" if pending == NO_CARD else f", choosing a capture for {CARD_NAMES[pending]}"
    return (
        f"turn {turn_number(game)}, seat {seat}, hand {names(game['hands'][seat])}, "
        f"layout {names(game['layout'])}{choice}"
    )


def turn_number(game: Game) -> int:
    """The turn as people count it: from 1, whatever the deck."""
    return int(game["turn"] - game["first_turn"]) + 1
