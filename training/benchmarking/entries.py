"""What is entered in the benchmark: training commands, and agents that are already finished."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from ten_chinese_env.agents.baselines import is_baseline
from ten_chinese_env.rules import Rules
from training.agents.loading import (
    AgentLike,
    import_attribute,
    load_agent,
    name_of_agent,
)
from training.benchmarking.commands import Command
from training.benchmarking.protocol import GAMES
from training.evaluation.display import without_folders
from training.evaluation.entrants import Entrant, load_entrants
from training.networks.checkpoints import read_metadata
from training.released import NAMED_AGENTS

Agents = Sequence[AgentLike] | Mapping[str, AgentLike | Sequence[AgentLike]]
Commands = Mapping[str, str | Sequence[str]]


class Saved(NamedTuple):
    """An agent or its file, and the decisions that were simulated to make it, if it tells them."""

    agent: Any
    decisions: int | None


@dataclasses.dataclass(frozen=True)
class Reader:
    """Finds and loads one method's agents. Without `load`, its files are checkpoints."""

    network: Any = None
    load: Callable[[Path], Any] | None = None

    def find(self, spec: AgentLike) -> list[Saved]:
        """List the agents that a folder, a file or a name stands for, the earliest first."""
        if not _is_path(spec):
            agent = load_agent(spec)
            decisions = getattr(agent, "decisions", None)
            if isinstance(spec, str) and is_baseline(spec):
                decisions = 0
            return [Saved(spec, int(decisions) if isinstance(decisions, Integral) else None)]
        path = Path(str(spec))
        found = self._own_files(path) if self.load else self._checkpoints(path)
        if not found:
            wanted = "file whose name is its decisions" if self.load else "*.safetensors"
            advice = "" if self.load else "; files of another kind need --load"
            raise FileNotFoundError(f"there is no {wanted} in {path}{advice}")
        return found

    def open(self, saved: Saved, name: str) -> Entrant:
        agent = saved.agent
        if self.load and isinstance(agent, Path):
            agent = self.load(agent)
        return load_entrants({name: agent}, 2, 0, None, self.network)[0]

    def _own_files(self, path: Path) -> list[Saved]:
        def counted(file: Path) -> Saved:
            number = re.fullmatch(r"([0-9]+)(\..*)?", file.name)
            return Saved(file, number and int(number[1]))

        if not path.is_dir():
            return [counted(path)]
        found = [each for each in map(counted, path.iterdir()) if each.decisions is not None]
        return sorted(found, key=lambda each: each.decisions or 0)

    def _checkpoints(self, path: Path) -> list[Saved]:
        files = [path]
        if path.is_dir():  # A run's `best` was picked by games that no budget counts.
            files = sorted(set(path.rglob("*.safetensors")) - {path / "best.safetensors"})
        made = {file: read_metadata(file).made for file in files}
        runs = {(each.group, str(each.config.get("seed"))) for each in made.values()}
        if len(runs) > 1 or len(list(path.glob("*/resume.state"))) > 1:
            raise ValueError(f"{path} holds several runs; enter each run's own folder")
        files.sort(key=lambda file: (made[file].decisions or 0, made[file].deals))
        # A run from other weights has not counted what those weights cost.
        return [
            Saved(file, None if made[file].config.get("init") else made[file].decisions)
            for file in files
        ]


@dataclasses.dataclass(frozen=True)
class Entry:
    """One run of a method in one game: a command to run, or else its finished agents."""

    method: str
    game: str
    number: int  # A command is given this as its seed. Finished runs are numbered from 1.
    source: str  # what was entered, for the results
    reader: Reader
    command: Command | None = None
    saved: Sequence[Saved] = ()

    def __str__(self) -> str:
        return f"{self.method}, {self.game}, run {self.number}"


def list_entries(
    agents: Agents,
    commands: Commands,
    games: Sequence[str],
    seeds: Sequence[int],
    network: Any,
    load: Any,
) -> list[Entry]:
    """Check all that was entered before any work is done, and list the runs game by game."""
    if not isinstance(commands, Mapping):
        raise ValueError(f"train must be a dict of commands by name, not {commands!r:.40}")

    def reader_of(method: str | None) -> Reader:
        own = [each.get(method) if isinstance(each, Mapping) else each for each in (network, load)]
        return Reader(*(import_attribute(each) if isinstance(each, str) else each for each in own))

    entries = []
    for method, words in commands.items():
        command, reader = Command(words), reader_of(method)
        entries += [
            Entry(method, game, seed, str(command), reader, command)
            for game in games
            for seed in seeds
        ]
    entries += _finished_entries(agents, games, reader_of)
    if both := commands.keys() & {entry.method for entry in entries if not entry.command}:
        raise ValueError(f"a command and a finished agent are both named {min(both)}")
    methods = {entry.method for entry in entries}
    for by_method in (each for each in (network, load) if isinstance(each, Mapping)):
        if unknown := by_method.keys() - methods:
            raise ValueError(f"no method is named {min(unknown)}; you entered {sorted(methods)}")
    return sorted(entries, key=lambda entry: games.index(entry.game))


def _finished_entries(
    agents: Agents, games: Sequence[str], reader_of: Callable[[str | None], Reader]
) -> list[Entry]:
    """A checkpoint enters the games that it was trained in, and any other agent enters all."""
    if isinstance(agents, str) or not isinstance(agents, Sequence | Mapping):
        raise ValueError(f"agents must be a list, or a dict by name, not {agents!r:.40}")
    named: Any = agents.items() if isinstance(agents, Mapping) else [(None, agents)]
    # For each method and game, this holds its runs by their training seeds, or else their names.
    rows: dict[tuple[str, str], dict[str, Entry]] = collections.defaultdict(dict)
    for name, specs in named:
        for spec in specs if isinstance(specs, list | tuple) else [specs]:
            saved = reader_of(name).find(spec)
            source = without_folders(name_of_agent(spec, spec))
            group, run, own_games = None, str(spec), games
            if _is_path(spec) and not reader_of(name).load:
                metadata = read_metadata(saved[-1].agent)
                group, seed = metadata.made.group, metadata.made.config.get("seed")
                run = run if seed is None else f"seed {seed}"
                trained = [Rules.load(each) for each in metadata.rules]
                own_games = [game for game in games if Rules.load(GAMES[game].rules) in trained]
                if not own_games:
                    raise ValueError(
                        f"{spec} was trained under the rules {trained[0]}, so it is for none of "
                        f"these games: {', '.join(games)}"
                    )
            method = str(name or group or source)
            reader_of(method).open(saved[-1], method)  # so that a bad file is refused at once
            for game in own_games:
                if run in rows[method, game]:
                    raise ValueError(
                        f"{method} has two runs in the game {game} that are the same ({run}). "
                        "Enter each seed once, and give each method its own name"
                    )
                rows[method, game][run] = Entry(
                    method, game, 0, source, reader_of(method), saved=saved
                )
    return [
        dataclasses.replace(runs[run], number=number)
        for runs in rows.values()
        for number, run in enumerate(sorted(runs), 1)
    ]


def _is_path(spec: AgentLike) -> bool:
    """Whether this is a file or a folder, and not a name that `load_agent` would take first."""
    if isinstance(spec, str) and (is_baseline(spec) or spec in NAMED_AGENTS):
        return False
    return isinstance(spec, str | os.PathLike) and os.path.exists(spec)
