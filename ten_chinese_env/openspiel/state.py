"""The OpenSpiel state: one core game, in which every card that is dealt or flipped is chance."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyspiel

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import ALL_CARDS, NUM_CARDS
from ten_chinese_env.core.branches import possible_flips
from ten_chinese_env.core.game import flip, legal, put_on_top, start
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.play import decide
from ten_chinese_env.core.results import payoff
from ten_chinese_env.core.state import BOTTOM, FLIP, OVER, STOCK_START, Game, Games
from ten_chinese_env.deals import name_deal
from ten_chinese_env.display.text import render_text
from ten_chinese_env.envs.resampling import draw_world
from ten_chinese_env.support import checks

_CHANCE, _TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)
_RULES = (
    "players",
    "values",
    "take_best",
    "optional_capture",
    "peek_bottom",
    "any_four_to_dealer",
    "red_fives_bonus",
)


class ChineseTenState(pyspiel.State):
    """Chance deals the hands, the layout and any peeked card, face down until all are dealt.

    The stock has no order: each flip is drawn when it is made.
    """

    def __init__(self, game: Any, blank: Games, reward: int) -> None:
        super().__init__(game)
        # OpenSpiel clones a state by deep-copying each attribute, so all but one are immutable.
        self._games = blank.view(np.uint8).copy().view(blank.dtype)
        self._reward = reward
        self._dealt = b""
        self._to_deal = STOCK_START + int(blank["peek_bottom"][0])
        self._player = _CHANCE
        self._allowed = ALL_CARDS  # the legal actions or chance outcomes
        self._openings = ""  # what each seat saw at the start, a line each
        self._moves = ""  # every action and flip since, all of which are public

    def current_player(self) -> int:
        return self._player

    def is_terminal(self) -> bool:
        return self._player == _TERMINAL

    def chance_outcomes(self) -> list[tuple[int, float]]:
        cards = cards_in(self._allowed) if self._player == _CHANCE else []
        return [(card, 1 / len(cards)) for card in cards]

    def returns(self) -> list[float]:
        seats = range(self.num_players())
        if self._player != _TERMINAL:
            return [0.0 for _ in seats]
        return [payoff(self._games[0], self._reward, seat) for seat in seats]

    def resample_from_infostate(
        self, player_id: int, probability_sampler: Callable[[], float]
    ) -> "ChineseTenState":
        """A state drawn uniformly from those that `player_id` cannot tell from this one."""
        seat = self._checked_seat(player_id)
        key = int(probability_sampler() * (1 << 53))
        state: ChineseTenState = self.get_game().new_initial_state()
        if self._to_deal:
            for card in np.random.default_rng(key).permutation(NUM_CARDS)[: len(self._dealt)]:
                state.apply_action(card)
        elif self._player == _TERMINAL:
            state._follow(self._games)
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
        return cards_in(self._allowed)

    def _action_to_string(self, player: int, action: int) -> str:
        return CARD_NAMES[checks.whole_number("action", action, 0, NUM_CARDS - 1)]

    def _apply_action(self, action: int) -> None:
        if not (0 <= action < NUM_CARDS and self._allowed >> action & 1):
            raise ValueError(f"illegal action {action}; legal actions: {cards_in(self._allowed)}")
        if self._to_deal:
            self._deal(action)
        else:
            self._moves += f" {'flip:' * (self._player == _CHANCE)}{CARD_NAMES[action]}"
            self._player, self._allowed = _apply(self._games, action)

    def _checked_seat(self, player: int) -> int:
        return checks.whole_number("player", player, 0, self.num_players() - 1)

    def _deal(self, card: int) -> None:
        self._dealt += bytes([card])
        self._allowed &= ~(1 << card)
        self._to_deal -= 1
        if self._to_deal:
            return
        seen, bottom = self._dealt[:STOCK_START], self._dealt[STOCK_START:]
        deck = np.array([*seen, *cards_in(self._allowed), *bottom], np.int8)
        self._games["deck"] = deck
        self._player, self._allowed = _start(self._games)
        deal = name_deal(deck, self.num_players())
        layout = " ".join(sorted(deal["layout"]))
        lines = [f"hand: {' '.join(sorted(hand))}, layout: {layout}" for hand in deal["hands"]]
        lines[-1] += f", bottom: {CARD_NAMES[bottom[0]]}" if bottom else ""
        self._openings = "\n".join(lines)

    def _follow(self, world: Games) -> None:
        """From the start, deal and play as a whole game did."""
        game, ours = world[0], self._games[0]
        if differing := [name for name in _RULES if game[name].tolist() != ours[name].tolist()]:
            raise ValueError(f"the observation differs from this game in: {', '.join(differing)}")
        deck = game["deck"].tolist()
        for card in [*deck[:STOCK_START], deck[BOTTOM]][: self._to_deal]:
            self.apply_action(card)
        flips = iter(deck[STOCK_START:])
        for action in game["actions"][: game["num_actions"]].tolist():
            if self._player == _CHANCE:
                self.apply_action(next(flips))
            self.apply_action(action)
        if self._player == _CHANCE and game["phase"] != FLIP:
            self.apply_action(next(flips))


@kernel
def _start(games: Games) -> tuple[int, int]:
    start(games[0])
    return _node(games[0])


@kernel
def _apply(games: Games, card: int) -> tuple[int, int]:
    game = games[0]
    if game.phase == FLIP:
        put_on_top(game, card)
        flip(game)
    else:
        decide(game, card)
    return _node(game)


@inlined
def _node(game: Game) -> tuple[Any, int]:
    """Who is to move, and the cards that they may name."""
    if game.phase == OVER:
        return _TERMINAL, 0
    if game.phase != FLIP:
        return np.int64(game.seat), legal(game)
    return _CHANCE, possible_flips(game)
