"""A torch module as a player."""

import contextlib
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn.parameter import is_lazy

from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import (
    HISTORY_SHAPE,
    MAX_PLAYERS,
    NUM_CARDS,
    NUM_RANKS,
    PLAY,
    Games,
    all_rows,
    deal_numbered,
    fields,
    kernel,
    observe_rows,
)
from ten_chinese_env.core import histories as histories_of
from ten_chinese_env.observation import checked_batch, require_possible, views
from ten_chinese_env.rules import Rules
from ten_chinese_env.support import checks
from ten_chinese_env.support.tasks import share
from ten_chinese_env.table import Table
from training.networks.built_in import BuiltIn, is_built_in, is_reader
from training.networks.checkpoints import plain_module
from training.networks.features import POINTS_UNIT, representatives
from training.networks.fused import heads_function, logits_function
from training.networks.rank_net import Heads, RankNet
from training.networks.reader import Reader
from training.networks.tensor_files import check_storable

_CHUNK = 512  # rows in a forward pass: more would fall out of the CPU's cache
_MODE_LOCK = threading.RLock()  # held while a module that is in training plays in eval mode
_CERTAIN = np.eye(NUM_CARDS, dtype=np.float32)  # by action

Histories = NDArray[Any] | None

if hasattr(os, "register_at_fork"):
    # A forked process would wait for ever for the threads of its parent's OpenMP pool.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class NetworkAgent(Randomised):
    """A player from a module that maps observations [B, D] to logits [B, 52] or (logits, value).

    It takes its best action, unless asked to `sample`. Cards that play alike, such as two black
    sevens, are one action to it. It draws evenly among them, so that the suit tells nothing of its
    hand. In a match it plays as if the standings were empty.

    A module with `wants_history = True` is called with the histories too, as int64 [B, 48, 6].

    `capture` is the option that the module was trained under, if that is known. The module is then
    always shown that option. Under "best" it has never met a capture choice, so the agent takes
    the richest card there, as the environment did for it in training.
    """

    reads_int16 = skips_forced_moves = policy_is_distribution = acts_by_probabilities = True
    _values_are_points = True  # false for a network that was trained on another reward

    def __init__(
        self,
        module: nn.Module,
        *,
        sample: bool = False,
        seed: int | None = None,
        capture: str | None = None,
    ) -> None:
        self.module, self.sample = module, sample
        self.capture = checks.one_of("capture", capture, (None, "choose", "best"))
        # Nobody expects to seed an agent that takes its best action, so its suits repeat anyway.
        super().__init__(0 if seed is None and not sample else seed)
        self._keeps_own_stream &= seed is not None
        self._known_rules: NDArray[np.int16] | None = None
        self._rules_warning = ""

    @property
    def values(self) -> Callable[..., NDArray[Any]]:
        """The method for action values. The trainer teaches a user's own network only logits."""
        if not (self._values_are_points and is_built_in(self.module)):
            raise AttributeError("only our own networks, trained on the margin, have values")
        return self._values

    @property
    def beliefs(self) -> Callable[..., NDArray[np.float32]]:
        """The method for a reader's beliefs."""
        if not is_reader(self.module):
            raise AttributeError("only a reader has beliefs")
        return self._beliefs

    @property
    def thread_safe(self) -> bool:
        """A user's module may keep state between calls."""
        return is_built_in(self.module)

    @property
    def wants_history(self) -> bool:
        return reads_history(self.module)

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[np.int64]:
        if self.sample:
            return self.draw(self.policy(*_given(observations, action_masks, histories)))
        logits, first = self._scores(observations, action_masks, histories)
        best = logits.argmax(axis=1)
        suits = first.reshape(-1, NUM_RANKS, 4)[np.arange(len(best)), best // 4]
        return best - best % 4 + self.draw(suits == best[:, None])

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """How likely `act` is to take each action: [B, 52]."""
        if self.sample:
            return self.policy(*_given(observations, action_masks, histories))
        logits, first = self._scores(observations, action_masks, histories)
        return share_among_alike(_CERTAIN[logits.argmax(axis=1)], first)

    def policy(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """The network's own distribution, shared evenly among cards that play alike: [B, 52]."""
        logits, first = self._scores(observations, action_masks, histories)
        return share_among_alike(torch.from_numpy(logits).softmax(1).numpy(), first)

    def _warn_unless(self, rules: Sequence[Rules], name: str) -> None:
        """Warn, once, on being asked to play under other rules than these."""
        openings = [games for each in rules for games in _openings(each, 1)]
        known = [observe_rows(games, all_rows(games))[0][0] for games in openings]
        self._known_rules = np.array(known)[:, fields.TABLE_COLUMNS]
        self._rules_warning = (
            f"{name} was trained under the rules {', '.join(map(str, rules))}, "
            "and is playing under others"
        )

    def _beliefs(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[np.float32]:
        """The chance that each of places 1 to 3 holds each card: [B, 3, 52]."""
        rows, _, history = self._checked(observations, action_masks, histories)
        assert isinstance(self.module, Reader)
        chances = np.empty((len(rows), MAX_PLAYERS - 1, NUM_CARDS), np.float32)
        with torch.no_grad():
            for start in range(0, len(rows), _CHUNK):
                inputs = (torch.tensor(each[start : start + _CHUNK]) for each in (rows, *history))
                chances[start : start + _CHUNK] = self.module.beliefs(*inputs)[:, :-1].cpu()
        return chances

    def _values(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """The final margin in points that it expects after each action; NaN where illegal."""
        rows, masks, history = self._checked(observations, action_masks, histories)
        choices = np.flatnonzero((rows[:, fields.PHASE] != PLAY) & (self.capture == "best"))
        if len(choices):
            pending, shortfalls = _capture_shortfalls(rows[choices], masks[choices])
            rows = _with_pending_in_hand(rows, choices)
        to_come, heads_of = np.empty(masks.shape, np.float32), _heads_function(self.module)
        for start in range(0, len(rows), _CHUNK):
            heads = heads_of(*(each[start : start + _CHUNK] for each in (rows, *history)))
            to_come[start : start + _CHUNK] = (heads.value[:, None] + heads.advantages).cpu()
        seen = views(rows)
        so_far = seen["scores"][:, 0] - seen["scores"].sum(axis=1) / seen["players"]
        unit = seen["values"].sum(axis=1) / POINTS_UNIT
        margins = so_far[:, None] + unit[:, None] * to_come
        if len(choices):  # it knows only what playing the pending card for the richest is worth
            own_share = 1 - 1 / seen["players"][choices, None]
            margins[choices] = margins[choices, pending][:, None] - own_share * shortfalls
        return np.where(masks, margins, np.nan)

    def _scores(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories
    ) -> tuple[NDArray[np.float32], NDArray[np.int8]]:
        """Logits that are finite for one card of each legal action, and `representatives`."""
        rows, masks, history = self._checked(observations, action_masks, histories)
        self._check_rules(rows)
        first = representatives(rows, masks)
        if self.capture == "best":
            _keep_richest(first, rows, masks)
        distinct = first == np.arange(NUM_CARDS, dtype=np.int8)
        logits = np.zeros(masks.shape, np.float32)
        choices = np.flatnonzero(np.count_nonzero(distinct, axis=1) > 1)
        arrays: list[NDArray[Any]] = [rows, first, *history]
        with _logits_function(self.module, self.capture) as forward:

            def score(start: int) -> None:
                chunk = choices[start : start + _CHUNK]
                inputs = (each.take(chunk, 0) for each in arrays)
                logits[chunk] = forward(*inputs).float().cpu().numpy()

            starts = range(0, len(choices), _CHUNK)
            list((share if self.thread_safe else map)(score, starts))
        logits = np.where(distinct, logits, -np.inf)
        if not np.isfinite(logits.max(axis=1)).all():
            raise not_finite(self.module)
        return logits, first

    def _checked(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories
    ) -> tuple[NDArray[np.int16], NDArray[Any], list[NDArray[Any]]]:
        """The last is a list of the histories, or empty if the module does not read them."""
        rows, masks = checked_batch(observations, action_masks)
        require_possible(rows)
        if not self.wants_history:
            return rows, masks, []
        shape = [len(rows), *HISTORY_SHAPE]
        if histories is None or list(np.shape(histories)) != shape:
            given = "none" if histories is None else list(np.shape(histories))
            raise ValueError(
                f"{name_of(self.module)} reads the history, so histories of shape {shape} must "
                f"follow the action masks; it was given {given}"
            )
        return rows, masks, [np.asarray(histories)]

    def _check_rules(self, rows: NDArray[np.int16]) -> None:
        known = self._known_rules  # which another thread may clear
        if known is not None and len(rows):
            seen = rows[0, fields.TABLE_COLUMNS]
            if not (seen == known).all(axis=1).any():
                self._known_rules = None
                warnings.warn(self._rules_warning, stacklevel=4)


def _capture_shortfalls(
    rows: NDArray[np.int16], masks: NDArray[Any]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """At capture choices: the pending card, and how many points each action takes fewer than the
    richest legal capture, [B, 52]. Declining takes none."""
    seen = views(rows)
    pending, points = seen["pending"].argmax(axis=1), seen["values"].astype(np.float64)
    taken = points + points[np.arange(len(rows)), pending][:, None]
    richest = np.where((masks != 0) & (seen["pending"] == 0), taken, taken.min()).max(axis=1)
    return pending, np.maximum(richest[:, None] - taken * (seen["pending"] == 0), 0)


def _keep_richest(first: NDArray[np.int8], rows: NDArray[np.int16], masks: NDArray[Any]) -> None:
    """At each capture choice, strike all but the richest capture from the `representatives`."""
    choices = np.flatnonzero(rows[:, fields.PHASE] != PLAY)
    if len(choices):
        seen = views(rows[choices])
        points = np.where(seen["pending"], np.iinfo(np.int16).min, seen["values"])
        richest = np.where(masks[choices], points, -np.inf).argmax(axis=1)[:, None]
        first[choices] = np.where(first[choices] == richest, richest, -1)


def _with_pending_in_hand(rows: NDArray[np.int16], choices: NDArray[Any]) -> NDArray[np.int16]:
    """A copy in which each of `choices` is put back to before its pending card was played."""
    rows = rows.copy()
    seen = views(rows)
    seen["hand"][choices] += seen["pending"][choices]
    seen["pending"][choices] = 0
    rows[choices, fields.PHASE] = PLAY
    return rows


def _heads_function(module: nn.Module) -> Callable[..., Heads]:
    """For a built-in network, from observations and any histories, without gradients."""
    if isinstance(module, RankNet):
        return heads_function(module)
    assert isinstance(module, Reader)

    @torch.no_grad()
    def heads(rows: NDArray[np.int16], histories: NDArray[Any]) -> Heads:
        return module.heads(*module.encode(torch.tensor(rows), torch.tensor(histories)))

    return heads


@contextlib.contextmanager
def _logits_function(
    module: nn.Module, capture: str | None = None
) -> Iterator[Callable[..., torch.Tensor]]:
    """From observations, legal cards and any histories to logits. Threads may share it."""
    if is_built_in(module) and isinstance(module, RankNet):
        logits = logits_function(module)
        yield lambda rows, cards, *_: logits(rows, cards)
        return
    if is_reader(module):
        heads = _heads_function(module)
        yield lambda rows, _, histories: heads(rows, histories).logits
        return
    with torch.no_grad(), contextlib.ExitStack() as stack:
        stack.enter_context(_MODE_LOCK)
        if in_training := [each for each in module.modules() if each.training]:
            for each in in_training:
                stack.callback(setattr, each, "training", True)
            module.eval()  # no dropout, and batch norm neither mixes rows nor learns from them
        else:
            stack.close()

        def forward(rows: NDArray[np.int16], _: Any, *history: NDArray[Any]) -> torch.Tensor:
            rows[:, fields.STANDINGS :] = 0  # in the caller's copy; no network trains on a match
            if capture is not None:
                rows[:, fields.TAKE_BEST] = capture == "best"
            return logits_of(module, *map(torch.from_numpy, (rows, *history)))

        yield forward


def reads_history(module: nn.Module) -> bool:
    return bool(getattr(module, "wants_history", False))


def name_of(module: nn.Module) -> str:
    return type(plain_module(module)).__name__


def not_finite(module: nn.Module) -> ValueError:
    return ValueError(f"the network {name_of(module)} gave logits that are not finite")


def try_network(module: nn.Module, rules: Rules) -> None:
    """Call a module on a few openings, to refuse early one that cannot play or be saved.

    It changes nothing, except that lazy layers get their weights.
    """
    games = _openings(rules, 3)[0]
    observations, masks = checked_batch(*observe_rows(games, all_rows(games)))
    cards = representatives(observations, masks)
    histories = [histories_of(games, all_rows(games))] if reads_history(module) else []
    with torch.random.fork_rng(devices=[]), _logits_function(plain_module(module)) as forward:
        logits = forward(observations, cards, *histories).float().cpu().numpy()
    if not np.isfinite(np.where(cards == np.arange(NUM_CARDS), logits, -np.inf).max(axis=1)).all():
        raise not_finite(module)
    if unused := [name for name, each in module.state_dict().items() if is_lazy(each)]:
        raise ValueError(f"{name_of(module)} never calls the lazy layer that holds {unused[0]!r}")
    check_storable(plain_module(module))


def logits_of(
    module: nn.Module, observations: torch.Tensor, histories: torch.Tensor | None = None
) -> torch.Tensor:
    """Call a user's module, on its own device and precision, and check what it returns."""
    weight = next(module.parameters(), observations)
    # Our networks work out their features before they round them.
    in_own_precision = weight.is_floating_point() and not isinstance(module, BuiltIn)
    inputs = [observations.to(weight.device, weight.dtype if in_own_precision else torch.float32)]
    if histories is not None:
        inputs.append(histories.to(weight.device, torch.int64))
    output = module(*inputs)
    logits = output[0] if isinstance(output, tuple) else output
    if not isinstance(logits, torch.Tensor) or logits.shape != (len(observations), NUM_CARDS):
        given = list(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        raise ValueError(
            f"{name_of(module)} must return logits of shape "
            f"[{len(observations)}, {NUM_CARDS}], alone or first in a tuple, not {given}"
        )
    return logits


def _given(*inputs: Any) -> tuple[Any, ...]:
    """Without absent histories, for a subclass whose methods take two arguments."""
    return inputs[:2] if inputs[2] is None else inputs


def _openings(rules: Rules, size: int) -> list[Games]:
    """Some fixed deals, for each player count that the rules allow."""
    found = []
    for players in range(2, MAX_PLAYERS + 1):
        with contextlib.suppress(ValueError):  # some card values do not suit every player count
            found.append(Table(players, rules).new_games(size))
    for games in found:
        deal_numbered(games, all_rows(games), 0, all_rows(games))
    return found


@kernel
def share_among_alike(weights: NDArray[np.float32], first: NDArray[np.int8]) -> NDArray[Any]:
    """Spread each representative's weight evenly over the cards that it stands for."""
    shared = np.zeros(weights.shape, np.float32)
    for row in range(len(weights)):
        for card in range(NUM_CARDS):
            if first[row, card] >= 0:
                alike = 0
                for other in range(card & ~3, (card & ~3) + 4):
                    alike += first[row, other] == first[row, card]
                shared[row, card] = weights[row, first[row, card]] / alike
    return shared
