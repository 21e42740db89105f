"""Does all that must hold still hold after a very long time? A part that fails exits non-zero."""

import collections
import contextlib
import functools
import itertools
import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
import typer
from numpy.typing import NDArray
from scipy import stats

import training
from benchmarks.common import CHINESE_TEN, margin_of, resident_bytes, run_parts, watching_memory
from ten_chinese_env import CARD_NAMES, BatchEnv, Rules
from ten_chinese_env.core import results
from ten_chinese_env.core.bits import NO_CARD, NUM_CARDS, only, points
from ten_chinese_env.core.chance import below, pick, shuffle_deck
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import is_misdeal, legal, start, stock
from ten_chinese_env.core.house_rules import ANY_FOUR_TO_DEALER, OPTIONAL_CAPTURE, REDEAL
from ten_chinese_env.core.intrinsics import count
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import write_observation
from ten_chinese_env.core.play import captured, step
from ten_chinese_env.core.state import MAX_ACTIONS, NUM_PLAYS, NUM_TURNS, OVER, Game, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.deals import name_deal
from ten_chinese_env.rules import SMALL_DECKS
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table
from tests import reference

MAX_GROWTH = 4 << 20  # bytes
MIN_P_VALUE = 0.001
BROKEN = (
    "",
    "a live game has a legal action, and ends within 72",
    "every card is in exactly one place",
    "an observation describes a possible game",
    "a deal has all its turns, and strands cards only under a rule that can",
    "scores add up to the points captured",
    "dense rewards add up to zero",
    "no layout is played that calls for a redeal",
)
SMALL_DECK_SIZE = 12  # of `small`, whose shuffle is tested beside the full deck's
KILLED_RUN = ["--deals=12000", "--save-every=0", "--opponents=past", "--self-play=0.5"]
KILLED_RUN += ["--num-envs=128", "--rollout-steps=8"]

Count = Annotated[int, typer.Option(min=1)]


@functools.cache
def all_tables() -> list[Table]:
    """Every possible combination of deck, card values, house rules, players and capture mode.

    They are in a fixed random order, so that a short run meets all kinds too.
    """
    wild = np.random.default_rng(0).integers(-60, 101, NUM_CARDS).tolist()
    card_values = sorted({rules.card_values for rules in Rules.presets().values()})
    flags = ("optional_capture", "peek_bottom", "any_four_to_dealer", "redeal")
    payments = itertools.product(("red_fives_bonus", "red_fives_capture"), (10, 20))
    choices = [
        [{"preset": name} for name in ("standard", *SMALL_DECKS)],
        [{"card_values": values} for values in (*card_values, wild)],
        [{}, *({name: points} for name, points in payments)],
        *([{}, {name: True}] for name in flags),
    ]
    tables = []
    for settings in itertools.product(*choices):
        with contextlib.suppress(ValueError):  # a small deck's cards may be worth nothing in all
            rules = Rules.load(collections.ChainMap(*settings))
            for players, capture in itertools.product((2, 3, 4), ("choose", "best")):
                with contextlib.suppress(ValueError):  # not every deck suits every table
                    tables.append(Table(players, rules, capture=capture))
    random.Random(0).shuffle(tables)
    return tables


def invariants(deals: Count = 100_000_000, seed: int = 0) -> None:
    """Play random deals at every kind of table, and check the rules, memory and the shuffle."""
    tables, key = all_tables(), stream_key(seed, Stream.ENVIRONMENT)
    games = np.concatenate([table.new_games(1) for table in tables])
    counts = np.zeros((4, NUM_CARDS, NUM_CARDS), np.int64)
    buffers = games[:1].copy(), np.zeros(OBSERVATION_SIZE, np.int16), np.zeros(4), counts
    memory, chunk = [], math.ceil(deals / 100)
    for first in range(0, deals, chunk):
        number, broken = _soak(games, key, first, min(first + chunk, deals), *buffers)
        require(not broken, f"deal {number} of {tables[number % len(tables)]}: {BROKEN[broken]}")
        memory.append(resident_bytes())
        _progress(first + chunk, deals)
    print(f"{deals:,} deals at {min(len(tables), deals):,} kinds of table broke no invariant")
    growth = max(memory) - memory[0]
    require(growth <= MAX_GROWTH, f"memory grew by {growth:,} bytes")
    print(f"memory grew by {growth:,} bytes after the first hundredth")
    for name, p_value in uniformity(counts).items():
        require(p_value > MIN_P_VALUE, f"{name} is not uniform: p = {p_value:.2g}")
        print(f"chi-square of {name}: p = {p_value:.2f}")


def uniformity(counts: NDArray[np.int64]) -> dict[str, float]:
    """The p-values of what `_soak` has counted."""
    places, pairs, successive, small_places = counts
    return {
        "card by place in the deck": _uniformity_of_places(places),
        "a deck's first two cards": stats.chisquare(pairs[~np.eye(NUM_CARDS, dtype=bool)]).pvalue,
        "the first cards of successive deals": stats.chisquare(successive.ravel()).pvalue,
        "card by place in a small deck": _uniformity_of_places(small_places),
    }


def _uniformity_of_places(places: NDArray[np.int64]) -> float:
    places = places[places.any(axis=1)][:, places.any(axis=0)]
    size = len(places)
    # A shuffle fixes each row and column sum, which stretches Pearson's statistic by n / (n - 1).
    pearson = stats.chisquare(places.ravel()).statistic * (size - 1) / size
    return float(stats.chi2.sf(pearson, (size - 1) ** 2))


def agreement(deals: Count = 1_000_000, seed: int = 0) -> None:
    """Play random deals in the core and in the tests' second implementation, and compare them."""
    tables, key = all_tables()[:deals], stream_key(seed, Stream.ENVIRONMENT, 1)
    games = np.concatenate([table.new_games(1) for table in tables])
    options = [reference_options(table) for table in tables]
    bit = {card: 1 << index for card, index in reference.INDEX.items()}.__getitem__
    masks, took = np.zeros(MAX_ACTIONS, np.int64), np.zeros(NUM_PLAYS, np.int64)
    payoffs = np.zeros((len(results.REWARDS), 4))
    for number in range(deals):
        row = number % len(tables)
        length = _trace(games, row, key, number, masks, took, payoffs)
        players, where = tables[row].num_players, f"deal {number} disagrees in"
        other = reference.Game(name_deal(games["deck"][row], players), **options[row])
        actions = games["actions"][row, :length].tolist()
        for action, mask in zip(actions, masks[:length].tolist(), strict=True):
            if sum(map(bit, other.legal())) != mask:
                require(False, f"{where} a mask")
            other.act(CARD_NAMES[action])
        captures = [sum(map(bit, play.took)) for play in other.plays]
        require(captures == took[2 * games["first_turn"][row] :].tolist(), f"{where} a capture")
        require(other.scores() == games["scores"][row, :players].tolist(), f"{where} the scores")
        for reward, paid in zip(results.REWARDS, payoffs[:, :players].tolist(), strict=True):
            require(math.dist(other.payoffs(reward), paid) < 1e-9, f"{where} the {reward} reward")
        if number % 10_000 == 0:
            _progress(number, deals)
    print(f"{deals:,} deals agree with the second implementation")


def reference_options(table: Table) -> dict[str, Any]:
    options = table.rules.to_dict()
    for name in ("ranks", "layout_size"):  # it reads these from the deal
        options.pop(name, None)
    values = reference.standard_values(table.num_players) | options.pop("card_values", {})
    return options | {"values": values, "capture": table.capture}


def neighbours(seeds: Count = 1000, envs: Count = 256, deals: Count = 4) -> None:
    """Check that no two of many neighbouring seeds, or of their envs, share a deal."""
    decks = []
    for seed in range(seeds):
        batch = BatchEnv(envs, seed=seed)
        for _ in range(deals):
            batch.reset()
            decks.append(batch.save()["decks"])
    rows = np.concatenate(decks).view(f"V{NUM_CARDS}")
    require(len(np.unique(rows)) == len(rows), "two seeds or envs share a deal")
    print(f"the first {deals} deals of {envs} envs under {seeds:,} neighbouring seeds all differ")


def require(holds: bool, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")


def _progress(done: int, total: int) -> None:
    print(f"{min(done / total, 1):4.0%}", end="\r", file=sys.stderr, flush=True)


@kernel
def _soak(
    games: Games,
    key: int,
    first: int,
    end: int,
    scratch: Games,
    row: NDArray[np.int16],
    owed: NDArray[np.float64],
    counts: NDArray[np.int64],
) -> tuple[int, int]:
    """Play deals `first` to `end`; return a deal's number and what it broke, as in BROKEN."""
    previous = NO_CARD
    for number in range(first, end):
        game = games[number % len(games)]
        shuffle_deck(game, key, number)
        size = 0 if game.rules[REDEAL] else count(game.cards)  # a redeal is not uniform
        if size == SMALL_DECK_SIZE:
            for place in range(NUM_CARDS):
                if game.deck[place] != NO_CARD:
                    counts[3, place, game.deck[place]] += 1
        elif size == NUM_CARDS:
            for place in range(NUM_CARDS):
                counts[0, place, game.deck[place]] += 1
            counts[1, game.deck[0], game.deck[1]] += 1
            if previous == NO_CARD:  # pairs of deals that do not overlap are independent
                previous = game.deck[0]
            else:
                counts[2, previous, game.deck[0]] += 1
                previous = NO_CARD
        broken = _play_checked(game, scratch[0], row, owed)
        if broken:
            return number, broken
    return 0, 0


@inlined
def _play_checked(game: Game, scratch: Game, row: NDArray[Any], owed: NDArray[Any]) -> int:
    if is_misdeal(game):
        return 7
    start(game)
    observed, paid = game.first_turn + below(game, NUM_TURNS - game.first_turn), 0.0
    while game.phase != OVER:
        if not legal(game) or game.num_actions == MAX_ACTIONS:
            return 1
        if game.turn == observed:
            write_observation(game, below(game, game.players), row)
            if not rebuild(row, scratch) or scratch.layout != game.layout:
                return 3
        step(game, pick(game, legal(game)))
        if not _each_card_once(game):
            return 2
        results.pay(game, results.DENSE_MARGIN, owed)
        for seat in range(game.players):
            paid += owed[seat]
    may_strand = game.rules[OPTIONAL_CAPTURE] or game.rules[ANY_FOUR_TO_DEALER]
    if game.turn != NUM_TURNS or (game.layout and not may_strand):
        return 4
    if game.scores.sum() != game.total - points(game.layout, game.values):
        return 5
    return 6 if abs(paid) > 1e-9 else 0


@inlined
def _each_card_once(game: Game) -> bool:
    pending, waiting = 0 if game.pending == NO_CARD else only(game.pending), stock(game)
    placed = game.layout | pending | waiting
    placings = count(game.layout) + count(pending) + count(waiting)
    for seat in range(game.players):
        placed |= game.hands[seat] | game.piles[seat]
        placings += count(game.hands[seat]) + count(game.piles[seat])
    return bool(placed == game.cards and placings == count(game.cards))


@kernel
def _trace(
    games: Games,
    row: int,
    key: int,
    number: int,
    masks: NDArray[np.int64],
    took: NDArray[np.int64],
    payoffs: NDArray[np.float64],
) -> int:
    """Play one deal at random, write down what the core made of it, and return its length."""
    game = games[row]
    shuffle_deck(game, key, number)
    start(game)
    while game.phase != OVER:
        masks[game.num_actions] = legal(game)
        step(game, pick(game, legal(game)))
    for play in range(NUM_PLAYS):
        took[play] = captured(game, play)
    for reward in range(len(payoffs)):
        for seat in range(game.players):
            payoffs[reward, seat] = results.payoff(game, reward, seat)
    return int(game.num_actions)


def long_run(minutes: float = 30, deals: int = 10_000) -> None:
    """A default run's memory over time, and the share of its time that each phase takes."""
    memory, phases = collections.defaultdict(int), collections.Counter()

    def watch(entry: dict[str, Any]) -> None:
        sixth = min(int(6 * entry["progress"]), 5)
        memory[sixth] = max(memory[sixth], resident_bytes())
        phases.update(entry["time"])

    with tempfile.TemporaryDirectory() as run:
        with watching_memory() as peak:
            training.train(training.TrainConfig(seconds=60 * minutes, out=run), progress=watch)
        result = training.evaluate(run, deals=deals, seed=1)
    print("MB in each sixth of the run:", *(f"{size / 1e6:.0f}" for size in memory.values()))
    print(f"peak: {peak():.0f} MB")
    shares = (f"{name} {spent / (60 * minutes):.1%}" for name, spent in phases.items())
    print(f"time: {', '.join(shares)}\nagainst greedy: {margin_of(result)}")


def kills(times: Count = 20) -> None:
    """Kill a run at random moments, resume it each time, and compare its last weights."""
    train, generator, during_saves = [*CHINESE_TEN, "train"], random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        whole, run = Path(folder, "whole"), Path(folder, "killed")
        subprocess.run([*train, *KILLED_RUN, f"--out={whole}"], check=True, capture_output=True)
        arguments = [*KILLED_RUN, f"--out={run}"]
        for number in range(times):
            before = _saved_at(run)
            with subprocess.Popen([*train, *arguments], stderr=subprocess.DEVNULL) as process:
                while _saved_at(run) == before and process.poll() is None:
                    time.sleep(0.005)
                time.sleep(generator.uniform(0, 0.4))
                # A save is too short to be hit by chance, so every other kill waits for one.
                while number % 2 and not _is_saving(run) and process.poll() is None:
                    pass
                require(process.poll() is None, "the run ended before it could be killed")
                process.kill()
            during_saves += _is_saving(run)
            arguments = [f"--resume={run}"]
        subprocess.run([*train, *arguments], check=True, capture_output=True)
        require(_weights(whole) == _weights(run), "the killed run ends with other weights")
    print(f"after {times} kills, {during_saves} of them inside a save, the weights are identical")


def _saved_at(run: Path) -> int | None:
    state = run / "resume.state"
    return state.stat().st_mtime_ns if state.exists() else None


def _is_saving(run: Path) -> bool:
    return any(run.glob(".resume.state.*.part"))


def _weights(run: Path) -> dict[str, bytes]:
    tensors = safetensors.numpy.load_file(run / "final.safetensors")
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


if __name__ == "__main__":
    run_parts(__doc__, invariants, agreement, neighbours, long_run, kills)
