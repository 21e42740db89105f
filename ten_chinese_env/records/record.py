"""One finished game, and the JSON object that stands for it in a file."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.cards import CARD_NAMES, card_names, cards_in
from ten_chinese_env.core import arrays
from ten_chinese_env.core.bits import NO_CARD
from ten_chinese_env.core.replay import timeline
from ten_chinese_env.core.state import NUM_TURNS, OVER, Games
from ten_chinese_env.deals import name_deal
from ten_chinese_env.rules import Rules
from ten_chinese_env.table import Table

RECORD_VERSION = 1
MAX_LINE_LENGTH = 1 << 16  # characters; a game takes under 3,000
MAX_NESTING = 8
SOURCES = ("hand", "stock")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A finished game. Records are equal if they would be written the same."""

    table: Table
    games: Games  # the final position, as an array of one core game
    names: Sequence[str] | None = None  # who sat in each seat
    info: Mapping[str, Any] | None = None  # whatever its writer added
    line: int | None = None  # where it stands in its file, from 1

    def __post_init__(self) -> None:
        if self.games["phase"].tolist() != [OVER]:
            raise ValueError("only a finished game can be recorded")
        if self.games["deck"][0, 0] == NO_CARD:
            raise ValueError("a game that was resampled without its history cannot be recorded")

    @property
    def num_players(self) -> int:
        return self.table.num_players

    @property
    def rules(self) -> Rules:
        return self.table.rules

    @property
    def capture(self) -> str:
        return self.table.capture

    @property
    def deal(self) -> dict[str, Any]:
        """Hands, layout and stock, as `env.reset(options={"deal": ...})` takes them."""
        return name_deal(self.games["deck"][0], self.num_players)

    @property
    def actions(self) -> list[int]:
        """The actions that play this game again in an env with its rules and `capture`."""
        return list(self.games["actions"][0, : self.games["num_actions"][0]].tolist())

    @property
    def plays(self) -> list[dict[str, Any]]:
        """Each hand card and flip. `took` is None where a forfeit left a choice unmade."""
        history = arrays.histories(self.games, arrays.all_rows(self.games))[0]
        plays = [
            {
                "seat": seat,
                "card": CARD_NAMES[card],
                "from": SOURCES[flipped],
                "took": [CARD_NAMES[taken] for taken in took if taken != NO_CARD],
            }
            for seat, card, flipped, *took in history.tolist()
            if card != NO_CARD
        ]
        if self.games["pending"][0] != NO_CARD:
            plays[-1]["took"] = None
        return plays

    @property
    def scores(self) -> list[int]:
        return list(self.games["scores"][0, : self.num_players].tolist())

    @property
    def left(self) -> list[str]:
        """The cards on the layout at the end."""
        return card_names(cards_in(self.games["layout"][0]))

    @property
    def forfeit(self) -> int | None:
        """The seat whose illegal action ended the deal, if one did."""
        return int(self.games["seat"][0]) if self.games["turn"][0] < NUM_TURNS else None

    def positions(self) -> Games:
        """Core games: the deal, then the table after each play."""
        moments = timeline(self.games)[0]
        settled = moments["pending"] == NO_CARD
        settled[-1] = True  # a forfeit may have left a choice unmade
        return moments[settled]

    def decisions(self) -> tuple[Games, NDArray[np.int64]]:
        """Core games as they stood before each action, and those actions."""
        moments, actions = timeline(self.games)
        return moments[actions != NO_CARD], actions[actions != NO_CARD]

    def to_dict(self) -> dict[str, Any]:
        optional = {
            "forfeit": self.forfeit,
            "names": None if self.names is None else list(self.names),
            "info": dict(self.info) if self.info else None,
        }
        return {
            "version": RECORD_VERSION,
            "players": self.num_players,
            "rules": self.rules.to_dict(),
            "capture": self.capture,
            **self.deal,
            "plays": self.plays,
            "scores": self.scores,
            "left": self.left,
            **{key: value for key, value in optional.items() if value is not None},
        }

    def to_json(self) -> str:
        """The record's line, without its line end."""
        return json.dumps(self.to_dict(), separators=(",", ":"), allow_nan=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"<Record of {self.num_players} players, rules {self.rules}, scores {self.scores}>"
