"""A tournament's pairings: playing one, and keeping it for the next tournament."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from ten_chinese_env.agents.player import Player
from ten_chinese_env.support.files import write_atomically
from ten_chinese_env.support.seeds import Stream
from ten_chinese_env.table import ENV_VERSION, Table
from training.evaluation.entrants import Entrant, weights_hash
from training.evaluation.estimators import choose_estimator
from training.evaluation.measurement import Measurement, player_seed
from training.evaluation.results import BLOCKS, block_sizes
from training.evaluation.statistics import Estimate, RunningMean, rate_ci95

FORMAT_VERSION = 2  # version 1 held Student's intervals, and never withheld one

Kept = TypeVar("Kept", bound=pydantic.BaseModel)


class Played(pydantic.BaseModel):
    """One agent's results against a table of another. As JSON it is the file that is kept."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    key: dict[str, Any]
    margin: float
    margin_ci95: float | None  # None if it is withheld
    win_rate: float
    win_rate_ci95: float
    block_sums: list[float] = pydantic.Field(min_length=BLOCKS, max_length=BLOCKS)
    why_withheld: str | None = None

    def estimate(self) -> Estimate:
        return Estimate(self.margin, math.nan if self.margin_ci95 is None else self.margin_ci95)

    def mirrored(self) -> "Played":
        """The same two-player games, from the other side."""
        sums = [-each for each in self.block_sums]
        changes = {"margin": -self.margin, "win_rate": 1 - self.win_rate, "block_sums": sums}
        return self.model_copy(update=changes)


@dataclasses.dataclass
class Referee:
    """Plays pairings on the same deals. With a `folder`, it plays none of them twice."""

    table: Table
    deals: int
    seed: int
    estimator: str | None
    folder: Path | None
    played: int = 0
    kept: int = 0

    def __post_init__(self) -> None:
        self.estimator, self._critic = choose_estimator(self.estimator, self.table)
        self._settings = {
            "env_version": ENV_VERSION,
            "num_players": self.table.num_players,
            "rules": self.table.rules.to_dict(),
            "capture": self.table.capture,
            "deals": self.deals,
            "seed": self.seed,
            "estimator": self.estimator,
            "critic": None if self._critic is None else weights_hash(self._critic),
        }
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def result(self, agent: Entrant, other: Entrant, advance: Callable[[float], None]) -> Played:
        """`advance` is told what share of the pairing is done."""
        key, path = self._settings | {"agent": agent.identity, "against": other.identity}, None
        if self.folder and agent.identity and other.identity:
            path = kept_file(self.folder, key)
            if (found := read_played(path)) and found.key == key:
                self.kept += 1
                advance(1)
                return found
        players = [
            Player(each.name, each.agent).seeded(player_seed(self.seed, Stream.EVALUATION, place))
            for place, each in enumerate((agent, other))
        ]
        measurement = Measurement(
            self.table, players, str(self.estimator), self._critic, seed=self.seed
        )
        result = measurement.run(self.deals, progress=lambda now: advance(now.deals / self.deals))
        played = Played(
            key=key,
            margin=result.margin,
            margin_ci95=None if math.isnan(result.margin_ci95) else result.margin_ci95,
            win_rate=result.win_rate,
            win_rate_ci95=result.win_rate_ci95,
            block_sums=measurement.tally.block_sums.tolist(),
            why_withheld=measurement.tally.margin.why_withheld,
        )
        if path:
            write_atomically(path, played.model_dump_json() + "\n")
        self.played += 1
        return played


def kept_file(folder: Path, key: dict[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    return folder / f"{digest[:32]}.json"


def read_kept(path: Path, kind: type[Kept]) -> Kept | None:
    """None where the file is missing or damaged: the result can always be computed again."""
    newest = kind.model_fields["format_version"].default
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] <= newest:
            return kind.model_validate(data)
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        return None
    raise ValueError(
        f"{path} is from a newer release: its format is version {data['format_version']}, "
        f"and this release reads up to {newest}"
    )


def read_played(path: Path) -> Played | None:
    played = read_kept(path, Played)
    if played is None or played.format_version == FORMAT_VERSION:
        return played
    try:
        return _from_version_1(played)
    except (ValueError, KeyError, TypeError):  # its key is damaged
        return None


def _from_version_1(played: Played) -> Played:
    """Widen or withhold its intervals. The blocks stand in for the deals, which were not kept."""
    deals, blocks = played.key["deals"], RunningMean()
    sizes = block_sizes(deals)
    blocks.add(played.block_sums[: len(sizes)], sizes)
    trials = deals * (played.key["num_players"] if played.key["estimator"] == "plain" else 1)
    usable = played.margin_ci95 and not blocks.why_withheld
    changes = {
        "format_version": FORMAT_VERSION,
        "margin_ci95": (played.margin_ci95 or 0) * blocks.widening if usable else None,
        "win_rate_ci95": rate_ci95(played.win_rate, played.win_rate_ci95, trials),
        "why_withheld": None if usable else blocks.why_withheld or "all samples were equal",
    }
    return played.model_copy(update=changes)
