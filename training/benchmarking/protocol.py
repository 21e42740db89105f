"""What the benchmark fixes: the games, the seeds, the budgets and the size of each measurement.

Published figures depend on every value here, so any change needs a new `VERSION`. The command line
reads this module for its help, so it imports nothing slow.
"""

import dataclasses

VERSION = 1

OPPONENT = "pretrained"
MEASURING_SEEDS = 1000  # A method's run number n is measured with this seed plus n.
# Methods learn from batches, so a run may end this many decisions beyond its budget.
ALLOWANCE = 100_000


@dataclasses.dataclass(frozen=True)
class Game:
    """A game for two players. The first of its measures is also taken along the learning curve."""

    rules: str
    capture: str
    measures: tuple[str, ...]


GAMES = {
    "small": Game("small", "best", ("exploitability",)),
    "medium": Game("medium", "best", ("exploitability",)),
    "full": Game("standard", "choose", ("margin", "local_audit")),
}


@dataclasses.dataclass(frozen=True)
class Effort:
    """The size of each measurement. One whose size is 0 is left out."""

    exploitability: int  # openings; `small` has only one, so its figure is always exact
    margin: int  # deals, each of which is played from both seats
    local_audit: int = 0  # deals


@dataclasses.dataclass(frozen=True)
class Track:
    """One size of the protocol."""

    name: str
    decisions: int  # the budget of one run, in one game
    final: Effort  # for a run's last agent
    along_curve: Effort  # for its earlier agents
    curve: tuple[float, ...]  # the shares of the budget at which those are measured
    seeds: tuple[int, ...] = (1, 2, 3)  # Seed 0 is left for tuning.

    def allows(self, decisions: int) -> bool:
        return decisions <= self.decisions + ALLOWANCE


TRACKS = {
    track.name: track
    for track in (
        Track("standard", 5_000_000, Effort(32, 20_000, 200), Effort(4, 2000), (0.2, 0.4, 0.6)),
        Track("quick", 1_000_000, Effort(8, 4000), Effort(2, 1000), (0.4,)),
    )
}
