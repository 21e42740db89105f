"""The PettingZoo AEC environment.

It makes the checks of PettingZoo's three standard wrappers (order of calls, bounds, legality)
itself, because the wrappers cost ten times as much as a step.
"""

import functools
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from ten_chinese_env import observation
from ten_chinese_env.cards import CARD_NAMES
from ten_chinese_env.core import arrays, results
from ten_chinese_env.core.game import is_legal
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.play import step
from ten_chinese_env.core.state import OVER, Games
from ten_chinese_env.display.rendering import RENDER_FPS, RENDER_MODES, Renderer
from ten_chinese_env.display.text import NO_CAPTIONS
from ten_chinese_env.envs.match_episode import MatchEpisode
from ten_chinese_env.envs.states import States
from ten_chinese_env.matches import Match
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import ENV_VERSION, Table, describe_illegal

Observation = dict[str, NDArray[Any]]

_ENDED, _REFUSED = -1, -2
_ONLY_ROW = np.zeros(1, np.int64)


class ChineseTenEnv(AECEnv[str, Observation, Any]):
    """One deal of Chinese Ten an episode, or one match. Agent `player_k` starts in seat k.

    Args:
        num_players: 2, 3 or 4.
        rules: a `Rules` value or a preset's name; None is the standard game.
        reward: "margin", "win" or "par".
        dense: pay "margin" as it is earned, to the same total.
        capture: "choose" asks which of several cards to capture; "best" takes the richest.
        on_illegal: "raise" a ValueError and change nothing, or "forfeit" the deal.
        match: a `Match`, to play several deals an episode. The seats move on after each.
        record: a file to which every finished deal is added.
        render_mode: None, "ansi" (text), "rgb_array" or "human" (a window).
        viewer: the agent whose view is rendered; None shows all hands.
    """

    agent_selection: str
    terminations: dict[str, bool]
    infos: dict[str, dict[str, Any]]

    metadata: ClassVar[dict[str, Any]] = {
        "name": f"chinese_ten_v{ENV_VERSION}",
        "render_modes": list(RENDER_MODES),
        "is_parallelizable": False,
        "render_fps": RENDER_FPS,
    }

    def __init__(
        self,
        num_players: int = 2,
        rules: RulesLike = None,
        *,
        reward: str = "margin",
        dense: bool = False,
        capture: str = "choose",
        on_illegal: str = "raise",
        match: Match | None = None,
        record: StrPath | None = None,
        render_mode: str | None = None,
        viewer: str | None = None,
    ) -> None:
        self._table = Table(
            num_players, rules, reward=reward, dense=dense, capture=capture, on_illegal=on_illegal
        )
        self.render_mode = render_mode
        self._renderer = Renderer(render_mode)
        self.possible_agents = [f"player_{seat}" for seat in range(num_players)]
        self._viewer = checks.one_of("viewer", viewer, (None, *self.possible_agents))
        self._seats: dict[str, int] = {}  # empty until the first reset
        self._games = self._table.new_games(1)
        self._owed = np.zeros(num_players)
        self._reward_code = self._table.reward_code
        self._key: int | None = None  # drawn at the first reset, so that earlier copies differ
        self._dealt = 0
        self._given_decks: list[NDArray[np.int8]] = []
        self._stepped = False
        self._match = None if match is None else MatchEpisode(match, self.possible_agents)
        self._pays_early = dense or match is not None
        self._writer = None if record is None else RecordWriter(record, self._table)

    # The spaces take longer to make than a deal takes to play, and a search makes many envs.
    @functools.cached_property
    def observation_spaces(self) -> dict[str, spaces.Dict]:
        rules = self._table.rules
        return {agent: observation.observation_space(rules) for agent in self.possible_agents}

    @functools.cached_property
    def action_spaces(self) -> dict[str, spaces.Discrete]:
        return {agent: spaces.Discrete(len(CARD_NAMES)) for agent in self.possible_agents}

    @functools.cached_property
    def state_space(self) -> spaces.Box:
        return observation.state_space(self._table.rules)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal the next deal of the seed's sequence, or the one in `options["deal"]`.

        In a match that may also be a list, of its first deals.
        """
        self._given_decks = [] if options is None else self._parse_options(options)
        if seed is not None or self._key is None:
            self._key, self._dealt = stream_key(seed, Stream.ENVIRONMENT), 0
        self._deal()
        self._begin(0)
        if self.render_mode == "human":
            self.render()

    def step(self, action: Any) -> None:
        """Act for `agent_selection`: a card's index, or None once the episode is over."""
        self._stepped = True
        if not self._seats:
            self._require_reset("step")
        agent = self.agent_selection
        if self.terminations.get(agent, True) or self.truncations[agent]:
            self._leave(action)
            return
        if type(action) is not int or not 0 <= action < 1 << 62:
            action = card_index(action)
        seat = _step(self._games, action, self._reward_code, self._owed)
        if seat >= 0:
            if self._pays_early:
                self._pay()
            self.agent_selection = self._seated[seat]
        elif seat == _ENDED:
            self._end_deal()
        elif self._table.on_illegal == "raise":
            raise ValueError(describe_illegal(self._games[0], action))
        else:
            results.forfeit(self._games[0], self._owed)
            self._end_deal()
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> Observation:
        """What `agent` knows now. Its mask is empty unless it is the one to act."""
        try:
            vector, mask = arrays.observe_seat(self._games, 0, self._seats[agent])
        except (KeyError, TypeError):
            self._require_reset("observe")
            raise checks.unknown("agent", agent, self.possible_agents) from None
        if self._match is not None:
            self._match.fill(vector, self._seats[agent])
        return {"observation": vector, "action_mask": mask}

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._seats or not self.agents:
            self._require_agents("last")
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Any:
        self._require_reset("agent_iter")
        return _Turns(lambda: self._turns(max_iter))

    def state(self) -> NDArray[np.float32]:
        """The mover's observation, the other hands and the stock: for a critic, never a player."""
        self._require_reset("state")
        state = arrays.states(self._games)[0].astype(np.float32)
        if self._match is not None:
            self._match.fill(state, self._games["seat"][0])
        return state

    def history(self) -> NDArray[np.int8]:
        """This deal's plays so far, which every seat has seen: [48, 6], padded with -1."""
        self._require_reset("history")
        return arrays.histories(self._games, _ONLY_ROW)[0]

    def states(self) -> States:
        """A copy of this deal, hidden cards included, as `States` of one row."""
        self._require_reset("states")
        return States(self._games.copy(), self._table.num_players)

    @property
    def scores(self) -> list[int]:
        """Points so far in this deal, by seat."""
        return list(self._games["scores"][0, : self._table.num_players].tolist())

    @property
    def seats(self) -> dict[str, int]:
        """Where each agent sits in this deal."""
        return dict(self._seats)

    @property
    def standings(self) -> dict[str, float]:
        """Each agent's points or deals won in the finished deals of the match; 0 without one."""
        if self._match is None:
            return dict.fromkeys(self.possible_agents, 0.0)
        return dict(zip(self.possible_agents, self._match.board.standings[0].tolist(), strict=True))

    def render(self) -> Any:
        if self.render_mode is not None:
            self._require_reset("render")
        if self._renderer.mode != self.render_mode:
            self._renderer = Renderer(self.render_mode)
        self._renderer.fps = self.metadata["render_fps"]
        captions = NO_CAPTIONS if self._match is None else self._match.captions()
        return self._renderer.render(self._games[0], self._seats.get(self._viewer or ""), captions)

    def close(self) -> None:
        self._renderer.close()

    def _parse_options(self, options: dict[str, Any]) -> list[NDArray[np.int8]]:
        if not isinstance(options, Mapping):
            raise ValueError(f"options must be a dict such as {{'deal': ...}}, not {options!r:.40}")
        # PettingZoo's own tests pass made-up options, so these cannot be errors.
        for key in options.keys() - {"deal"}:
            warnings.warn(f"reset() ignores the option {key!r}; it knows 'deal'", stacklevel=3)
        if "deal" not in options:
            return []
        given = options["deal"]
        deals = given if self._match is not None and isinstance(given, list | tuple) else [given]
        return [self._table.parse_deal(deal) for deal in deals]

    def _deal(self) -> None:
        if self._given_decks:
            self._games["deck"] = self._given_decks.pop(0)
            arrays.deal_decks(self._games)
        else:
            assert self._key is not None
            arrays.deal_numbered(self._games, _ONLY_ROW, self._key, _ONLY_ROW + self._dealt)
            self._dealt += 1

    def _begin(self, seat: int) -> None:
        self.agents = self.possible_agents[:]
        if self._match is not None:
            self._match = MatchEpisode(self._match.board.match, self.possible_agents)
        self._sit_down()
        self._stepped = True
        self.agent_selection = self._seated[seat]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def _sit_down(self) -> None:
        self._seated = self.possible_agents if self._match is None else self._match.seated
        self._seats = {agent: seat for seat, agent in enumerate(self._seated)}

    def _pay(self) -> None:
        """Hand out `_owed` after a step by `agent_selection`."""
        owed = self._owed.tolist()
        self._cumulative_rewards[self.agent_selection] = 0.0
        self.rewards = {agent: owed[self._seats[agent]] for agent in self.agents}
        self._accumulate_rewards()

    def _end_deal(self) -> None:
        finished, goes_on = self._games, False
        names = infos = None
        if self._match is not None:
            finished = finished.copy()
            names, infos = [self._seated], [{"title": self._match.board.describe()}]
            if self.render_mode == "human":
                self.render()
            goes_on = self._match.settle(self._games[0], self._reward_code, self._owed)
        self._pay()
        if goes_on:
            self._deal()
            self._sit_down()
            self.agent_selection = self._seated[0]
        else:
            self.terminations = dict.fromkeys(self.agents, True)
            self.agent_selection = self.agents[0]
        if self._writer is not None:  # last, so that a full disk leaves the episode whole
            self._writer.write(finished, names, infos)

    def _leave(self, action: Any) -> None:
        """The last step of an agent whose episode is over. The others follow in order of name."""
        self._require_agents("step")
        if action is not None:
            raise ValueError(f"the deal is over, so the only action is None, not {action!r:.40}")
        agent = self.agent_selection
        self.agents.remove(agent)
        for other in self.agents:  # a wrapper may end one agent's episode, but a deal needs all
            self.truncations[other] |= not self.terminations[other]
        del self.terminations[agent], self.truncations[agent]
        del self._cumulative_rewards[agent], self.infos[agent]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if self.agents:
            self.agent_selection = self.agents[0]

    def _turns(self, limit: int) -> Iterator[str]:
        while self.agents and limit > 0:
            limit -= 1
            self._stepped = False
            yield self.agent_selection
            if not self._stepped:
                raise RuntimeError("call step() or reset() in each round of agent_iter()")

    def _require_reset(self, method: str) -> None:
        if not self._seats:
            raise RuntimeError(f"call reset() before {method}()")

    def _require_agents(self, method: str) -> None:
        self._require_reset(method)
        if not self.agents:
            raise RuntimeError(f"the episode is over; call reset() before {method}()")


class _Turns:
    """What `agent_iter` returns. As with PettingZoo's own, each loop over it starts afresh."""

    def __init__(self, start: Callable[[], Iterator[str]]) -> None:
        self._start, self._turns = start, start()

    def __iter__(self) -> Iterator[str]:
        return self._start()

    def __next__(self) -> str:
        return next(self._turns)


def card_index(action: Any) -> int:
    """An action as an int that a kernel can take. It may still be illegal."""
    if not isinstance(action, bool | np.bool_):
        try:
            return max(-(1 << 62), min(operator.index(action), 1 << 62))
        except TypeError:
            pass
    raise ValueError(f"an action must be an integer from 0 to 51, not {action!r:.40}")


@kernel
def _step(games: Games, action: int, reward: int, owed: NDArray[np.float64]) -> int:
    """Take an action if it is legal; return the next seat to move, _ENDED or _REFUSED."""
    game = games[0]
    if not is_legal(game, action):
        return _REFUSED
    step(game, action)
    results.pay(game, reward, owed)
    return _ENDED if game.phase == OVER else game.seat


env = ChineseTenEnv
