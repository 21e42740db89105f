"""Whether an agent was trained for the game that it is asked about."""

import dataclasses

from ten_chinese_env.rules import Rules
from ten_chinese_env.table import Table
from training.agents.loading import AgentLike, checkpoint_path
from training.released import NAMED_AGENTS


@dataclasses.dataclass(frozen=True)
class Training:
    """What an agent was trained with; None where that is not known, or it needs no training."""

    rules: list[Rules] | None = None
    players: list[int] | None = None

    def lacks(self, table: Table) -> tuple[str, ...]:
        """Which of the table's "rules" and "players" are new to the agent."""
        count = table.num_players
        known = [_in_effect(rules, count) for rules in self.rules or [table.rules]]
        is_new = {
            "rules": _in_effect(table.rules, count) not in known,
            "players": count not in (self.players or [count]),
        }
        return tuple(what for what in is_new if is_new[what])


def training_of(agent: AgentLike, num_players: int) -> Training:
    if path := checkpoint_path(agent, num_players):
        from training.networks.checkpoints import read_metadata  # baselines advise without torch

        metadata = read_metadata(path)
        counts = metadata.made.config.get("players")  # only the trainer writes them
        rules = [Rules.load(settings) for settings in metadata.rules]
        return Training(rules, counts if isinstance(counts, list) else None)
    if isinstance(agent, str) and agent in NAMED_AGENTS:  # it is built on a released network
        return Training([Rules()])
    return Training()


def _in_effect(rules: Rules, players: int) -> object:
    """Equal for rules that play the same at this table, once the cards are dealt."""
    return rules.values(players), dataclasses.replace(rules, card_values=(), redeal=False)
