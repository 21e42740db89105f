"""The PettingZoo AEC environment.

It makes the checks of PettingZoo's three standard wrappers (order of calls, bounds, legality)
itself, because the wrappers cost ten times as much as a step.
"""

import operator
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from ten_chinese_env import checks, observation
from ten_chinese_env.cards import CARD_NAMES
from ten_chinese_env.core import arrays, results
from ten_chinese_env.core.game import is_legal
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.play import step
from ten_chinese_env.core.state import OVER, Games
from ten_chinese_env.deals import parse_deal
from ten_chinese_env.rules import RulesLike
from ten_chinese_env.seeds import Stream, stream_key
from ten_chinese_env.table import ENV_VERSION, Table, describe_illegal
from ten_chinese_env.text import render_text

Observation = dict[str, NDArray[Any]]

_ENDED, _REFUSED = -1, -2
_ONLY_ROW = np.zeros(1, np.int64)


class ChineseTenEnv(AECEnv[str, Observation, Any]):
    """One deal of Chinese Ten an episode. Agent `player_k` sits in seat k.

    Args:
        num_players: 2, 3 or 4.
        rules: a `Rules` value or a preset's name; None is the standard game.
        reward: "margin", "win" or "par".
        dense: pay "margin" as it is earned, to the same total.
        capture: "choose" asks which of several cards to capture; "best" takes the richest.
        on_illegal: "raise" a ValueError and change nothing, or "forfeit" the deal.
        render_mode: None, "ansi" or "human".
    """

    metadata: ClassVar[dict[str, Any]] = {
        "name": f"chinese_ten_v{ENV_VERSION}",
        "render_modes": ["ansi", "human"],
        "is_parallelizable": False,
        "render_fps": 1,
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
        render_mode: str | None = None,
    ) -> None:
        self._table = Table(
            num_players, rules, reward=reward, dense=dense, capture=capture, on_illegal=on_illegal
        )
        self.render_mode = checks.one_of(
            "render_mode", render_mode, (None, *self.metadata["render_modes"])
        )
        self.possible_agents = [f"player_{seat}" for seat in range(num_players)]
        self.observation_spaces = {
            agent: observation.observation_space() for agent in self.possible_agents
        }
        self.action_spaces = {
            agent: spaces.Discrete(len(CARD_NAMES)) for agent in self.possible_agents
        }
        self.state_space = observation.state_space()
        self._seats: dict[str, int] = {}  # empty until the first reset
        self._games = self._table.new_games(1)
        self._owed = np.zeros(num_players)
        self._reward_code = self._table.reward_code
        self._key = stream_key(None, Stream.ENVIRONMENT)
        self._dealt = 0

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal the next deal of the seed's sequence, or the one in `options["deal"]`."""
        deck = self._given_deck(options) if options else None
        if seed is not None:
            self._key, self._dealt = stream_key(seed, Stream.ENVIRONMENT), 0
        self._deal(deck)
        self.agents = self.possible_agents[:]
        self._seats = {agent: seat for seat, agent in enumerate(self.agents)}
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        if self.render_mode == "human":
            self.render()

    def step(self, action: Any) -> None:
        """Act for `agent_selection`: a card's index, or None once the deal is over."""
        if not self._seats:
            self._require_reset("step")
        agent = self.agent_selection
        if self.terminations.get(agent, True):
            self._leave(action)
            return
        if type(action) is not int or not 0 <= action < 1 << 62:
            action = _card_index(action)
        seat = _step(self._games, action, self._reward_code, self._owed)
        if seat == _REFUSED:
            if self._table.on_illegal == "raise":
                raise ValueError(describe_illegal(self._games[0], action))
            results.forfeit(self._games[0], self._owed)
        if seat < 0 or self._reward_code == results.DENSE_MARGIN:
            self._cumulative_rewards[agent] = 0.0
            self.rewards = dict(zip(self.agents, self._owed.tolist(), strict=True))
            self._accumulate_rewards()
        if seat < 0:
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = self.agents[max(seat, 0)]
        if self.render_mode == "human":
            self.render()

    def observe(self, agent: str) -> Observation:
        """What `agent` knows now. Its mask is empty unless it is the one to act."""
        try:
            vector, mask = arrays.observe_seat(self._games, 0, self._seats[agent])
        except KeyError:
            self._require_reset("observe")
            raise checks.unknown("agent", agent, self.possible_agents) from None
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
        return self._turns(max_iter)

    def state(self) -> NDArray[np.float32]:
        """The mover's observation, the other hands and the stock: for a critic, never a player."""
        self._require_reset("state")
        return arrays.states(self._games)[0].astype(np.float32)

    def history(self) -> NDArray[np.int8]:
        """The plays so far, which every seat has seen: [48, 6], padded with -1."""
        self._require_reset("history")
        return arrays.histories(self._games, _ONLY_ROW)[0]

    @property
    def scores(self) -> list[int]:
        """Points so far, by seat."""
        return list(self._games["scores"][0, : self._table.num_players].tolist())

    def render(self) -> Any:
        if self.render_mode is None:
            warnings.warn("render() draws nothing without a render_mode", stacklevel=2)
            return None
        self._require_reset("render")
        text = render_text(self._games[0])
        if self.render_mode == "ansi":
            return text
        print(text, end="\n\n")
        return None

    def close(self) -> None:
        pass

    def _given_deck(self, options: dict[str, Any]) -> NDArray[np.int8] | None:
        # PettingZoo's own tests pass made-up options, so these cannot be errors.
        for key in options.keys() - {"deal"}:
            warnings.warn(f"reset() ignores the option {key!r}; it knows 'deal'", stacklevel=3)
        return parse_deal(options["deal"], self._table.num_players) if "deal" in options else None

    def _deal(self, deck: NDArray[np.int8] | None) -> None:
        if deck is None:
            arrays.deal_numbered(self._games, _ONLY_ROW, self._key, _ONLY_ROW + self._dealt)
            self._dealt += 1
        else:
            self._games["deck"] = deck
            arrays.deal_decks(self._games)

    def _leave(self, action: Any) -> None:
        """The last step of an agent whose deal is over. Agents leave in seat order."""
        self._require_agents("step")
        if action is not None:
            raise ValueError(f"the deal is over, so the only action is None, not {action!r:.40}")
        agent = self.agents.pop(0)
        del self.terminations[agent], self.truncations[agent]
        del self._cumulative_rewards[agent], self.infos[agent]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        if self.agents:
            self.agent_selection = self.agents[0]

    def _turns(self, limit: int) -> Iterator[str]:
        while self.agents and limit > 0:
            limit -= 1
            yield self.agent_selection

    def _require_reset(self, method: str) -> None:
        if not self._seats:
            raise RuntimeError(f"call reset() before {method}()")

    def _require_agents(self, method: str) -> None:
        self._require_reset(method)
        if not self.agents:
            raise RuntimeError(f"the episode is over; call reset() before {method}()")


def _card_index(action: Any) -> int:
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
    mover = game.seat
    step(game, action)
    results.pay(game, reward, mover, owed)
    return _ENDED if game.phase == OVER else int(game.seat)


env = ChineseTenEnv
