"""The benchmark's plot: a panel for each game, with each method's learning curve."""

from typing import Any

import numpy as np

from training.benchmarking.protocol import GAMES, OPPONENT
from training.benchmarking.results import Benchmark, Method, Run

_LABELS = {"exploitability": "exploitability (merged)", "margin": f"margin against {OPPONENT}"}
# An exploitability under this would stretch the logarithmic axis, so it is left to the table.
_FLOOR = 0.005
_COLOURS = [f"C{index}" for index in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # Grey is for untrained agents.


def draw_curves(result: Benchmark) -> Any:
    """Draw the mean over each method's runs, with a band for the range of those runs."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, StrMethodFormatter

    methods = result._methods()
    games = list(dict.fromkeys(method.game for method in methods))
    figure = Figure(figsize=(2.4 + 3.4 * len(games), 4.2), layout="constrained")
    references = sorted({run.method for run in result.reference if run.decisions})
    own = list(dict.fromkeys(method.name for method in methods if not method.is_reference))
    legend = {}
    for column, game in enumerate(games, 1):
        measure = GAMES[game].measures[0]
        axes = figure.add_subplot(1, len(games), column, title=game, xlabel="simulated decisions")
        axes.set_ylabel(f"{_LABELS[measure]}, in points a deal")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        if measure == "exploitability":
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.yaxis.set_minor_formatter(NullFormatter())
        for method in (each for each in methods if each.game == game):
            if not method.is_reference:
                marker = "osD^v"[own.index(method.name) % 5]
                style = {"color": "black", "marker": marker, "linewidth": 2.5, "zorder": 3}
            elif method.name in references:
                colour = _COLOURS[references.index(method.name) % len(_COLOURS)]
                style = {"color": colour, "marker": "."}
            else:
                style = {"color": "grey"}
            if line := _draw(axes, method, measure, style):
                legend[method.name + " (yours)" * (not method.is_reference)] = line
        axes.set_xlim(left=0)
    if legend:
        box = figure.legend(list(legend.values()), list(legend), loc="outside right upper")
        for text in box.get_texts():
            text.set_parse_math(False)
    return figure


def _draw(axes: Any, method: Method, measure: str, style: dict[str, Any]) -> Any:
    """Draw a curve, or a level for an agent that was not trained on a known budget."""
    finals = [run.figures[measure].mean for run in method.runs]
    if measure == "exploitability" and max(finals) < _FLOOR:
        return None
    if not all(run.decisions for run in method.runs):
        return axes.axhline(np.mean(finals), linestyle="--", **style)
    curves = [_curve(run, measure) for run in method.runs]
    # Runs end at slightly different counts, so each is read off at the first one's points.
    spent = curves[0][0]
    values = np.array([np.interp(spent, *curve) for curve in curves])
    axes.fill_between(spent, values.min(0), values.max(0), color=style["color"], alpha=0.15, lw=0)
    return axes.plot(spent, values.mean(0), **style)[0]


def _curve(run: Run, measure: str) -> Any:
    points = [(point.decisions, point.figure.mean) for point in run.curve]
    return np.array([*points, (run.decisions, run.figures[measure].mean)]).T
