"""Play random deals under every player count and house rule, and check all that must hold.

    python benchmarks/soak.py [--deals 100000000] [--compared 1000000]

It exits non-zero if an invariant breaks, memory grows, the second implementation disagrees, the
shuffle is not uniform, or two seeds or envs share a deal.
"""

import argparse
import itertools
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import cpu_name, resident_bytes
from numpy.typing import NDArray
from scipy import stats

from ten_chinese_env import CARD_NAMES, BatchEnv, Rules
from ten_chinese_env.core import results
from ten_chinese_env.core.bits import ALL_CARDS, NO_CARD, NUM_CARDS, only, points
from ten_chinese_env.core.chance import below, pick, shuffle_deck
from ten_chinese_env.core.fields import OBSERVATION_SIZE
from ten_chinese_env.core.game import legal, start, stock
from ten_chinese_env.core.house_rules import ANY_FOUR_TO_DEALER, OPTIONAL_CAPTURE
from ten_chinese_env.core.intrinsics import count
from ten_chinese_env.core.jit import inlined, kernel
from ten_chinese_env.core.observe import write_observation
from ten_chinese_env.core.play import captured, step
from ten_chinese_env.core.state import MAX_ACTIONS, NUM_PLAYS, NUM_TURNS, OVER, Game, Games
from ten_chinese_env.core.worlds import rebuild
from ten_chinese_env.deals import name_deal
from ten_chinese_env.support.seeds import Stream, stream_key
from ten_chinese_env.table import Table

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests import reference

MAX_GROWTH = 4 << 20  # bytes
MIN_P_VALUE = 0.001
BROKEN = (
    "",
    "a live game has a legal action, and ends within 72",
    "every card is in exactly one place",
    "an observation describes a possible game",
    "a deal has 24 turns and strands cards only under a rule that can",
    "scores add up to the points captured",
    "dense rewards add up to zero",
)


def all_tables() -> list[Table]:
    """Every combination of player count, card values, capture mode and these house rules."""
    wild = np.random.default_rng(0).integers(-60, 101, NUM_CARDS).tolist()
    card_values = sorted({rules.card_values for rules in Rules.presets().values()})
    modes = (("choose", False), ("best", False), ("choose", True))
    return [
        Table(
            players,
            Rules(
                card_values=values,
                optional_capture=optional,
                peek_bottom=peek,
                red_fives_bonus=bonus,
                any_four_to_dealer=any_four,
            ),
            capture=capture,
        )
        for players, values, (capture, optional), peek, bonus, any_four in itertools.product(
            (2, 3, 4), (*card_values, wild), modes, (False, True), (0, 10, 20), (False, True)
        )
    ]


def check_invariants(deals: int, seed: int) -> Iterator[str]:
    tables, key = all_tables(), stream_key(seed, Stream.ENVIRONMENT)
    games = np.concatenate([table.new_games(1) for table in tables])
    counts = np.zeros((3, NUM_CARDS, NUM_CARDS), np.int64)
    buffers = games[:1].copy(), np.zeros(OBSERVATION_SIZE, np.int16), np.zeros(4), counts
    memory, chunk = [], math.ceil(deals / 100)
    for first in range(0, deals, chunk):
        number, broken = _soak(games, key, first, min(first + chunk, deals), *buffers)
        require(not broken, f"deal {number} of {tables[number % len(tables)]}: {BROKEN[broken]}")
        memory.append(resident_bytes())
        _progress(first + chunk, deals)
    yield f"{deals:,} deals at {len(tables)} kinds of table broke no invariant"
    growth = max(memory) - memory[0]
    require(growth <= MAX_GROWTH, f"memory grew by {growth:,} bytes")
    yield f"memory grew by {growth:,} bytes after the first hundredth"
    for name, p_value in uniformity(counts).items():
        require(p_value > MIN_P_VALUE, f"{name} is not uniform: p = {p_value:.2g}")
        yield f"chi-square of {name}: p = {p_value:.2f}"


def uniformity(counts: NDArray[np.int64]) -> dict[str, float]:
    places, pairs, neighbours = counts
    # A shuffle fixes each row and column sum, which stretches Pearson's statistic by 52 / 51.
    pearson = stats.chisquare(places.ravel()).statistic * (NUM_CARDS - 1) / NUM_CARDS
    return {
        "card by place in the deck": stats.chi2.sf(pearson, (NUM_CARDS - 1) ** 2),
        "a deck's first two cards": stats.chisquare(pairs[~np.eye(NUM_CARDS, dtype=bool)]).pvalue,
        "the first cards of successive deals": stats.chisquare(neighbours.ravel()).pvalue,
    }


def check_against_reference(deals: int, seed: int) -> Iterator[str]:
    tables, key = all_tables(), stream_key(seed, Stream.ENVIRONMENT, 1)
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
        require(captures == took.tolist(), f"{where} a capture")
        require(other.scores() == games["scores"][row, :players].tolist(), f"{where} the scores")
        for reward, paid in zip(results.REWARDS, payoffs[:, :players].tolist(), strict=True):
            require(math.dist(other.payoffs(reward), paid) < 1e-9, f"{where} the {reward} reward")
        if number % 10_000 == 0:
            _progress(number, deals)
    yield f"{deals:,} deals agree with the second implementation"


def reference_options(table: Table) -> dict[str, Any]:
    options = table.rules.to_dict()
    values = reference.standard_values(table.num_players) | options.pop("card_values", {})
    return options | {"values": values, "capture": table.capture}


def check_neighbours(seeds: int, envs: int = 256, deals: int = 4) -> Iterator[str]:
    decks = []
    for seed in range(seeds):
        batch = BatchEnv(envs, seed=seed)
        for _ in range(deals):
            batch.reset()
            decks.append(batch.save()["decks"])
    rows = np.concatenate(decks).view(f"V{NUM_CARDS}")
    require(len(np.unique(rows)) == len(rows), "two seeds or envs share a deal")
    yield f"the first {deals} deals of {envs} envs under {seeds:,} neighbouring seeds all differ"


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
        for place in range(NUM_CARDS):
            counts[0, place, game.deck[place]] += 1
        counts[1, game.deck[0], game.deck[1]] += 1
        if number % 2 and previous != NO_CARD:  # pairs that do not overlap are independent
            counts[2, previous, game.deck[0]] += 1
        previous = game.deck[0]
        broken = _play_checked(game, scratch[0], row, owed)
        if broken:
            return number, broken
    return 0, 0


@inlined
def _play_checked(game: Game, scratch: Game, row: NDArray[Any], owed: NDArray[Any]) -> int:
    start(game)
    observed, paid = below(game, NUM_TURNS), 0.0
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
    return bool(placed == ALL_CARDS and placings == NUM_CARDS)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--deals", type=int, default=100_000_000)
    parser.add_argument("--compared", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.deals, arguments.compared) < 1 or arguments.seed < 0:
        parser.error("--deals and --compared must be at least 1, and --seed at least 0")
    for line in itertools.chain(
        check_neighbours(1000),
        check_invariants(arguments.deals, arguments.seed),
        check_against_reference(arguments.compared, arguments.seed),
    ):
        print(line, flush=True)
    print(f"{time.process_time():.0f} s of CPU on {cpu_name()}")


if __name__ == "__main__":
    main()
