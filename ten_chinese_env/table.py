"""The checked options that every API shares, and the games that are played under them."""

import dataclasses

import numpy as np

from ten_chinese_env.cards import CARD_NAMES, cards_in
from ten_chinese_env.core import results
from ten_chinese_env.core.game import legal
from ten_chinese_env.core.state import GAME, MAX_PLAYERS, OVER, Game, Games
from ten_chinese_env.rules import Rules, RulesLike
from ten_chinese_env.support import checks

ENV_VERSION = 0  # rises when an observation, action or reward changes


@dataclasses.dataclass(frozen=True, init=False)
class Table:
    """The game options of `ten_chinese_env.env`."""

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
        self.rules.values(self.num_players)

    @property
    def reward_code(self) -> int:
        """The reward as `core.results` names it."""
        return results.DENSE_MARGIN if self.dense else results.REWARDS.index(self.reward)

    def new_games(self, size: int) -> Games:
        """Games under these rules, which count as over until they are dealt."""
        games = np.zeros(size, GAME)
        values = self.rules.values(self.num_players)
        games["values"], games["total"] = values, sum(values)
        games["players"], games["take_best"] = self.num_players, self.capture == "best"
        for name, setting in vars(self.rules).items():
            if name != "card_values":
                games[name] = setting
        games["phase"] = OVER
        return games


def describe_illegal(game: Game, action: int) -> str:
    """Why an action was refused, for an error message."""
    name = (
        CARD_NAMES[action] if 0 <= action < len(CARD_NAMES) else "not a card: actions are 0 to 51"
    )
    allowed = ", ".join(f"{card} ({CARD_NAMES[card]})" for card in cards_in(legal(game)))
    return f"illegal action {action} ({name}) for seat {game['seat']}; legal actions: {allowed}"
