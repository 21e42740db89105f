"""A tournament's figures: strength against the deals of training, and against its seconds."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ten_chinese_env.support.files import atomic_file
from training.evaluation.ratings import Group, Rating
from training.evaluation.statistics import half_width

Curve = NDArray[np.float64]  # [3, points]: the amount of training, the rating, its interval

_LOG_SCALE_RATIO = 50  # the x axis is logarithmic if its largest value is this many times its least
_MAX_LABEL = 40


def plot_strength(
    ratings: Sequence[Rating], groups: Sequence[Group], folder: Path, label: str, sign: int = 1
) -> None:
    """Write both figures as PNG and PDF. They show `sign` times the rating, which `label` names."""
    for name, amount in (("strength", "deals"), ("strength_by_time", "seconds")):
        save_figure(draw(ratings, groups, amount, label, sign), folder / name)


def save_figure(figure: Any, stem: Path) -> None:
    """Write a figure as PNG and as PDF."""
    for kind in ("png", "pdf"):
        with atomic_file(stem.with_suffix(f".{kind}")) as file:
            figure.savefig(file, format=kind, dpi=150)


def draw(
    ratings: Sequence[Rating], groups: Sequence[Group], amount: str, label: str, sign: int
) -> Any:
    """Draw a band for each group, a line for each other run, and a level for each other agent."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel=f"{amount} of training")
    axes.set_ylabel(label, parse_math=False)
    # An agent or a run may have a group's name, so the keys hold the kind too.
    group_of = {member: ("group", group.name) for group in groups for member in group.members}
    line_of = {each.run: group_of[each.name] for each in ratings if each.name in group_of}
    lines: dict[tuple[str, str], dict[str | None, list[Rating]]] = {
        key: {} for key in group_of.values()
    }
    for rating in ratings:
        runs = lines.setdefault(line_of.get(rating.run, ("agent", rating.run or rating.name)), {})
        runs.setdefault(rating.run, []).append(rating)

    legend, amounts = {}, []
    for index, ((kind, name), runs) in enumerate(lines.items()):
        colour = f"C{index}"
        curves = [each for run in runs.values() if (each := _curve(run, amount, sign)).size]
        amounts += [spent for curve in curves for spent in curve[0]]
        if kind == "agent" and ("group", name) in lines:
            name += " (not the group)"
        elif kind == "group" and len(curves) < len(runs):
            name += f" ({len(curves)} of {len(runs)} seeds)"
        if len(curves) > 1:
            legend[name] = _draw_seeds(axes, curves, colour)
        elif curves:
            legend[name] = axes.errorbar(*curves[0], color=colour, marker=".", capsize=2)
        elif None in runs:
            legend[name] = axes.axhline(sign * runs[None][0].rating, color=colour, linestyle="--")
    if amounts and max(amounts) >= _LOG_SCALE_RATIO * min(amounts) > 0:
        axes.set_xscale("log")
    else:
        axes.set_xlim(left=0)
    if sign < 0:
        axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    if legend:
        shown = [
            name if len(name) <= _MAX_LABEL else f"…{name[1 - _MAX_LABEL :]}" for name in legend
        ]
        columns = math.ceil(len(legend) / 20)
        box = figure.legend(list(legend.values()), shown, loc="outside right upper", ncols=columns)
        for text in box.get_texts():
            text.set_parse_math(False)
    return figure


def mean_over_seeds(curves: Sequence[Curve]) -> Curve:
    """Average the seeds' curves where all have been measured, and give the 95% interval.

    Seeds are seldom saved at the same moments, so each is interpolated. If they have no stretch in
    common, their last points are averaged.
    """
    first, last = max(each[0, 0] for each in curves), min(each[0, -1] for each in curves)
    grid = np.unique(np.concatenate([each[0] for each in curves]))
    grid = grid[(first <= grid) & (grid <= last)]
    if len(grid):
        points = np.array([[np.interp(grid, each[0], row) for row in each] for each in curves])
    else:
        points = np.array([each[:, -1:] for each in curves])
    # All seeds were measured on the same deals, so averaging need not shrink that part.
    spent, mean, over_deals = points.mean(axis=0)
    over_seeds = half_width(1 / len(curves), len(curves) - 1) * points[:, 1].std(axis=0, ddof=1)
    return np.array([spent, mean, np.hypot(over_seeds, over_deals)])


def _curve(run: Sequence[Rating], amount: str, sign: int) -> Curve:
    points = [(vars(r)[f"training_{amount}"], sign * r.rating, r.rating_ci95) for r in run]
    return np.array(sorted(point for point in points if point[0] is not None), np.float64).T


def _draw_seeds(axes: Any, curves: Sequence[Curve], colour: str) -> Any:
    for spent, rating, _ in curves:
        axes.plot(spent, rating, color=colour, alpha=0.4, linewidth=0.6, marker=".", markersize=3)
    spent, mean, ci95 = mean_over_seeds(curves)
    if len(spent) == 1:
        return axes.errorbar(spent, mean, ci95, color=colour, marker="o", capsize=2)
    band = axes.fill_between(spent, mean - ci95, mean + ci95, color=colour, alpha=0.18, linewidth=0)
    return band, *axes.plot(spent, mean, color=colour, linewidth=2)
