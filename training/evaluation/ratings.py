"""From a tournament's results to ratings, to groups of seeds, and to what ratings leave out."""

import dataclasses
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.evaluation.entrants import Entrant
from training.evaluation.groups import group_names
from training.evaluation.openings import Stratum, sample_mean
from training.evaluation.results import block_sizes
from training.evaluation.statistics import MIN_NONZERO, Estimate, RunningMean, half_width

_ANCHOR = "greedy"
_MAX_NOTES = 10

Floats = NDArray[np.float64]


@dataclasses.dataclass(frozen=True)
class Rating:
    """An agent's rating, in points a game. `lead` is its gap to the next, and NaN for the last."""

    name: str
    rating: float
    rating_ci95: float
    lead: float
    lead_ci95: float
    run: str | None  #: The name of the last checkpoint on its learning curve.
    training_deals: int | None
    training_seconds: float | None


@dataclasses.dataclass(frozen=True)
class Group:
    """The seeds of one method. Its intervals are over seeds and deals, and NaN with one seed."""

    name: str
    rating: float
    rating_ci95: float
    lead: float
    lead_ci95: float
    members: tuple[str, ...]  #: The name of the checkpoint that stands for each seed.


class Ranking:
    """Entrants in order of a rating that is known for each block of deals.

    A figure's interval comes from its spread over blocks, and so allows for all entrants having
    played the same deals.
    """

    anchor: str | None = None  # who is rated 0
    _why_withheld = f"it takes {MIN_NONZERO} deals in which the agents score differently"

    def __init__(
        self, entrants: Sequence[Entrant], by_block: Floats, deals: int, known: Mapping[str, Any]
    ) -> None:
        """`known` has a rating and its interval, by name, for those that need no estimate."""
        self.entrants, self._ratings, self._known = entrants, by_block, known
        self._sizes = block_sizes(deals)
        self._means = np.array([self._estimate(row).mean for row in by_block])
        self._order = sorted(range(len(entrants)), key=lambda index: -self._means[index])

    def ranking(self) -> tuple[Rating, ...]:
        found = []
        for index, below in itertools.zip_longest(self._order, self._order[1:]):
            entrant, lead = self.entrants[index], Estimate(math.nan, math.nan)
            if below is not None:
                lead = self._estimate(self._ratings[index] - self._ratings[below])
            rating = Estimate(
                *self._known.get(entrant.name) or self._estimate(self._ratings[index])
            )
            found.append(
                Rating(entrant.name, *rating, *lead, entrant.run, entrant.deals, entrant.seconds)
            )
        return tuple(found)

    def notes(self) -> tuple[str, ...]:
        return ()

    def withheld_notes(self) -> tuple[str, ...]:
        """Say which ratings and leads have no interval, and why."""
        groups = self.groups()
        lone = [group.name for group in groups if len(group.members) == 1]
        rows: list[Rating | Group] = [*self.ranking(), *(() if lone else groups)]
        names = [
            f"the {figure} of {each.name}"
            for each in rows
            for figure in ("rating", "lead")
            if math.isnan(vars(each)[f"{figure}_ci95"]) and not math.isnan(vars(each)[figure])
        ]
        notes = [f"No interval for {', '.join(names)}: {self._why_withheld}."] * bool(names)
        notes += [f"No interval over seeds for {', '.join(lone)}: it takes two."] * bool(lone)
        return tuple(notes)

    def groups(self) -> tuple[Group, ...]:
        by_method: dict[str, list[int]] = {}
        for index, entrant in enumerate(self.entrants):
            if entrant.method is not None:
                by_method.setdefault(json.dumps(entrant.method, sort_keys=True), []).append(index)
        groups = sorted(by_method.values(), key=lambda members: -self._means[members].mean())
        labels = group_names([self.entrants[members[0]].method or {} for members in groups])
        found = []
        for label, members, below in itertools.zip_longest(labels, groups, groups[1:]):
            over_deals = self._estimate(self._ratings[members].mean(axis=0))
            seed_variance = self._variance_over_seeds(members)
            ci95 = math.hypot(half_width(seed_variance, len(members) - 1), over_deals.ci95)
            lead = self._lead(members, below) if below else Estimate(math.nan, math.nan)
            names = tuple(self.entrants[index].name for index in members)
            found.append(Group(label, over_deals.mean, ci95, *lead, names))
        return tuple(found)

    def _lead(self, members: list[int], others: list[int]) -> Estimate:
        """Return a group's lead, with Welch's interval over seeds widened by that over deals."""
        lead = self._estimate(self._ratings[members].mean(0) - self._ratings[others].mean(0))
        sizes = np.array([len(members), len(others)])
        variances = np.array([self._variance_over_seeds(each) for each in (members, others)])
        if sizes.min() == 1:
            return Estimate(lead.mean, math.nan)
        if not variances.any():
            return lead
        degrees = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        return Estimate(lead.mean, math.hypot(half_width(variances.sum(), degrees), lead.ci95))

    def _variance_over_seeds(self, members: list[int]) -> float:
        """Return the variance of a group's mean rating that comes from its seeds."""
        return self._means[members].var(ddof=1) / len(members) if members[1:] else math.nan

    def _estimate(self, by_block: Floats, error: float = 0.05) -> Estimate:
        mean, degrees = float(np.average(by_block, weights=self._sizes)), len(self._sizes) - 1
        variance = float(np.average((by_block - mean) ** 2, weights=self._sizes)) / degrees
        blocks = RunningMean()
        blocks.add(by_block * self._sizes, self._sizes)
        return Estimate(mean, half_width(variance, degrees, error) * blocks.widening)


class SampledRanking(Ranking):
    """Entrants in order of a rating that is known in each opening of a sample, or of a game.

    Entrants that were audited in the same tree share a sample, so their leads are paired. The two
    trees' samples stand side by side, and an entrant has zeros in the one that is not its own.
    """

    _why_withheld = "it was the same in all the openings that were walked"

    def __init__(
        self, entrants: Sequence[Entrant], samples: Sequence[tuple[Stratum, ...]], values: Any
    ) -> None:
        """Each entrant has its sample, and its rating in each opening of that."""
        self._sizes_by_sample = sizes = dict(zip(samples, map(len, values), strict=True))
        rows = [
            np.concatenate([own if each == sample else np.zeros(sizes[each]) for each in sizes])
            for sample, own in zip(samples, values, strict=True)
        ]
        super().__init__(entrants, np.array(rows), 0, {})

    def _estimate(self, by_block: Floats, error: float = 0.05) -> Estimate:
        parts = np.split(by_block, np.cumsum(list(self._sizes_by_sample.values()))[:-1])
        by_sample = dict(zip(self._sizes_by_sample, parts, strict=True))
        # Those zeros are no data, so a sample counts only if the figure has a value in it.
        used = {sample: part for sample, part in by_sample.items() if part.any()} or by_sample
        strata = [stratum for sample in used for stratum in sample]
        return sample_mean(strata, np.concatenate(list(used.values())), error)


class Ratings(Ranking):
    """Ratings fitted to all pairs.

    The least-squares fit of `margin[i, j] = rating[i] - rating[j]` is the mean of each row.
    """

    def __init__(self, entrants: Sequence[Entrant], block_sums: Floats, deals: int) -> None:
        """`block_sums[i, j]` is the `Tally.block_sums` of entrant i against a table of j."""
        sizes = block_sizes(deals)
        margins = block_sums[:, :, : len(sizes)] / sizes
        self._margins = (margins - margins.transpose(1, 0, 2)) / 2
        ratings = self._margins.mean(axis=1)
        identities = [entrant.identity for entrant in entrants]
        if _ANCHOR in identities:
            self.anchor = entrants[identities.index(_ANCHOR)].name
            ratings = ratings - ratings[identities.index(_ANCHOR)]
        super().__init__(entrants, ratings, deals, {self.anchor: (0.0, 0.0)} if self.anchor else {})

    def notes(self) -> tuple[str, ...]:
        """Report the wins against the ranking that are significant at 5% over all pairs."""
        names, order = [entrant.name for entrant in self.entrants], self._order
        error, beats = 0.05 / math.comb(len(order), 2), {}
        for pair in itertools.permutations(order, 2):
            margin = self._estimate(self._margins[pair], error)
            if margin.mean > margin.ci95 + 1e-6:
                beats[pair] = margin.mean
        notes = []
        for high, low in itertools.combinations(order, 2):
            if (low, high) in beats:
                note = f"Not transitive: {names[low]} beats {names[high]} by {beats[low, high]:.2f}"
                links = [link for link in order if (high, link) in beats and (link, low) in beats]
                if links:
                    link = names[links[0]]
                    notes.append(f"{note}, which beats {link}, which beats {names[low]}.")
                else:
                    notes.append(f"{note}, although it is rated lower.")
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more results go against the ranking."]
        return tuple(notes)
