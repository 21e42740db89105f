"""A tournament's pairings: playing or auditing one, and keeping it for the next tournament."""

import hashlib
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pydantic

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import OVER, all_rows, deal_numbered, step_rows
from ten_chinese_env.support.files import write_atomically
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import ENV_VERSION, Table
from training.evaluation.entrants import Entrant, weights_hash
from training.evaluation.evaluate import Measurement
from training.evaluation.exploitability import WholeGame
from training.evaluation.openings import Stratum, sample_mean
from training.evaluation.results import BLOCKS, block_sizes
from training.evaluation.statistics import RunningMean, rate_ci95

BEST_RESPONSE = "best response"
FORMAT_VERSION = 2
_PROBE_DEALS = 256

Progress = Callable[[float, int], None]
Result = TypeVar("Result", bound="KeptResult")


class KeptResult(pydantic.BaseModel):
    """A result as it is kept in a JSON file. `key` holds everything that it depends on."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    key: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Return None if the file is missing or damaged, as the result can be computed again."""
        try:
            data = json.loads(path.read_bytes())
            if data["format_version"] <= FORMAT_VERSION:
                return cls.model_validate(data)
        except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
            return None
        raise ValueError(
            f"{path} is from a newer release: its format is version {data['format_version']}, "
            f"and this release reads up to {FORMAT_VERSION}"
        )


class Audited(KeptResult):
    """One agent's exploitability. Version 1 has only that figure, which was exact and merged."""

    exploitability: float
    like_cards: str = "merged"
    suit_trial: bool = False
    # A file without these two is read as a game of one opening, which was walked.
    sample: tuple[Stratum, ...] = (Stratum((0,), (1.0,), 0.0),)
    by_opening: list[float] = pydantic.Field(default_factory=list)

    def figures(self) -> tuple[Any, ...]:
        ci95 = sample_mean(self.sample, self.by_opening).ci95
        return -self.exploitability, ci95, math.nan, math.nan, self.like_cards, self.suit_trial

    @pydantic.model_validator(mode="after")
    def _complete(self) -> Self:
        self.by_opening = self.by_opening or [self.exploitability]
        if len(self.by_opening) != sum(len(stratum.weights) for stratum in self.sample):
            raise ValueError("the figures do not fit the sample")
        return self


class Played(KeptResult):
    """One agent's results against a table of another."""

    margin: float
    margin_ci95: float | None  # None if it is withheld
    win_rate: float
    win_rate_ci95: float
    block_sums: list[float] = pydantic.Field(min_length=BLOCKS, max_length=BLOCKS)
    why_withheld: str | None = None

    def figures(self) -> tuple[Any, ...]:
        ci95 = math.nan if self.margin_ci95 is None else self.margin_ci95
        return self.margin, ci95, self.win_rate, self.win_rate_ci95

    def mirrored(self) -> "Played":
        """Return the same two-player games, as the other side sees them."""
        sums = [-each for each in self.block_sums]
        changes = {"margin": -self.margin, "win_rate": 1 - self.win_rate, "block_sums": sums}
        return self.model_copy(update=changes)

    @pydantic.model_validator(mode="after")
    def _upgrade(self) -> Self:
        """Version 1 held plain Student's intervals. Widen or withhold them, as is done now."""
        if self.format_version == 1:
            deals, blocks = self.key["deals"], RunningMean()
            sizes = block_sizes(deals)  # the blocks stand in for the deals, which were not kept
            blocks.add(self.block_sums[: len(sizes)], sizes)
            if self.margin_ci95 and not blocks.why_withheld:
                self.margin_ci95 *= blocks.widening
            else:
                self.margin_ci95 = None
                self.why_withheld = blocks.why_withheld or "all samples were equal"
            trials = deals * (self.key["num_players"] if self.key["estimator"] == "plain" else 1)
            self.win_rate_ci95 = rate_ci95(self.win_rate, self.win_rate_ci95, trials)
            self.format_version = FORMAT_VERSION
        return self


class Referee:
    """Computes a tournament's `total` results. Given a `folder`, it computes none of them twice."""

    def __init__(
        self, table: Table, folder: Path | None, total: int, progress: Progress | None
    ) -> None:
        self._table, self._folder, self._total, self._progress = table, folder, total, progress
        self.played = self.kept = 0

    def play(
        self, agent: Entrant, other: Entrant, deals: int, seed: int, estimator: str, critic: Any
    ) -> Played:
        """Evaluate one entrant against a table of another."""

        def compute(key: dict[str, Any]) -> Played:
            players = Player(agent.name, agent.agent), Player(other.name, other.agent)
            measurement = Measurement(self._table, *players, estimator=estimator, seed=seed)
            result = measurement.run(deals, progress=lambda now: self._report(now.deals / deals))
            return Played(
                key=key,
                margin=result.margin,
                margin_ci95=None if math.isnan(result.margin_ci95) else result.margin_ci95,
                win_rate=result.win_rate,
                win_rate_ci95=result.win_rate_ci95,
                block_sums=measurement.tally.block_sums.tolist(),
                why_withheld=measurement.tally.margin.why_withheld,
            )

        key = {
            "num_players": self._table.num_players,
            "deals": deals,
            "seed": seed,
            "estimator": estimator,
            "critic": None if critic is None else weights_hash(critic),
            "agent": agent.identity,
            "against": other.identity,
        }
        return self.cached(Played, key, compute)

    def audit(self, entrant: Entrant, game: WholeGame) -> Audited:
        """Compute an entrant's exploitability."""
        player = Player(entrant.name, entrant.agent).seeded(0)

        def compute(key: dict[str, Any]) -> Audited:
            found = game.audit(player, lambda done, total: self._report(done / total))
            sample, by_opening = vars(found)["_by_opening"]
            more = {"key": key, "sample": sample, "by_opening": by_opening}
            return Audited.model_validate(vars(found) | more)

        key: dict[str, Any] = {"agent": entrant.identity, "against": BEST_RESPONSE}
        if self._folder and entrant.run and not entrant.identity:
            key["agent"] = _identity_of_own_network(player, self._table)
        if game.like_cards != "merged":  # a key without this entry is that of a merged result
            key["like_cards"] = game.like_cards
        if game.openings:
            key |= {"openings": game.openings, "seed": game.seed}
        return self.cached(Audited, key, compute)

    def cached(
        self, kind: type[Result], key: dict[str, Any], compute: Callable[[Any], Result]
    ) -> Result:
        """Read a kept result, or compute it. It is kept only if both sides have an identity."""
        table, path = self._table, None
        key |= {
            "env_version": ENV_VERSION,
            "rules": table.rules.to_dict(),
            "capture": table.capture,
        }
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)  # so that a bad folder fails early
        if self._folder and key["agent"] and key["against"]:
            digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
            path = self._folder / f"{digest[:32]}.json"
            if (found := kind.read(path)) and found.key == key:
                self._report(1)
                self.kept += 1
                return found
        result = compute(key)
        if path:
            write_atomically(path, result.model_dump_json() + "\n")
        self.played += 1
        return result

    def _report(self, share_done: float) -> None:
        if self._progress:
            self._progress(self.played + self.kept + share_done, self._total)


def _identity_of_own_network(player: Player, table: Table) -> str:
    """Digest a user's weights and, since the code may have changed, its policy in fixed deals."""
    agent: Any = player.agent
    digest = hashlib.sha256(json.dumps([weights_hash(agent.module), agent.sample]).encode())
    games, mover = table.new_games(_PROBE_DEALS), Player("random", baseline("random", 0))
    deal_numbered(games, all_rows(games), stream_key(0, Stream.AUDIT), all_rows(games))
    while len(rows := np.flatnonzero(games["phase"] != OVER)):
        digest.update(player.probabilities(games, rows, method="policy").tobytes())
        step_rows(games, rows, mover.choose(games, rows))
    return digest.hexdigest()
