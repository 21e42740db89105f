"""Random legal play, beside other engines."""

import importlib.metadata
import importlib.util
import os
import random
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import ten_chinese_env
from benchmarks.common import Work, compare, pin_to_one_core, print_header, print_row, rounded

BATCH = 1024
PGX_SCAN = 32  # steps in one compiled call
ENVPOOL_SIZES = ((64, 64), (256, 256), (1024, 1024), (256, 128))  # games, and those in a step
HOUSE = {"preset": "thai", "optional_capture": True, "peek_bottom": True, "red_fives_bonus": 10}


class Entry(NamedTuple):
    work: Work
    observation_bytes: int
    game_bytes: float | None  # None if Python cannot see it


def aec_entry(make: Callable[[], Any]) -> Entry:
    """PettingZoo's usual loop. Only decisions count, not the last step of each agent."""

    def started() -> Any:
        env = make()
        env.reset(seed=0)
        return env

    env, draw = started(), random.Random(0).random

    def work() -> int:
        decisions = 0
        env.reset()
        for _ in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            if terminated or truncated:
                env.step(None)
            else:
                legal = observation["action_mask"].nonzero()[0]
                env.step(int(legal[int(draw() * len(legal))]))
                decisions += 1
        return decisions

    size = env.last()[0]["observation"].nbytes
    return Entry(work, size, allocated(lambda: [started() for _ in range(10)]) / 10)


def batch_entry(games: int, **options: Any) -> Entry:
    def started() -> tuple[Any, Any]:
        batch = ten_chinese_env.BatchEnv(games, seed=0, **options)
        return batch, batch.reset()

    (batch, step), player = started(), ten_chinese_env.baseline("random", 0)

    def work() -> int:
        nonlocal step
        step = batch.step(player.act(step.observation, step.action_mask))
        return games

    return Entry(work, step.observation[0].nbytes, allocated(started) / games)


def pgx_entry(games: int, steps: int) -> Entry:
    """Choosing, stepping and resetting are all compiled together, `steps` of them in a call."""
    import jax
    import pgx
    from pgx.experimental import auto_reset

    env = pgx.make("leduc_holdem")
    step = jax.vmap(auto_reset(env.step, env.init))

    def one_step(carry: Any, _: None) -> tuple[Any, Any]:
        state, key = carry
        key, action_key, step_key = jax.random.split(key, 3)
        # One random number a game, where the usual categorical draw takes one an action.
        counts = state.legal_action_mask.cumsum(axis=1)
        drawn = jax.random.uniform(action_key, (games, 1)) * counts[:, -1:]
        state = step(state, (counts <= drawn).sum(axis=1), jax.random.split(step_key, games))
        return (state, key), state.observation  # returned, or XLA would never compute it

    @partial(jax.jit, donate_argnums=0)
    def run(carry: Any) -> Any:
        if steps == 1:
            return one_step(carry, None)[0], None
        return jax.lax.scan(one_step, carry, length=steps)

    state = jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.PRNGKey(0), games))
    sizes = state.observation[0].nbytes, sum(leaf.nbytes for leaf in jax.tree.leaves(state)) / games
    carry = state, jax.random.PRNGKey(1)

    def work() -> int:
        nonlocal carry
        carry, _ = jax.block_until_ready(run(carry))
        return games * steps

    return Entry(work, *sizes)


def envpool_entry(games: int, in_a_step: int) -> Entry:
    """One worker thread. The step in which it only deals again counts as a decision too."""
    import envpool

    env = envpool.make_gymnasium(
        "LeducHoldem-v1", num_envs=games, batch_size=in_a_step, num_threads=1
    )
    env.async_reset()
    # Six equally likely actions for each of the eight masks, so that choosing costs it little.
    legal = [[action for action in range(3) if mask >> action & 1] or [0] for mask in range(8)]
    choices = np.array([np.resize(each, 6) for each in legal], np.int32)
    bits, generator = np.array([1, 2, 4], np.uint8), np.random.default_rng(0)

    def work() -> int:
        info = env.recv()[-1]
        masks = info["legal_action_mask"].view(np.uint8) @ bits
        env.send(choices[masks, generator.integers(6, size=in_a_step)], info["env_id"])
        return in_a_step

    return Entry(work, env.observation_space.sample().nbytes, None)


def step_and_fill(steps: int = 2000) -> tuple[float, float]:
    """Nanoseconds a game for `BatchEnv.step` alone, and to fill an array like its observations."""
    batch, player = ten_chinese_env.BatchEnv(BATCH, seed=0), ten_chinese_env.baseline("random", 0)
    step = batch.reset()
    plain, stepping, filling = step.observation.copy(), [], []
    for _ in range(5):
        spent = 0.0
        for _ in range(steps):
            actions = player.act(step.observation, step.action_mask)
            start = time.perf_counter()
            step = batch.step(actions)
            spent += time.perf_counter() - start
        start = time.perf_counter()
        for _ in range(steps):
            plain.fill(1)
        filling.append(time.perf_counter() - start)
        stepping.append(spent)
    scale = 1e9 / (steps * BATCH)
    return scale * statistics.median(stepping), scale * statistics.median(filling)


def allocated(build: Callable[[], object]) -> int:
    """The bytes that what `build` returns keeps alive."""
    tracemalloc.start()
    kept = build()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size


def engine(seconds: float = 1.5) -> None:
    """Random legal play with observation and mask, beside three other engines' Leduc hold'em.

    Each row gets --seconds of one core. A rate includes choosing the actions and dealing again,
    and leaves out compiling.
    """
    if not all(map(importlib.util.find_spec, ("pgx", "rlcard", "pygame", "envpool"))):
        sys.exit("the peers are missing: pip install -r benchmarks/requirements.txt")
    machine = pin_to_one_core()
    os.environ |= {"JAX_PLATFORMS": "cpu", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    warnings.simplefilter("ignore", DeprecationWarning)
    from pettingzoo.classic.rlcard_envs import leduc_holdem

    large = 10 * BATCH
    entries = {
        (aec := "AEC env"): aec_entry(ten_chinese_env.env),
        "AEC env, house rules": aec_entry(partial(ten_chinese_env.env, rules=HOUSE)),
        (leduc := "PettingZoo leduc_holdem"): aec_entry(leduc_holdem.env),
        "PettingZoo leduc_holdem, no wrappers": aec_entry(leduc_holdem.raw_env),
        (batch := f"BatchEnv, {BATCH:,} games"): batch_entry(BATCH),
        (house := f"BatchEnv, {BATCH:,} games, house rules"): batch_entry(BATCH, rules=HOUSE),
        f"BatchEnv, {BATCH:,} games, 4 players": batch_entry(BATCH, num_players=4),
        (tenfold := f"BatchEnv, {large:,} games"): batch_entry(large),
        f"Pgx leduc_holdem, {BATCH:,} games": pgx_entry(BATCH, 1),
        f"Pgx leduc_holdem, {BATCH:,} games, scan of {PGX_SCAN}": pgx_entry(BATCH, PGX_SCAN),
        f"Pgx leduc_holdem, {large:,} games": pgx_entry(large, 1),
    }
    for games, in_a_step in ENVPOOL_SIZES:
        name = f"EnvPool LeducHoldem-v1, {games:,} games, {in_a_step:,} a step"
        entries[name] = envpool_entry(games, in_a_step)
    rates = compare({name: entry.work for name, entry in entries.items()}, seconds, rounds=15)

    packages = ("numba", "pettingzoo", "rlcard", "pgx", "jax", "envpool")
    print(machine)
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages), end="\n\n")
    print_header(
        "Environment", "Decisions a CPU second", "Observation, bytes", "Memory a game, bytes"
    )
    for name, (_, observation, game) in entries.items():
        memory = "" if game is None else f"{game:,.0f}"
        print_row(name, rounded(rates[name]), f"{observation:,}", memory)
    print(f"\nAEC env / PettingZoo as shipped: {rates[aec] / rates[leduc]:.1f}")
    for peer in ("Pgx", "EnvPool"):
        fastest = max(rate for name, rate in rates.items() if name.startswith(peer))
        print(f"BatchEnv / the fastest {peer} row: {rates[batch] / fastest:.1f}")
    stepping, filling = step_and_fill()
    print(f"A step / a fill: {stepping:.0f} / {filling:.0f} ns a game = {stepping / filling:.1f}")
    print(f"BatchEnv, house rules / standard rules: {rates[house] / rates[batch]:.2f}")
    print(f"Time of a step at ten times the batch: {10 * rates[batch] / rates[tenfold]:.1f} times")
