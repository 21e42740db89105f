"""A torch module as a player."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ten_chinese_env.agents.protocol import Randomised
from ten_chinese_env.core import (
    HISTORY_SHAPE,
    MAX_PLAYERS,
    NUM_CARDS,
    PLAY,
    Rows,
    all_rows,
    fields,
    kernel,
    lowest,
    observe_rows,
    only,
    without_lowest,
)
from ten_chinese_env.observation import checked_batch, require_possible, views
from ten_chinese_env.rules import Rules
from ten_chinese_env.support import checks
from ten_chinese_env.support.tasks import share
from training.networks.built_in import BuiltIn, is_built_in, is_reader
from training.networks.calling import (
    heads_function,
    name_of,
    not_finite,
    playing,
    reads_history,
    tables_of,
)
from training.networks.features import POINTS_UNIT, representatives
from training.networks.fused import FusedRankNet, FusedReader, fuse_policy
from training.networks.reader import Reader

_CHUNK = 512  # rows in a forward pass: more would fall out of the CPU's cache
# A history's columns hold a seat, a card, a flag and three cards, each below its limit here.
_HISTORY_LIMITS = np.resize(
    np.array([MAX_PLAYERS, NUM_CARDS, 2, NUM_CARDS, NUM_CARDS, NUM_CARDS], np.int8), HISTORY_SHAPE
).ravel()

Histories = NDArray[Any] | None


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
        self._kept: dict[str, FusedRankNet | None] = {}  # shallow copies must share any change
        self._module, self.sample = module, sample
        self.capture = checks.one_of("capture", capture, (None, "choose", "best"))
        # An agent that takes its best action still draws among cards that play alike. Users expect
        # such an agent to be deterministic, so its seed is 0 unless they give one.
        super().__init__(0 if seed is None and not sample else seed)
        self._keeps_own_stream &= seed is not None
        self._known_rules: set[bytes] = set()  # if it is empty, there is no warning to give
        self._rules_warning = ""

    @property
    def module(self) -> nn.Module:
        """The network. The agent follows any change that is made to it."""
        self._kept.clear()
        return self._module

    @module.setter
    def module(self, module: nn.Module) -> None:
        self._module, self._kept = module, {}

    @property
    def values(self) -> Callable[..., NDArray[Any]]:
        """`values(observations, action_masks)` gives the expected final margin of each action.

        This is a property, so that `hasattr` is false for a network that has no such values. The
        trainer gives value heads only to the built-in networks.
        """
        if not (self._values_are_points and is_built_in(self._module)):
            raise AttributeError("only our own networks, trained on the margin, have values")
        return self._values

    @property
    def beliefs(self) -> Callable[..., NDArray[np.float32]]:
        """`beliefs(observations, action_masks, histories)` gives an array [B, 3, 52].

        It is the probability that each of the next three seats holds each unseen card. Only a
        reader has this method.
        """
        if not is_reader(self._module):
            raise AttributeError("only a reader has beliefs")
        return self._beliefs

    @property
    def thread_safe(self) -> bool:
        """Only our own networks are, as a user's module may keep state between calls."""
        return is_built_in(self._module)

    @property
    def wants_history(self) -> bool:
        """Whether the methods need the games' histories as a third argument."""
        return reads_history(self._module)

    def act(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[np.int64]:
        """One legal action for each row: [B, D] and [B, 52] to [B]."""
        inputs = observations, action_masks, histories
        return self.draw(self.policy(*inputs) if self.sample else self._shares(*inputs, best=True))

    def probabilities(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """How likely `act` is to take each action: [B, 52]."""
        inputs = observations, action_masks, histories
        return self.policy(*inputs) if self.sample else self._shares(*inputs, best=True)

    def policy(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """The network's own distribution, shared evenly among cards that play alike: [B, 52]."""
        return self._shares(observations, action_masks, histories, best=False)

    def _keep_kernels(self) -> None:
        """Stop checking the module at each call, until `module` is read. Nobody may hold it."""
        self._kept["kernels"] = fuse_policy(self._module)

    def _warn_unless(self, rules: Sequence[Rules], name: str) -> None:
        """Warn, once, on being asked to play under other rules than these."""
        games = [table.new_games(1) for each in rules for table in tables_of(each)]
        known = [observe_rows(each, all_rows(each))[0][0] for each in games]
        self._known_rules = {row.take(fields.TABLE_COLUMNS).tobytes() for row in known}
        self._rules_warning = (
            f"{name} was trained under the rules {', '.join(map(str, rules))}, "
            "and is playing under others"
        )

    def _beliefs(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[np.float32]:
        """The chance that each of places 1 to 3 holds each card: [B, 3, 52]."""
        rows, _, history = self._checked(observations, action_masks, histories)
        assert isinstance(self._module, Reader)
        probabilities = np.empty((len(rows), MAX_PLAYERS - 1, NUM_CARDS), np.float32)
        fused = fuse_policy(self._module)
        for start in range(0, len(rows), _CHUNK):
            inputs = [each[start : start + _CHUNK] for each in (rows, *history)]
            if isinstance(fused, FusedReader):
                found = fused.read(*inputs)[2]
            else:
                with torch.no_grad():
                    found = self._module.beliefs(*map(torch.tensor, inputs)).numpy(force=True)
            probabilities[start : start + _CHUNK] = found[:, :-1]
        return probabilities

    def _values(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories = None
    ) -> NDArray[Any]:
        """The final margin in points that it expects after each action; NaN where illegal."""
        rows, masks, history = self._checked(observations, action_masks, histories)
        assert isinstance(self._module, BuiltIn)
        choices = self._untrained_choices(rows)
        shown = _with_pending_in_hand(rows, choices) if len(choices) else rows
        to_come, heads_of = np.empty(masks.shape, np.float32), heads_function(self._module)
        for start in range(0, len(rows), _CHUNK):
            heads = heads_of(*(each[start : start + _CHUNK] for each in (shown, *history)))
            to_come[start : start + _CHUNK] = (heads.value[:, None] + heads.advantages).cpu()
        seen = views(rows)
        so_far = seen["scores"][:, 0] - seen["scores"].sum(axis=1) / seen["players"]
        unit = seen["values"].sum(axis=1) / POINTS_UNIT
        margins = so_far[:, None] + unit[:, None] * to_come
        if len(choices):
            # The network has valued playing the pending card and taking the richest with it.
            richest = margins[choices, seen["pending"][choices].argmax(axis=1)]
            margin_per_point = 1 - 1 / seen["players"][choices, None]
            given_up = _points_given_up(rows[choices], masks[choices])
            margins[choices] = richest[:, None] - margin_per_point * given_up
        return np.where(masks, margins, np.nan)

    def _untrained_choices(self, rows: NDArray[np.int16]) -> Rows:
        """The rows at a capture choice, if the network never met one in training."""
        return ((rows[:, fields.PHASE] != PLAY) & (self.capture == "best")).nonzero()[0]

    def _shares(
        self, observations: NDArray[Any], masks: NDArray[Any], histories: Histories, *, best: bool
    ) -> NDArray[np.float32]:
        """The `policy`, or with `best`, equal shares for the cards that make its best action.

        The network is not called for a row that has only one distinct action.
        """
        rows, masks, history = self._checked(observations, masks, histories)
        self._check_rules(rows)
        first = representatives(rows, masks)
        if self.capture == "best" and len(choices := self._untrained_choices(rows)):
            richest = _richest_captures(rows[choices], masks[choices])[:, None]
            first[choices] = np.where(first[choices] == richest, richest, -1)
        logits, undecided = np.zeros(masks.shape, np.float32), _undecided(first)
        arrays: list[NDArray[Any]] = [rows, first, *history]
        if starts := range(0, len(undecided), _CHUNK):
            with playing(self._module, self.capture, self._kept.get("kernels")) as forward:

                def score(start: int) -> None:
                    chunk = undecided[start : start + _CHUNK]
                    logits[chunk] = forward(*[each.take(chunk, 0) for each in arrays])

                list((share if len(starts) > 1 and self.thread_safe else map)(score, starts))
        shares = np.zeros(masks.shape, np.float32)
        if not _write_shares(logits, first, best, shares):
            raise not_finite(self._module)
        return shares

    def _checked(
        self, observations: NDArray[Any], action_masks: NDArray[Any], histories: Histories
    ) -> tuple[NDArray[np.int16], NDArray[Any], list[NDArray[Any]]]:
        """The checked inputs. The list holds the histories if the module reads them."""
        rows, masks = checked_batch(observations, action_masks)
        require_possible(rows)
        if not self.wants_history:
            return rows, masks, []
        shape = [len(rows), *HISTORY_SHAPE]
        if histories is None or list(np.shape(histories)) != shape:
            given = "none" if histories is None else list(np.shape(histories))
            raise ValueError(
                f"{name_of(self._module)} reads the history, so histories of shape {shape} must "
                f"follow the action masks; it was given {given}"
            )
        return rows, masks, [_checked_histories(np.asarray(histories), rows)]

    def _check_rules(self, rows: NDArray[np.int16]) -> None:
        known = self._known_rules  # which another thread may replace
        if known and len(rows) and rows[0].take(fields.TABLE_COLUMNS).tobytes() not in known:
            self._known_rules = set()
            warnings.warn(self._rules_warning, stacklevel=4)


def _checked_histories(histories: NDArray[Any], rows: NDArray[np.int16]) -> NDArray[np.int8]:
    """Histories of the right shape as int8, if each number is one that a history can hold."""
    if histories.dtype.kind not in "iuf":
        raise ValueError(f"histories must be numbers, not {histories.dtype}")
    given = histories.reshape(len(rows), len(_HISTORY_LIMITS))
    valid = (given >= -1) & (given < _HISTORY_LIMITS)
    if histories.dtype.kind == "f":
        valid &= given == np.floor(given)
    seats_exist = histories[:, :, 0] < rows[:, fields.PLAYERS, None]
    if not (valid.all() and seats_exist.all()):
        row = (valid.all(axis=1) & seats_exist.all(axis=1)).argmin()
        raise ValueError(f"row {row} of the histories has a seat, flag or card that no game has")
    return histories.astype(np.int8, copy=False)


def _richest_captures(rows: NDArray[np.int16], masks: NDArray[Any]) -> NDArray[np.int64]:
    """At capture choices, the legal card worth most. Declining ranks below every capture."""
    seen = views(rows)
    points = np.where(seen["pending"], np.iinfo(np.int16).min, seen["values"])
    return np.asarray(np.where(masks, points, -np.inf).argmax(axis=1))


def _points_given_up(rows: NDArray[np.int16], masks: NDArray[Any]) -> NDArray[Any]:
    """At capture choices, how many points fewer than the richest each action takes: [B, 52]."""
    seen = views(rows)
    pending_points = (seen["values"] * seen["pending"]).sum(axis=1, keepdims=True)
    taken = np.where(seen["pending"], 0, seen["values"] + pending_points)
    richest = np.take_along_axis(taken, _richest_captures(rows, masks)[:, None], axis=1)
    return np.asarray(np.maximum(richest - taken, 0))


def _with_pending_in_hand(rows: NDArray[np.int16], choices: Rows) -> NDArray[np.int16]:
    """A copy in which each of `choices` is put back to before its pending card was played."""
    rows = rows.copy()
    seen = views(rows)
    seen["hand"][choices] += seen["pending"][choices]
    seen["pending"][choices] = 0
    rows[choices, fields.PHASE] = PLAY
    return rows


@kernel
def _undecided(first: NDArray[np.int8]) -> Rows:
    """The rows of `representatives` that have more than one distinct action."""
    rows, size = np.empty(len(first), np.int64), 0
    for row in range(len(first)):
        actions = 0
        for card in range(NUM_CARDS):
            actions += first[row, card] == card
        rows[size] = row
        size += actions > 1
    return rows[:size]


@kernel
def _write_shares(
    logits: NDArray[np.float32], first: NDArray[np.int8], best: bool, shares: NDArray[np.float32]
) -> bool:
    """Take the softmax, or the `best`, of the representatives' logits, which it overwrites.

    Each one's probability is spread evenly over the cards that it stands for. Returns False if a
    row has no such distribution, as when a logit is not a number.
    """
    for row in range(len(first)):
        actions, top, total = 0, np.float32(-np.inf), np.float32(0)
        for card in range(NUM_CARDS):
            actions |= (first[row, card] == card) << card
        cards = actions
        while cards:
            card, cards = lowest(cards), without_lowest(cards)
            if not logits[row, card] < np.inf:
                return False
            if best and logits[row, card] > top:
                actions = only(card)
            top = max(top, logits[row, card])
        if top == -np.inf:
            return False
        cards = actions
        while cards:
            card, cards = lowest(cards), without_lowest(cards)
            logits[row, card] = np.exp(logits[row, card] - top)
            total += logits[row, card]
        while actions:
            card, actions, alike = lowest(actions), without_lowest(actions), 0
            for other in range(card & ~3, (card & ~3) + 4):
                alike += first[row, other] == card
            for other in range(card & ~3, (card & ~3) + 4):
                shares[row, other] += (
                    (first[row, other] == card) * logits[row, card] / total / alike
                )
    return True
