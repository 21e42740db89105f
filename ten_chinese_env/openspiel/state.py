"""The OpenSpiel state: one core game, in which every card that is dealt or flipped is chance."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.game import start
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.replay import timeline
from ten_chinese_env.core.results import payoff
from ten_chinese_env.core.state import BOTTOM, FLIP, GAME, OVER, STOCK_START, Game, Games
from ten_chinese_env.deals import name_deal
from ten_chinese_env.display.text import render_text
from ten_chinese_env.envs.states import edges, follow_edge
from ten_chinese_env.openspiel.dealing import Dealing
from ten_chinese_env.support import checks
from ten_chinese_env.table import differing_options
from ten_chinese_env.worlds import draw_world

_CHANCE, _TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)
_listed = functools.lru_cache(maxsize=1 << 12)(cards_in)


class ChineseTenState(pyspiel.State):
    """Chance deals the hands, the layout and any peeked card, face down until all are dealt.

    The stock has no order: each flip is drawn when it is made.
    """

    def __init__(self, game: Any, dealing: Dealing) -> None:
        super().__init__(game)
        # OpenSpiel clones a state by deep-copying each attribute, which is free if it is immutable.
        self._position = dealing.blank.tobytes()
        self._dealing, self._reward = dealing, dealing.table.reward_code
        self._dealt = b""
        self._to_deal = len(dealing.places)
        self._player = _CHANCE
        self._allowed = 0  # once the cards are dealt: the legal actions or the possible flips
        self._openings = ""  # what each seat saw at the start, a line each
        self._moves = ""  # every action and flip since, all of which are public

    @property
    def _games(self) -> Games:
        """A copy of the core game, as an array of one."""
        return np.frombuffer(bytearray(self._position), GAME)

    def current_player(self) -> int:
        return self._player

    def is_terminal(self) -> bool:
        return self._player == _TERMINAL

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self._to_deal:
            return self._dealing.outcomes(self._dealt)
        cards = _listed(self._allowed) if self._player == _CHANCE else []
        return [(card, 1 / len(cards)) for card in cards]

    def returns(self) -> list[float]:
        if self._player != _TERMINAL:
            return [0.0] * self.num_players()
        game = self._games[0]
        return [payoff(game, self._reward, seat) for seat in range(self.num_players())]

    def resample_from_infostate(
        self, player_id: int, probability_sampler: Callable[[], float]
    ) -> "ChineseTenState":
        """A state drawn uniformly from those that `player_id` cannot tell from this one."""
        seat = self._checked_seat(player_id)
        key = int(probability_sampler() * (1 << 53))
        state: ChineseTenState = self.get_game().new_initial_state()
        if self._to_deal:
            generator = np.random.default_rng(key)
            for _ in self._dealt:
                cards, chances = zip(*state.chance_outcomes(), strict=True)
                state.apply_action(generator.choice(cards, p=chances))
        else:
            observation, _ = arrays.observe_seat(self._games, 0, seat)
            history = arrays.histories(self._games, arrays.all_rows(self._games))[0]
            state._follow(draw_world(observation, history, key))
        return state

    def __str__(self) -> str:
        if self._to_deal:
            return " ".join(["Dealing:", *card_names(self._dealt)])
        return render_text(self._games[0])

    def _legal_actions(self, player: int) -> list[int]:
        if self._to_deal:
            return [card for card, _ in self.chance_outcomes()]
        return list(_listed(self._allowed))

    def _action_to_string(self, player: int, action: int) -> str:
        return CARD_NAMES[checks.whole_number("action", action, 0, NUM_CARDS - 1)]

    def _apply_action(self, action: int) -> None:
        if self._to_deal:
            allowed = self._dealing.allows(self._dealt, action)
        else:
            allowed = 0 <= action < NUM_CARDS and self._allowed >> action & 1 == 1
        if not allowed:
            legal_actions = self._legal_actions(self._player)
            raise ValueError(f"illegal action {action}; legal actions: {legal_actions}")
        if self._to_deal:
            self._deal(action)
        else:
            self._moves += f" {'flip:' * (self._player == _CHANCE)}{CARD_NAMES[action]}"
            self._player, self._allowed = _apply(games := self._games, action)
            self._position = games.tobytes()

    def _checked_seat(self, player: int) -> int:
        return checks.whole_number("player", player, 0, self.num_players() - 1)

    def _deal(self, card: int) -> None:
        self._dealt += bytes([card])
        self._to_deal -= 1
        if self._to_deal:
            return
        games = self._games
        games["deck"] = deck = self._dealing.deck(self._dealt)
        self._player, self._allowed = _start(games)
        self._position = games.tobytes()
        deal = name_deal(deck, self.num_players())
        layout = " ".join(sorted(deal["layout"]))
        lines = [f"hand: {' '.join(sorted(hand))}, layout: {layout}" for hand in deal["hands"]]
        lines[-1] += f", bottom: {deal['stock'][-1]}" if BOTTOM in self._dealing.places else ""
        self._openings = "\n".join(lines)

    def _follow(self, world: Games) -> None:
        """From the start, deal and play as a whole game did."""
        if differing := differing_options(world, self._games[0]):
            raise ValueError(f"the observation differs from this game in: {', '.join(differing)}")
        deck = world["deck"][0].tolist()
        for place in self._dealing.places:
            self.apply_action(deck[place])
        moments, actions = timeline(world)
        for turn, action in zip(moments["turn"][:-1].tolist(), actions.tolist(), strict=False):
            self.apply_action(deck[STOCK_START + turn] if action == NO_CARD else action)


@kernel
def _start(games: Games) -> tuple[int, int]:
    start(games[0])
    return _node(games[0])


@kernel
def _apply(games: Games, card: int) -> tuple[int, int]:
    follow_edge(games[0], card)
    return _node(games[0])


@inlined
def _node(game: Game) -> tuple[int, int]:
    """Who is to move, and the cards that they may name."""
    player = _TERMINAL if game.phase == OVER else _CHANCE if game.phase == FLIP else game.seat
    return player, edges(game)
