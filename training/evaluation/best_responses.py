"""A tournament's exact audits: computing one, and keeping it for the next tournament."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.core import OVER, all_rows, deal_numbered, step_rows
from ten_chinese_env.support.files import write_atomically
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import ENV_VERSION, Table
from training.evaluation.entrants import Entrant, weights_hash
from training.evaluation.exploitability import WholeGame
from training.evaluation.pairings import kept_file, read_kept

BEST_RESPONSE = "best response"
FORMAT_VERSION = 2  # version 1 always merged like cards
_PROBE_DEALS = 256


class Audited(pydantic.BaseModel):
    """As JSON it is the file that is kept."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    key: dict[str, Any]
    exploitability: float
    like_cards: str = "merged"  # the tree that was walked
    suit_trial: bool = False


@dataclasses.dataclass
class Auditor:
    """Computes exact exploitability. With a `folder`, it audits no checkpoint twice."""

    table: Table
    like_cards: str | None
    folder: Path | None
    played: int = 0
    kept: int = 0

    def __post_init__(self) -> None:
        self._game = WholeGame(self.table, self.like_cards)
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)

    def result(self, entrant: Entrant, advance: Callable[[float], None]) -> Audited:
        """`advance` is told what share of the audit is done."""
        player, path = Player(entrant.name, entrant.agent).seeded(0), None
        key = {
            "env_version": ENV_VERSION,
            "rules": self.table.rules.to_dict(),
            "capture": self.table.capture,
            "agent": entrant.identity,
            "against": BEST_RESPONSE,
        }
        if self.like_cards != "merged":  # a key without this entry is that of a merged result
            key["like_cards"] = self.like_cards
        if self.folder and entrant.run and not entrant.identity:
            key["agent"] = self._identity_of_own_network(player)
        if self.folder and key["agent"]:
            path = kept_file(self.folder, key)
            if (found := read_kept(path, Audited)) and found.key == key:
                self.kept += 1
                advance(1)
                return found
        result = self._game.audit(player, lambda done, total: advance(done / total))
        audited = Audited(
            key=key,
            exploitability=result.exploitability,
            like_cards=result.like_cards,
            suit_trial=result.suit_trial,
        )
        if path:
            write_atomically(path, audited.model_dump_json() + "\n")
        self.played += 1
        return audited

    def _identity_of_own_network(self, player: Player) -> str:
        """Its code may have been edited, so its policy in some fixed positions counts too."""
        agent: Any = player.agent
        digest = hashlib.sha256(json.dumps([weights_hash(agent.module), agent.sample]).encode())
        games, mover = self.table.new_games(_PROBE_DEALS), Player("random", baseline("random", 0))
        deal_numbered(games, all_rows(games), stream_key(0, Stream.AUDIT), all_rows(games))
        while len(rows := np.flatnonzero(games["phase"] != OVER)):
            digest.update(player.probabilities(games, rows, method="policy").tobytes())
            step_rows(games, rows, mover.choose(games, rows))
        return digest.hexdigest()
