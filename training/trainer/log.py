"""A run's log: JSON Lines, the same numbers for TensorBoard, and the learning curve."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from ten_chinese_env.support.files import atomic_file, write_atomically

Entry = dict[str, Any]


class RunLog:
    """Opening a log drops the entries past `deals`, whose work a resumed run does again."""

    def __init__(self, folder: Path, deals: int) -> None:
        self._lines, self._curve = folder / "log.jsonl", folder / "curve.png"
        kept = [entry for entry in self.entries() if entry["deals"] <= deals]
        text = "".join(json.dumps(entry) + "\n" for entry in kept)
        # A reader that follows the file loses it when it is replaced, so do that only if need be.
        if not self._lines.exists() or self._lines.read_text("utf-8", "replace") != text:
            write_atomically(self._lines, text)

        # `purge_step` has TensorBoard drop the points that earlier event files hold from there on.
        self._tensorboard = SummaryWriter(folder / "tensorboard", purge_step=deals + 1)

    def close(self) -> None:
        self._tensorboard.close()

    def write(self, entry: Entry) -> None:
        entry = entry | {"wall_time": time.time()}
        try:
            with self._lines.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
            for tag, value in _numbers(entry, ""):
                self._tensorboard.add_scalar(tag, value, entry["deals"])
            self._tensorboard.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._lines)) from error

    def entries(self) -> Iterator[Entry]:
        if self._lines.exists():
            with self._lines.open("rb") as file:
                for line in file:
                    try:
                        entry = json.loads(line, parse_constant=lambda _: None)
                    except ValueError:  # the last line of a run that was killed
                        continue
                    if isinstance(entry, dict) and isinstance(entry.get("deals"), int):
                        yield entry

    def plot(self) -> None:
        """Draw each evaluation's margin against the deals played, above any exploitability."""
        from matplotlib.figure import Figure

        curves: dict[str, list[tuple[float, ...]]] = {}
        audits: dict[str, list[tuple[float, ...]]] = {}
        for entry in self.entries():
            for name, result in entry.get("evaluation", {}).items():
                for key, found in (("margin", curves), ("exploitability", audits)):
                    if key in result:
                        figures = (result[key], result.get(f"{key}_ci95"))
                        point = (math.nan if each is None else each for each in figures)
                        found.setdefault(name, []).append((entry["deals"], *point))
        figure = Figure(figsize=(7, 7 if audits else 4), layout="constrained")
        panels = figure.subplots(2 if audits else 1, sharex=True, squeeze=False)[:, 0]
        axes, lowest = panels[0], panels[-1]
        for index, (name, points) in enumerate(curves.items()):
            deals, margins, intervals = zip(*points, strict=True)
            style = {"marker": ".", "color": f"C{index}", "label": name.replace("$", r"\$")}
            axes.errorbar(deals, margins, intervals, capsize=2, **style)
            if name in audits:
                lowest.errorbar(*zip(*audits[name], strict=True), capsize=2, **style)
                lowest.set(ylabel="exploitability, like cards merged (points)")
        axes.set(ylabel="points over par (95% interval)")
        lowest.set(xlabel="deals played")
        if audits:
            lowest.set_ylim(bottom=0)
        for panel in panels:
            panel.grid(alpha=0.3)
        if curves:
            axes.legend(loc="lower right")
        with atomic_file(self._curve) as file:
            figure.savefig(file, format="png")


def without_nan(entry: Entry) -> Entry:
    """Put None, which is JSON's null, in place of each figure that is not finite."""
    cleaned: Entry = json.loads(json.dumps(entry), parse_constant=lambda _: None)
    return cleaned


def _numbers(entry: Entry, prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in entry.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{key}/")
        elif isinstance(value, int | float) and key not in ("deals", "wall_time"):
            yield prefix + key.replace("exploitability", "merged_exploitability"), value
