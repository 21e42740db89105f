"""The OpenSpiel game: its parameters, its bounds and its registration."""

import json
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyspiel
from numpy.typing import ArrayLike

from ten_chinese_env.core.bits import NUM_CARDS
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.state import MAX_PLAYERS
from ten_chinese_env.openspiel.dealing import dealing_for
from ten_chinese_env.openspiel.observer import Observer
from ten_chinese_env.openspiel.state import ChineseTenState
from ten_chinese_env.rules import Rules, deck_cards, num_turns
from ten_chinese_env.support import checks
from ten_chinese_env.table import Table
from ten_chinese_env.worlds import draw_world, resampling_key

_DEFAULTS: dict[str, Any] = {
    "players": 2,
    "rules": "standard",
    "reward": "margin",
    "capture": "choose",
}


class ChineseTenGame(pyspiel.Game):
    """One deal. Actions and chance outcomes are card indices.

    The parameters are `players`, `rules` (a preset or a TOML file), `reward` and `capture`, which
    mean what they do for `ten_chinese_env.env`. OpenSpiel copies and serialises a game through its
    parameters, so the game replaces a file's path in `rules` with the rules that the file holds.
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        params = _DEFAULTS | (params or {})
        for name in params.keys() - _DEFAULTS.keys():
            raise checks.unknown("parameter", name, _DEFAULTS)
        rules = _read_rules(params["rules"])
        params["rules"] = _write_rules(rules)
        table = Table(params["players"], rules, reward=params["reward"], capture=params["capture"])
        self._dealing = dealing_for(table)
        zero_sum = table.reward != "par"
        lowest, highest = _margin_bounds(table) if table.reward == "margin" else (-1.0, 1.0)
        info = pyspiel.GameInfo(
            num_distinct_actions=NUM_CARDS,
            max_chance_outcomes=NUM_CARDS,
            num_players=table.num_players,
            min_utility=lowest,
            max_utility=highest,
            utility_sum=0.0 if zero_sum else None,
            # OpenSpiel asks for a bound on decisions, but Shimmy holds it against chance nodes too.
            max_game_length=3 * num_turns(table.rules) + self.max_chance_nodes_in_history(),
        )
        super().__init__(_game_type(zero_sum), info, params)

    def __reduce__(self) -> tuple[Any, ...]:
        """OpenSpiel's own pickling leaves out a Python game's attributes."""
        return ChineseTenGame, (self.get_parameters(),)

    def new_initial_state(self) -> ChineseTenState:
        return ChineseTenState(self, self._dealing)

    def resample(
        self, observation: Any, history: ArrayLike, *, seed: int | np.random.Generator | None = None
    ) -> ChineseTenState:
        """A state that agrees with an env's observation and history, so that a bot can play there.

        The unseen cards are dealt as `ten_chinese_env.resample` deals them.
        """
        if history is None:
            raise ValueError("an OpenSpiel state has a past, so it needs the env's history")
        state = self.new_initial_state()
        state._follow(draw_world(observation, history, resampling_key(seed)))
        return state

    def max_chance_nodes_in_history(self) -> int:
        # A bottom card that is peeked at is drawn, and later flipped.
        return len(deck_cards(self._dealing.table.rules)) + 1

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> Observer | None:
        """An observer of all that one seat knows; None for any other kind, as OpenSpiel expects."""
        if isinstance(iig_obs_type, dict):  # OpenSpiel leaves out a type that was not asked for
            iig_obs_type, params = None, iig_obs_type
        kind = iig_obs_type or pyspiel.IIGObservationType(perfect_recall=False)
        one_seat = kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        if params:
            raise ValueError(f"the observers take no params, not {params!r:.40}")
        return Observer(perfect_recall=kind.perfect_recall) if one_seat else None


def _write_rules(rules: Rules) -> str:
    """A preset's name, or else JSON without the characters that delimit OpenSpiel's parameters."""
    if str(rules) != repr(rules):
        return str(rules)
    return quote(json.dumps(rules.to_dict(), separators=(",", ":")), safe='{}":')


def _read_rules(source: Any) -> Rules:
    """The rules from what `_write_rules` gives, or from anything that `Rules.load` takes."""
    is_json = isinstance(source, str) and source.startswith('{"')
    return Rules.load(json.loads(unquote(source)) if is_json else source)


def _margin_bounds(table: Table) -> tuple[float, float]:
    """The rewards for taking all the bad cards and none of the good, and for the reverse."""
    players = table.num_players
    bonus = sum(getattr(table.rules, rule.name) for rule in HOUSE_RULES if rule.is_payment)
    values, par = table.rules.values(players), table.rules.par(players)
    worst = sum(value for value in values if value < 0) - bonus
    best = sum(value for value in values if value > 0) + bonus * (players - 1)
    return worst / par - 1 - 1e-9, best / par - 1 + 1e-9  # with room for rounding


def _game_type(zero_sum: bool) -> Any:
    kinds = pyspiel.GameType
    return kinds(
        short_name="chinese_ten",
        long_name="Chinese Ten",
        dynamics=kinds.Dynamics.SEQUENTIAL,
        chance_mode=kinds.ChanceMode.EXPLICIT_STOCHASTIC,
        information=kinds.Information.IMPERFECT_INFORMATION,
        utility=kinds.Utility.ZERO_SUM if zero_sum else kinds.Utility.GENERAL_SUM,
        reward_model=kinds.RewardModel.TERMINAL,
        max_num_players=MAX_PLAYERS,
        min_num_players=2,
        provides_information_state_string=True,
        provides_information_state_tensor=True,
        provides_observation_string=True,
        provides_observation_tensor=True,
        parameter_specification=_DEFAULTS,
    )


pyspiel.register_game(_game_type(zero_sum=True), ChineseTenGame)
