"""What the command line allows, and the games that are open.

A page picks agents and rules from these lists by name. So it can never make the server load a file
or a module that was not named when it started.
"""

import dataclasses
import itertools
import secrets
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ten_chinese_env.agents.baselines import is_baseline
from ten_chinese_env.agents.player import Player
from ten_chinese_env.cards import parse_card
from ten_chinese_env.core import Games, all_rows, deal_numbered
from ten_chinese_env.records.reading import read_records
from ten_chinese_env.records.record import Record
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import SMALL_DECKS, Rules, RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, next_key, stream_key
from ten_chinese_env.table import Table
from training.advice.review import Review, review
from training.agents.loading import load_player
from training.agents.named import PRETRAINED
from training.play.setup import Setup, Terms, rules_name
from training.play.sitting import Sitting

MAX_OPEN_GAMES = 32
MAX_FILE_GAMES = 1000
USUAL_AGENTS = (PRETRAINED, "search:256", "greedy", "random")


@dataclasses.dataclass(frozen=True)
class Archive:
    """The games of a record file."""

    records: list[Record]


class Lobby:
    """Starts games and keeps them. It is not safe to use from two threads at once.

    Args:
        agents: the first game's opponents, repeated to fill the table; later games may have any
            of these and of the usual ones.
        adviser: gives hints and reviews; by default the first agent that is not a baseline.
        seed: fixes the deals, the draws for seats and the agents' choices.
        record: a file that every finished deal is added to.
    """

    def __init__(
        self,
        agents: Sequence[str] = (),
        *,
        num_players: int = 2,
        seat: int | None = None,
        rules: RulesLike = None,
        match: Terms | None = None,
        adviser: str | None = None,
        seed: int | None = None,
        record: StrPath | None = None,
        network: Any = None,
    ) -> None:
        self.agents = list(dict.fromkeys([*agents, *USUAL_AGENTS]))
        self.adviser = adviser or next(name for name in self.agents if not is_baseline(name))
        table, self.rules = Table(num_players, rules), Rules.presets()
        self.rules |= {name: Rules.preset(name) for name in SMALL_DECKS}
        self.rules[chosen := rules_name(table.rules)] = table.rules
        opponents = list(
            itertools.islice(itertools.cycle(agents or self.agents[:1]), num_players - 1)
        )
        self.setup = Setup(
            players=num_players, opponents=opponents, seat=seat, rules=chosen, match=match
        )
        self._record, self._network = record, network
        self._key, self._dealt = stream_key(seed, Stream.ENVIRONMENT), itertools.count()
        self._chance = np.random.default_rng(stream_key(seed, Stream.AGENT))
        self._loaded: dict[tuple[str, int, bool], Player] = {}
        self._open: OrderedDict[str, Sitting | Archive] = OrderedDict()
        for name in agents:  # a bad name or file is reported now, not in the middle of a game
            self._player(name, num_players)
        if record is not None:
            RecordWriter(record, table)

    def start(self, setup: Setup) -> Sitting:
        table = Table(setup.players, self.rules[checks.one_of("rules", setup.rules, self.rules)])
        last = setup.players - 1
        if len(setup.opponents) != last:
            raise ValueError(f"{setup.players} players need {last} opponents")
        for name in setup.opponents:
            checks.one_of("an opponent", name, self.agents)
        seat = self._chance.integers(last + 1) if setup.seat is None else setup.seat
        seat = checks.whole_number("seat", seat, 0, last)
        players = [None, *(self._player(name, setup.players) for name in setup.opponents)]
        seated = [players[(place - seat) % setup.players] for place in range(setup.players)]
        adviser = self._player(self.adviser, setup.players, advises=True)
        return Sitting(setup, table, seated, adviser, self._deal, self._save)

    def rehearse(self) -> Sitting:
        """Try a move of the first game, so that mistakes show and kernels load beforehand."""
        sitting = self.start(self.setup)
        sitting.move(parse_card(sitting.hint()[0][0].card))
        self._dealt = itertools.count()
        return sitting

    def review(self, record: Record, seat: int) -> Review:
        adviser = self._player(self.adviser, record.num_players, advises=True)
        from training.networks.critic import released_critic  # baselines play without torch

        return review(record, seat, adviser.agent, released_critic(record.num_players))

    def keep(self, game: Sitting | Archive) -> str:
        """Return a new id for a game. Past the limit, the one unused for longest is closed."""
        key = secrets.token_urlsafe(12)
        self._open[key] = game
        if len(self._open) > MAX_OPEN_GAMES:
            self._open.popitem(last=False)
        return key

    def keep_records(self, records: Iterable[Record]) -> str:
        if not (games := list(records)):
            raise ValueError("the record holds no game")
        return self.keep(Archive(games))

    def keep_file(self, path: StrPath) -> str:
        games = list(itertools.islice(read_records(path), MAX_FILE_GAMES + 1))
        if len(games) > MAX_FILE_GAMES:
            warnings.warn(
                f"only the first {MAX_FILE_GAMES} games of {path} are shown", stacklevel=2
            )
        return self.keep_records(games[:MAX_FILE_GAMES])

    def find(self, key: str) -> Sitting | Archive | None:
        if key in self._open:
            self._open.move_to_end(key)
        return self._open.get(key)

    def _player(self, name: str, num_players: int, advises: bool = False) -> Player:
        """The adviser is never an opponent's object, whose state has seen that opponent's hand."""
        key = name, num_players, advises
        if key not in self._loaded:
            seed = 0 if advises else next_key(self._chance)
            self._loaded[key] = load_player(
                name, num_players, seed, network=self._network_for(name)
            )
        return self._loaded[key]

    def _network_for(self, name: str) -> Any:
        return None if name in USUAL_AGENTS else self._network

    def _deal(self, games: Games) -> None:
        deal_numbered(games, all_rows(games), self._key, all_rows(games) + next(self._dealt))

    def _save(self, record: Record) -> None:
        if self._record is None:
            return
        try:
            RecordWriter(self._record, record.table).write(record.games, [record.names or ()])
        except (OSError, ValueError) as error:  # the game can go on, and the page can still save it
            warnings.warn(f"the deal was not added to the record: {error}", stacklevel=2)
