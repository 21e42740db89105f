"""What is entered in the benchmark: training commands, and agents that are already finished."""

import collections
import dataclasses
import itertools
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from ten_chinese_env.agents.baselines import is_baseline
from ten_chinese_env.rules import Rules
from training.agents.loading import AgentLike, import_attribute, load_agent
from training.benchmarking.commands import Command
from training.benchmarking.protocol import GAMES
from training.evaluation.display import without_folders
from training.evaluation.entrants import Entrant, load_entrants
from training.networks.checkpoints import Made, read_metadata
from training.released import NAMED_AGENTS
from training.trainer.config import OWN_PAST

Agents = Sequence[AgentLike] | Mapping[str, AgentLike | Sequence[AgentLike]]
Commands = Mapping[str, str | Sequence[str]]

_BEST = "best.safetensors"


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
        found.sort(key=lambda each: (each.decisions, each.agent))
        for first, second in itertools.pairwise(found):
            if first.decisions == second.decisions:
                raise ValueError(
                    f"{first.agent} and {second.agent.name} are named by the same decisions; "
                    "put the files of one agent in a folder of that name"
                )
        return found

    def _checkpoints(self, path: Path) -> list[Saved]:
        files = [path]
        if path.is_dir():
            files = sorted(set(path.rglob("*.safetensors")) - {path / _BEST})
        made = {file: read_metadata(file).made for file in files}
        runs = {(each.group, str(each.config.get("seed"))) for each in made.values()}
        if len(runs) > 1 or len(list(path.glob("*/resume.state"))) > 1:
            raise ValueError(f"{path} holds several runs; enter each run's own folder")
        uncounted = [file for file in files if made[file].decisions is None]
        if 0 < len(uncounted) < len(files):
            raise ValueError(f"{uncounted[0]} was saved without decisions=, unlike those beside it")
        files.sort(key=lambda file: (made[file].decisions or 0, made[file].deals))
        return [Saved(file, _whole_cost(file, made[file])) for file in files]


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


class _Finished(NamedTuple):
    """A finished run, before it is known which others are of the same method."""

    method: Any  # its name, or else a key that is equal for the runs of one unnamed method
    seed: int | None
    source: str
    games: Sequence[str]
    reader: Reader
    saved: list[Saved]


def _finished_entries(
    agents: Agents, games: Sequence[str], reader_of: Callable[[str | None], Reader]
) -> list[Entry]:
    """Pool the finished runs into methods, and number each method's runs by their seeds."""
    if isinstance(agents, str) or not isinstance(agents, Sequence | Mapping):
        raise ValueError(f"agents must be a list, or a dict by name, not {agents!r:.40}")
    named: Any = agents.items() if isinstance(agents, Mapping) else [(None, agents)]
    methods = collections.defaultdict(list)
    for name, specs in named:
        for spec in specs if isinstance(specs, list | tuple) else [specs]:
            run = _read_finished(spec, name, games, reader_of)
            methods[run.method].append(run)

    entries: list[Entry] = []
    for key, runs in methods.items():
        runs.sort(key=lambda run: (run.seed or 0, run.source))
        others = f" and {len(runs) - 1} more" * (len(runs) > 1)
        method = key if isinstance(key, str) else runs[0].source + others
        if any(entry.method == method for entry in entries):
            raise ValueError(f"two methods are called {method}; enter them as NAME=AGENT")
        for game in games:
            own = [run for run in runs if game in run.games]
            for first, second in itertools.pairwise(own):
                if first.saved == second.saved or first.seed == second.seed is not None:
                    raise ValueError(
                        f"{first.source} and {second.source} are the same seed of the method "
                        f"{method}. Enter each seed once, and give each method its own name"
                    )
            entries += [
                Entry(method, game, number, run.source, run.reader, saved=run.saved)
                for number, run in enumerate(own, 1)
            ]
    return entries


def _read_finished(
    spec: AgentLike,
    name: str | None,
    games: Sequence[str],
    reader_of: Callable[[str | None], Reader],
) -> _Finished:
    """A checkpoint enters the games that it was trained in, and any other agent enters all."""
    saved = reader_of(name).find(spec)
    is_checkpoint = _is_path(spec) and not reader_of(name).load
    if is_checkpoint:
        metadata = read_metadata(saved[-1].agent)
        name, trained = name or metadata.made.group, list(map(Rules.load, metadata.rules))
        if not (own_games := [game for game in games if Rules.load(GAMES[game].rules) in trained]):
            raise ValueError(
                f"{spec} was trained under the rules {trained[0]}, so it is for none of these "
                f"games: {', '.join(games)}"
            )
    is_named = isinstance(spec, str | os.PathLike)
    source = without_folders(str(spec)) if is_named else type(spec).__name__
    reader = reader_of(name)
    entrant = reader.open(saved[-1], source)  # This also refuses a bad file before any work.
    # As in a tournament, our trainer's finished runs are one method if only their seeds differ.
    unnamed = (json.dumps(entrant.method, sort_keys=True) if entrant.finished else str(spec),)
    return _Finished(
        method=name or unnamed,
        seed=entrant.training_seed,
        source=source,
        games=own_games if is_checkpoint else games,
        reader=reader,
        saved=saved,
    )


def _whole_cost(file: Path, made: Made) -> int | None:
    """A checkpoint's decisions, or None if it also had help that they do not count."""
    rivals = set(made.config.get("opponents") or ()) - {*OWN_PAST, "random", "greedy"}
    had_help = made.config.get("init") or made.config.get("opponent") or rivals
    # Our trainer picks its best checkpoint by games that it does not count.
    return None if had_help or (file.name == _BEST and "players" in made.config) else made.decisions


def _is_path(spec: AgentLike) -> bool:
    """Whether this is a file or a folder, and not a name that `load_agent` would take first."""
    if isinstance(spec, str) and (is_baseline(spec) or spec in NAMED_AGENTS):
        return False
    return isinstance(spec, str | os.PathLike) and os.path.exists(spec)
