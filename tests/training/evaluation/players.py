"""Agents with known faults and habits, for the tests to name as `module:attribute`."""

import numpy as np

from ten_chinese_env import baseline, views


class First:
    """Deterministic: the lowest legal card."""

    def act(self, observations, masks):
        return masks.argmax(axis=1)


class Chatty(First):
    def act(self, observations, masks):
        print("thinking")
        return super().act(observations, masks)


class Raises(First):
    """Fails only when the ace of hearts is its last card, which is a forced move."""

    def act(self, observations, masks):
        seen = views(observations)
        if ((seen["hand"].sum(axis=1) == 1) & (seen["hand"][:, 2] == 1) & (masks[:, 2] == 1)).any():
            raise KeyError("no move\nfor this")
        return 51 - masks[:, ::-1].argmax(axis=1)


class Illegal:
    def act(self, observations, masks):
        return masks.argmin(axis=1)


class OutOfRange:
    def act(self, observations, masks):
        return np.full(len(masks), 2**40)


class WrongShape:
    def act(self, observations, masks):
        return masks


class Floats:
    def act(self, observations, masks):
        return masks.argmax(axis=1) * 1.0


class Silent:
    def act(self, observations, masks):
        return None


class Exits:
    def act(self, observations, masks):
        raise SystemExit(0)


class Interrupts(First):
    """Ctrl-C arrives once it has been asked about `rows` positions."""

    def __init__(self, rows=6000):
        self.rows = rows

    def act(self, observations, masks):
        self.rows -= len(masks)
        if self.rows < 0:
            raise KeyboardInterrupt
        return super().act(observations, masks)


def interrupts_at_once():
    return Interrupts(0)


class Watcher:
    """Plays greedily, and keeps what it was shown."""

    def __init__(self):
        self.greedy, self.seen = baseline("greedy", 0), []

    def act(self, observations, masks):
        self.seen.append(observations.copy())
        return self.greedy.act(observations, masks)
