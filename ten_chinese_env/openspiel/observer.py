"""One seat's knowledge as OpenSpiel's tensors and strings."""

import numpy as np

from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.play import CARD, TOOK
from ten_chinese_env.core.state import NUM_PLAYS
from ten_chinese_env.display.text import render_text
from ten_chinese_env.openspiel.state import ChineseTenState


class Observer:
    """The tensor is the env's observation, and all zeros while the cards are being dealt.

    With perfect recall, `shown` and `captured` follow it: for each card, the play that showed it
    and the play that took it, from 1/48 to 1, or 0. The whole past can be read from those.
    """

    def __init__(self, *, perfect_recall: bool) -> None:
        self._perfect_recall = perfect_recall
        self.tensor = np.zeros(OBSERVATION_SIZE + 2 * NUM_CARDS * perfect_recall, np.float32)
        self.dict = {"observation": self.tensor[:OBSERVATION_SIZE]}
        if perfect_recall:
            self.dict["shown"], self.dict["captured"] = self.tensor[OBSERVATION_SIZE:].reshape(
                2, -1
            )

    def set_from(self, state: ChineseTenState, player: int) -> None:
        seat = state._checked_seat(player)
        self.tensor.fill(0)
        if state._to_deal:
            return
        self.dict["observation"][:], _ = arrays.observe_seat(state._games, 0, seat)
        if self._perfect_recall:
            history = arrays.histories(state._games, arrays.all_rows(state._games))[0]
            for name, cards in (("shown", history[:, [CARD]]), ("captured", history[:, TOOK:])):
                plays, columns = np.nonzero(cards != NO_CARD)
                self.dict[name][cards[plays, columns]] = (plays + 1) / NUM_PLAYS

    def string_from(self, state: ChineseTenState, player: int) -> str:
        seat = state._checked_seat(player)
        if state._to_deal:
            return f"seat {seat}, dealt: {len(state._dealt)}"
        if self._perfect_recall:
            return f"seat {seat}, {state._openings.splitlines()[seat]}, then:{state._moves}"
        return render_text(state._games[0], seat)
