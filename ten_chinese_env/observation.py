"""Observations for people: named views, spaces, and the check of a batch given to an agent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from ten_chinese_env.core.bits import NUM_CARDS, read_set
from ten_chinese_env.core.fields import (
    OBSERVATION_FIELDS,
    OBSERVATION_SIZE,
    STANDINGS,
    STATE_FIELDS,
    STATE_SIZE,
    Field,
)
from ten_chinese_env.core.house_rules import HOUSE_RULES
from ten_chinese_env.core.intrinsics import borrowed, store_sets
from ten_chinese_env.core.jit import kernel
from ten_chinese_env.core.state import GAME, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.rules import Rules


def views(observation: Any) -> dict[str, Any]:
    """The named parts of an observation or a state, or of a batch of them, without copying.

    Takes NumPy arrays and torch tensors. docs/environment.md lists the parts.
    """
    if isinstance(observation, Mapping):
        observation = observation["observation"]
    *batch, size = np.shape(observation) or (0,)
    if size not in (OBSERVATION_SIZE, STATE_SIZE):
        raise ValueError(
            f"an observation has {OBSERVATION_SIZE} numbers and a state {STATE_SIZE}, not {size}"
        )
    return {
        name: observation[..., field.start : field.end].reshape((*batch, *field.shape))
        for name, field in STATE_FIELDS.items()
        if field.end <= size
    }


def vector_space(rules: Rules) -> spaces.Box:
    return _box(OBSERVATION_FIELDS, rules)


def mask_space() -> spaces.Box:
    return spaces.Box(0, 1, (NUM_CARDS,), np.int8)


def observation_space(rules: Rules) -> spaces.Dict:
    return spaces.Dict({"observation": vector_space(rules), "action_mask": mask_space()})


def state_space(rules: Rules) -> spaces.Box:
    return _box(STATE_FIELDS, rules)


def compact(observations: ArrayLike) -> NDArray[np.int16]:
    """A batch of any numbers as contiguous int16 for kernels, which never read the match fields."""
    array = np.asarray(observations)
    if array.ndim != 2 or array.shape[1] != OBSERVATION_SIZE or array.dtype.kind not in "iuf":
        raise ValueError(
            f"observations must be numbers of shape [batch, {OBSERVATION_SIZE}], "
            f"not {array.dtype} of shape {list(array.shape)}"
        )
    if array.dtype == np.int16:
        return np.ascontiguousarray(array)
    rows = np.zeros(array.shape, np.int16)
    with np.errstate(invalid="ignore"):
        rows[:, :STANDINGS] = array[:, :STANDINGS]
    return rows


def compact_exactly(observations: ArrayLike) -> NDArray[np.int16]:
    """`compact`, but a fraction, a NaN or a number that int16 cannot hold is refused."""
    array, rows = np.asarray(observations), compact(observations)
    if array.dtype != np.int16:
        changed = rows != array
        changed[:, STANDINGS:] = np.isnan(array[:, STANDINGS:])
        if changed.any():
            raise impossible(int(changed.any(axis=1).argmax()))
    return rows


def checked_batch(
    observations: ArrayLike, action_masks: ArrayLike
) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    """The arguments of an agent's `act`, as kernels read them.

    An agent that does not `rebuild` each row's game anyway calls `require_possible` too.
    """
    rows = compact_exactly(observations)
    return rows, checked_masks(action_masks, len(rows))


def checked_masks(action_masks: ArrayLike, size: int) -> NDArray[np.int8]:
    masks = np.asarray(action_masks)
    if masks.shape != (size, NUM_CARDS):
        raise ValueError(
            f"action_masks must have shape [{size}, {NUM_CARDS}], not {list(masks.shape)}"
        )
    given = masks if masks.dtype == np.int8 else (masks != 0).view(np.int8)
    allowed = np.empty((size, NUM_CARDS), np.int8)
    if (row := _copy_masks(np.ascontiguousarray(given), allowed)) >= 0:
        raise ValueError(f"row {row} has no legal action: it is not that seat's turn")
    return allowed


def require_possible(rows: NDArray[np.int16]) -> None:
    if (row := _first_impossible(rows, np.zeros(1, GAME))) >= 0:
        raise impossible(row)


def impossible(row: int) -> ValueError:
    """The error for an observation that `core.worlds.rebuild` refuses."""
    return ValueError(f"row {row} is not an observation that a game can give; was it rescaled?")


@kernel
def _first_impossible(rows: NDArray[np.int16], scratch: Games) -> int:
    for row in range(len(rows)):
        if not rebuild(rows[row], scratch[0]):
            return row
    return -1


@kernel
def _copy_masks(masks: NDArray[np.int8], allowed: NDArray[np.int8]) -> int:
    """Fill `allowed` with ones and zeros, and return -1 or the first row that is all zero."""
    masks, allowed = borrowed(masks), borrowed(allowed)
    for row in range(len(masks)):
        cards = read_set(masks[row], 0)
        if cards == 0:
            return row
        store_sets(allowed[row], 0, (cards,))
    return -1


def _box(fields: dict[str, Field], rules: Rules) -> spaces.Box:
    sizes = [field.end - field.start for field in fields.values()]
    low = np.repeat([field.low for field in fields.values()], sizes).astype(np.float32)
    high = np.repeat([field.high for field in fields.values()], sizes).astype(np.float32)
    for rule in HOUSE_RULES:
        if rule.shown_in and rule.sign < 0 and getattr(rules, rule.name):
            low[fields[rule.shown_in].start] = -rule.maximum
    return spaces.Box(low, high, dtype=np.float32)
