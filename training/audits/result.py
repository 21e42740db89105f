"""What `training.exploit` returns: each audit's findings, and the best lower bound among them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from scipy.special import ndtri

from training.audits.exact import EndgameAudit
from training.audits.learned import LearnedAudit, ReleasedAudit
from training.audits.local import LocalAudit
from training.evaluation.display import MARGINS_LEGEND, Row, Tabular, describe_table
from training.evaluation.exploitability import Exploitability


@dataclasses.dataclass(frozen=True)
class BestBound:
    """The highest margin of the responses that were tried."""

    response: str  # a key of `Exploitation.responses()`
    margin: float
    margin_ci95: float  # wider than the response's own, to allow for the choice
    tried: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Exploitation(Tabular):
    """The result of `training.exploit`, in points over par a deal. docs/audits.md has the parts."""

    full: Exploitability | None = None  #: It is no bound, so no other audit goes with it.
    best: BestBound | None = None  #: The highest of the lower bounds below.
    local: LocalAudit | None = None  #: The local best response.
    exact: EndgameAudit | None = None  #: The best response in the endings.
    learned: tuple[LearnedAudit, ...] = ()  #: The responses that were trained.
    released: tuple[ReleasedAudit, ...] = ()  #: The released networks, as responses.
    notes: tuple[str, ...] = ()  #: How to read the figures, and why an interval is withheld.
    partial: bool = True  #: Whether some audit is still running, or was interrupted.
    progress: float = 0.0  #: How much is done of the audit that is running, from 0 to 1.
    agent: str  #: The name of the audited agent.
    num_players: int  #: This and the rest are the settings that were given.
    rules: dict[str, Any]
    capture: str
    seed: int

    _digits = 3

    def responses(self) -> dict[str, Any]:
        """Every response so far, by name. Each has `margin`, `margin_ci95` and `notes`."""
        audits = {"local": self.local, "exact": self.exact}
        found: dict[str, Any] = {name: audit for name, audit in audits.items() if audit}
        found |= {f"learned from {each.start}": each for each in self.learned}
        return found | {each.name: each for each in self.released}

    def to_rows(self) -> list[Row]:
        """Each response's margin and the best bound, or else the exact exploitability."""
        if self.full:
            return self.full.to_rows()
        found: dict[str, Any] = {}
        for name, response in self.responses().items():
            seats = enumerate(getattr(response, "by_seat", ()))
            found |= {name: response} | {f"{name}, in seat {seat}": each for seat, each in seats}
        if self.best:
            found[f"best lower bound ({self.best.response})"] = self.best
        columns = ("margin", "margin_ci95", "deals", "training_deals", "training_seconds")
        return [
            {"response": name} | {key: getattr(each, key, None) for key in (*columns, "checkpoint")}
            for name, each in found.items()
        ]

    def __str__(self) -> str:
        return super().__str__() + (f"\n\n{self.local}" if self.local else "")

    def _repr_html_(self) -> str:
        return super()._repr_html_() + (self.local._repr_html_() if self.local else "")

    def _heading(self) -> str:
        title = f"{'PARTIAL RESULT: ' * self.partial}What a best response wins from {self.agent}"
        return f"{title}; {describe_table(self)}"

    def _footnotes(self) -> tuple[str, ...]:
        if self.full:
            return (self.full.summary, *self.notes)
        ending = (
            [f"An ending is each player's last {self.exact.turns} turns."] if self.exact else []
        )
        return (MARGINS_LEGEND, *ending, *self.notes)


def best_bound(responses: Mapping[str, Any]) -> BestBound | None:
    """Bonferroni's interval holds for all responses at once, and so for the one that is picked."""
    if not responses:
        return None
    name = max(responses, key=lambda name: responses[name].margin)
    widening = float(ndtri(0.025 / len(responses)) / ndtri(0.025))
    best = responses[name]
    return BestBound(name, best.margin, best.margin_ci95 * widening, len(responses))
