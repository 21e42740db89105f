"""What the command line allows, and the games that are open.

A page picks agents and rules from these lists by name. So it can never make the server load a file
or a module that was not named when it started.
"""

import itertools
import secrets
import threading
import warnings
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ten_chinese_env.agents.baselines import is_baseline
from ten_chinese_env.cards import parse_card
from ten_chinese_env.core import Games, all_rows, deal_numbered
from ten_chinese_env.records.record import Record
from ten_chinese_env.records.writing import RecordWriter
from ten_chinese_env.rules import SMALL_DECKS, Rules, RulesLike
from ten_chinese_env.support import checks
from ten_chinese_env.support.files import StrPath
from ten_chinese_env.support.seeds import Stream, next_key, stream_key
from ten_chinese_env.table import Table
from training.advice.opinion import Adviser
from training.advice.review import Review, review
from training.agents.loading import load_player
from training.play.archive import Archive
from training.play.names import rules_name, short_names
from training.play.refusals import Refusal, refusing
from training.play.sitting import Opponent, Setup, Sitting, Terms
from training.play.views import Json, archive_view, sitting_view
from training.released import PRETRAINED, READER

MAX_OPEN_GAMES = 256
MAX_OPEN_RECORDS = 8  # each has a temporary copy of its file
USUAL_AGENTS = (PRETRAINED, READER, "search:256", "greedy", "random")


class OpenGame:
    """A sitting or a record file, with the lock that must be held to use it."""

    def __init__(self, game: Sitting | Archive, adviser_label: str) -> None:
        self.game, self.key, self.lock = game, secrets.token_urlsafe(12), threading.Lock()
        self.header = {"id": self.key, "adviser_label": adviser_label}
        self.refresh()

    def refresh(self) -> Json:
        """Make the game's view for the page. It is kept, to be shown while the game is busy."""
        game = self.game
        view = sitting_view(game) if isinstance(game, Sitting) else {"file": archive_view(game)}
        self.view = self.header | view
        return self.view


class Lobby:
    """Starts games and keeps them.

    Args:
        agents: the first game's opponents, repeated to fill the table; later games may have any
            of these and of the usual ones.
        adviser: gives hints and reviews; by default `reader`, unless `agents` has another that is
            neither a baseline nor `pretrained`.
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
        capture: str = "choose",
        match: Terms | None = None,
        adviser: str | None = None,
        seed: int | None = None,
        record: StrPath | None = None,
        network: Any = None,
    ) -> None:
        self.agents = list(dict.fromkeys([*agents, *USUAL_AGENTS]))
        own = (name for name in agents if not is_baseline(name) and name != PRETRAINED)
        self.adviser = adviser or next(own, READER)
        self.labels = short_names([*self.agents, self.adviser])
        table, self.rules = Table(num_players, rules, capture=capture), Rules.presets()
        self.rules |= {name: Rules.preset(name) for name in SMALL_DECKS}
        self.rules[chosen := rules_name(table.rules)] = table.rules
        opponents = list(
            itertools.islice(itertools.cycle(agents or self.agents[:1]), num_players - 1)
        )
        self.setup = Setup(
            players=num_players,
            opponents=opponents,
            seat=seat,
            rules=chosen,
            capture=capture,
            match=match,
        )
        self._record, self._network = record, network
        self._key, self._dealt = stream_key(seed, Stream.ENVIRONMENT), itertools.count()
        self._generator = np.random.default_rng(stream_key(seed, Stream.AGENT))
        self._opponents: dict[tuple[str, int], Opponent] = {}
        self._advisers: dict[int, Adviser] = {}
        self._open: OrderedDict[str, OpenGame] = OrderedDict()
        self._loading, self._keeping = threading.Lock(), threading.Lock()
        for name in agents:  # a bad name or file is reported now, not in the middle of a game
            self._opponent(name, num_players)
        if record is not None:
            RecordWriter(record, table)

    def start(self, setup: Setup) -> Sitting:
        rules = self.rules[checks.one_of("rules", setup.rules, self.rules)]
        with refusing("bad_deck", players=setup.players):
            Table(setup.players, rules)
        with refusing("bad_capture"):
            table = Table(setup.players, rules, capture=setup.capture)
        if setup.match:
            with refusing("bad_match"):
                setup.match.match()
        if len(setup.opponents) != (last := setup.players - 1):
            raise ValueError(f"{setup.players} players need {last} opponents")
        for name in setup.opponents:
            checks.one_of("an opponent", name, self.agents)
        seat = self._generator.integers(last + 1) if setup.seat is None else setup.seat
        seat = checks.whole_number("seat", seat, 0, last)
        with refusing("cannot_load", Exception):
            players = [None, *(self._opponent(name, setup.players) for name in setup.opponents)]
            adviser = self._adviser(setup.players)
        seated = [players[(place - seat) % setup.players] for place in range(setup.players)]
        return Sitting(setup, table, seated, adviser, self._deal, self._save)

    def rehearse(self) -> None:
        """Try a move of the first game, so that mistakes show and kernels load beforehand."""
        record, self._record = self._record, None  # In a small deck, one move can end the deal.
        sitting = self.start(self.setup)
        sitting.move(parse_card(sitting.hint().moves[0].card))
        sitting_view(sitting)
        self._record, self._dealt = record, itertools.count()

    def review(self, record: Record, seat: int) -> Review:
        from training.networks.critic import released_critic  # baselines play without torch

        players = record.num_players
        return review(record, seat, self._adviser(players), released_critic(players))

    def keep(self, game: Sitting | Archive) -> OpenGame:
        """Keep a game open. Past the limit for its kind, the longest unused is closed."""
        opened = OpenGame(game, self.labels[self.adviser])
        with self._keeping:
            self._open[opened.key] = opened
            same_kind = [each.key for each in self._open.values() if type(each.game) is type(game)]
            if len(same_kind) > (MAX_OPEN_GAMES if isinstance(game, Sitting) else MAX_OPEN_RECORDS):
                del self._open[same_kind[0]]
        return opened

    def keep_file(self, path: StrPath) -> str:
        with open(path, "rb") as file:
            try:
                return self.keep(Archive(file, Path(path).name)).key
            except Refusal as refusal:
                raise ValueError(f"{path}: {refusal}") from refusal

    def opened(self, key: str) -> OpenGame:
        with self._keeping:
            if key not in self._open:
                raise Refusal("closed", "that game is not open")
            self._open.move_to_end(key)
            return self._open[key]

    def peek(self, key: str) -> OpenGame | None:
        """An open game, or None. Unlike `opened`, this does not count as a use."""
        return self._open.get(key)

    def _opponent(self, name: str, num_players: int) -> Opponent:
        with self._loading:
            if (name, num_players) not in self._opponents:
                seed, network = next_key(self._generator), self._network_for(name)
                player = load_player(name, num_players, seed, network=network)
                self._opponents[name, num_players] = Opponent(player)
            return self._opponents[name, num_players]

    def _adviser(self, num_players: int) -> Adviser:
        """It is loaded apart from any opponent, whose state has seen that opponent's hand."""
        with self._loading:
            if num_players not in self._advisers:
                network = self._network_for(self.adviser)
                self._advisers[num_players] = Adviser(self.adviser, num_players, network)
            return self._advisers[num_players]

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
