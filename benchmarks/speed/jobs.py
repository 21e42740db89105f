"""What the workloads run. A job takes a size, and returns how many units of work it did.

Jobs use the public interface alone, and look its names up only when they run. So the same job runs
on another checkout, even one that lacks some features.
"""

import contextlib
import functools
import itertools
import json
import os
import random
import re
import subprocess
import time
from pathlib import Path

import gymnasium
import numpy as np

import ten_chinese_env
import training
from benchmarks.common import CHINESE_TEN, watching_memory

GYMNASIUM_ID = "ten_chinese_env:ChineseTen-v0"
TURNS = 24  # No deal of the full game ends in fewer steps.
SIMULATIONS = 256
MEDIUM = {"rules": "medium", "capture": "best"}


class Meter:
    """A job's CPU time, and the peak memory that it adds to this process. That needs Linux."""

    def start(self):
        """A job calls this again after preparing what should not be measured."""
        Path("/proc/self/clear_refs").write_text("5")  # The peak falls to the present size.
        self.command_megabytes, self._before, self._started = None, self._peak(), self._now()

    def seconds(self):
        return self._now() - self._started

    def megabytes(self):
        """For a job that runs a command, this is the peak of that whole process."""
        return self.command_megabytes or self._peak() - self._before

    def _now(self):
        spent = os.times()
        return time.process_time() + spent.children_user + spent.children_system

    def _peak(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


METER = Meter()
_NUMBERS = itertools.count()


def new_path():
    """Jobs run in a temporary folder."""
    return Path(f"output-{next(_NUMBERS)}")


@functools.cache
def agent(name):
    if name == "mixture":
        return training.Mixture(["greedy", "random", "pretrained"], [0.4, 0.2, 0.4], seed=0)
    return training.load_agent(name, seed=0)


@functools.lru_cache(maxsize=4)
def positions(rows, players=2, capture="choose"):
    """The observations, masks, histories and actions of each step of some greedy deals."""
    batch = ten_chinese_env.BatchEnv(rows, players, seed=0, capture=capture)
    step, greedy, found = batch.reset(), ten_chinese_env.baseline("greedy", 0), []
    for _ in range(TURNS):
        actions = greedy.act(step.observation, step.action_mask)
        found.append((step.observation.copy(), step.action_mask.copy(), batch.history(), actions))
        step = batch.step(actions)
    return found


@functools.cache
def record_file(rows):
    """A file with about two games for each row, and their number."""
    path = new_path()
    return path, batch_deals(rows, record=path)


# Environments


def aec_deals(deals, each_step=None, **options):
    env, draw = ten_chinese_env.env(**options), random.Random(0).random
    for seed in range(deals):
        env.reset(seed=seed)
        for _ in env.agent_iter():
            observation, _, terminated, _, _ = env.last()
            legal = observation["action_mask"].nonzero()[0]
            if each_step and not terminated:
                each_step(env, observation)
            env.step(None if terminated else int(legal[int(draw() * len(legal))]))
    return deals


def match_deals(deals):
    return deals * aec_deals(1, match=ten_chinese_env.Match(deals))


def parallel_deals(deals):
    env = ten_chinese_env.parallel_env()
    for seed in range(deals):
        observations, _ = env.reset(seed=seed)
        while env.agents:
            actions = {name: seen["action_mask"].argmax() for name, seen in observations.items()}
            observations, *_ = env.step(actions)
    return deals


def gymnasium_deals(deals, opponent):
    env = gymnasium.make(
        GYMNASIUM_ID, opponent=opponent if opponent == "greedy" else agent(opponent)
    )
    env.reset(seed=0)
    METER.start()
    for _ in range(deals):
        info, terminated = env.reset()[1], False
        while not terminated:
            _, _, terminated, _, info = env.step(info["action_mask"].argmax())
    return deals


def vector_steps(size, opponent="greedy", mode="vector_entry_point", steps=64):
    """The learner plays its lowest legal card, which is timed too."""
    envs = gymnasium.make_vec(GYMNASIUM_ID, size, mode, opponent=opponent, on_illegal="raise")
    observations, _ = envs.reset(seed=0)
    METER.start()
    for _ in range(steps):
        observations, *_ = envs.step(observations["action_mask"].argmax(axis=1))
    return steps * size


def sb3_steps(size, steps=64):
    from ten_chinese_env.sb3 import VecEnv

    envs = VecEnv(size, flat=True, on_illegal="raise")
    envs.seed(0)
    envs.reset()
    METER.start()
    for _ in range(steps):
        envs.step(np.argmax(envs.action_masks(), axis=1))
    return steps * size


def openspiel_deals(deals):
    import pyspiel

    import ten_chinese_env.openspiel  # noqa: F401

    game, choose = pyspiel.load_game("chinese_ten"), random.Random(0).choice
    for _ in range(deals):
        state = game.new_initial_state()
        while not state.is_terminal():
            if not state.is_chance_node():
                state.information_state_string()
            state.apply_action(choose(state.legal_actions()))
    return deals


def batch_deals(rows, **options):
    batch = ten_chinese_env.BatchEnv(rows, seed=0, **options)
    step, player, finished = batch.reset(), ten_chinese_env.baseline("random", 0), 0
    while finished < 2 * rows:
        step = batch.step(player.act(step.observation, step.action_mask))
        finished += np.count_nonzero(step.done)
    return finished


def saved_games(rows):
    batch = ten_chinese_env.BatchEnv(rows, seed=0)
    batch.reset()
    for *_, actions in positions(rows)[: TURNS // 2]:
        batch.step(actions)
    METER.start()
    batch.restore(batch.save())
    return rows


# The game tree. The actions are chosen beforehand, so no time includes choosing them.


def batch_steps(rows):
    batch, steps = ten_chinese_env.BatchEnv(rows, seed=0), positions(rows)
    batch.reset()
    METER.start()
    for *_, actions in steps:
        batch.step(actions)
    return TURNS * rows


def states_steps(rows, observe):
    states, steps = ten_chinese_env.States.deal(rows, seed=0), positions(rows)
    METER.start()
    for *_, actions in steps:
        states = states.step(actions)
        if observe:
            _ = states.observation, states.action_mask, states.seat
    return TURNS * rows


def in_batches(rows, call):
    """Give `call` the observations, masks and histories of each step of some deals."""
    steps = positions(rows)
    METER.start()
    for observations, masks, histories, _ in steps:
        call(observations, masks, histories)
    return TURNS * rows


def one_at_a_time(deals, call):
    """`in_batches`, but with one row in each call."""

    def each_row(*arrays):
        for row in range(deals):
            call(*(array[row : row + 1] for array in arrays))

    return in_batches(deals, each_row)


def resample(observations, masks, histories):
    ten_chinese_env.States.resample(observations, histories, seed=0)


def keys(observations, masks, histories):
    ten_chinese_env.information_keys(observations, histories)


def like_cards(observations, masks, histories):
    ten_chinese_env.like_cards(observations)


def leduc_children(repeats):
    """Call `child()` for each action of each decision in the tree of one deal."""
    import pyspiel

    waiting, edges = [pyspiel.load_game("leduc_poker").new_initial_state()], []
    while waiting:
        state = waiting.pop()
        actions = state.legal_actions()
        if state.is_chance_node():
            actions = actions[:1]
        else:
            edges += [(state, action) for action in actions]
        waiting += [state.child(action) for action in actions]
    METER.start()
    for _ in range(repeats):
        for state, action in edges:
            state.child(action)
    return repeats * len(edges)


# Agents


def acting(name):
    def act(observations, masks, histories):
        player = agent(name)
        player.act(observations, masks, *[histories] * getattr(player, "wants_history", False))

    return act


def search_playouts(deals, players):
    """Count only the playouts that really run: like cards share theirs."""
    steps = positions(deals, players, "best")
    seen, masks = (np.concatenate([step[part] for step in steps]) for part in range(2))
    labels = ten_chinese_env.like_cards(seen)
    kinds = [len(set(row[mask != 0])) for row, mask in zip(labels, masks, strict=True)]
    METER.start()
    ten_chinese_env.baseline(f"search:{SIMULATIONS}", 0).act(seen, masks)
    return SIMULATIONS * sum(count for count in kinds if count > 1)


def ismcts_playouts(searches, name):
    """Search positions of random deals that offer a choice."""
    import pyspiel

    game, chance, found = pyspiel.load_game(name), random.Random(0), []
    for _ in range(16):
        state = game.new_initial_state()
        while not state.is_terminal():
            if not state.is_chance_node() and len(state.legal_actions()) > 1:
                found.append(state.clone())
            state.apply_action(chance.choice(state.legal_actions()))
    bot = pyspiel.ISMCTSBot(0, pyspiel.RandomRolloutEvaluator(1, 0), 2.0, SIMULATIONS)
    METER.start()
    for state in chance.sample(found, searches):
        bot.step(state)
    return SIMULATIONS * searches


def advice(calls):
    for _ in range(calls):
        training.advise("9S 3C 10H KH", "AH 7D KC 5S")
    return calls


# Records


def recording(size, play):
    (path := Path("recorded.jsonl")).unlink(missing_ok=True)
    METER.start()
    return play(size, record=path)


def reading(rows, read):
    path, games = record_file(rows)
    METER.start()
    read(path)
    return games


def read_records(path):
    for _ in ten_chinese_env.read_records(path):
        pass


def load_json(path):
    with path.open() as file:
        for line in file:
            json.loads(line)


# Training, evaluation and audits


def training_deals(deals, loss=None, **settings):
    """Starting, saving and the final evaluation are timed too."""
    config = training.TrainConfig(deals=deals, snapshots=0, out=new_path(), **settings)
    training.train(config, loss=loss)
    return deals


def own_loss(logits, batch):
    log_policy = logits.masked_fill(~batch.action_masks, -1e9).log_softmax(1)
    return -(log_policy.exp() * batch.advantages).sum(1).mean()


def evaluation_games(deals, *agents, **options):
    return training.evaluate(*agents, deals=deals, **options).games


def comparison_games(deals):
    """The agents are equals, and the error rates tiny, so the test runs to its limit."""
    return training.compare("greedy", "greedy", deals=deals, alpha=1e-9, beta=1e-9).games


def tournament_deals(deals):
    training.tournament(["pretrained", "greedy", "random"], deals=deals, out=new_path())
    return deals


class _EnoughOpenings(Exception):
    pass


def first_openings(openings, measure, *agents, **options):
    """Stop an exact measure of `medium` after its first openings, which are always the same."""

    def progress(done, total):
        if not done:
            METER.start()
        if done >= openings:
            raise _EnoughOpenings

    with contextlib.suppress(_EnoughOpenings):
        getattr(training, measure)(*agents, **MEDIUM, progress=progress, **options)
    return openings


def sampled_openings(openings):
    training.exploitability("greedy", **MEDIUM, openings=openings, seed=0)
    return openings


def solved_openings(deals):
    """The agent solves an opening when it first meets it, and few of these deals share one."""
    solved = training.solve(**MEDIUM)
    batch = ten_chinese_env.BatchEnv(deals, seed=0, **MEDIUM)
    step = batch.reset()
    METER.start()
    solved.act(step.observation, step.action_mask, batch.history())
    return deals


def audit_size(size, audit, counted_by, **options):
    training.exploit("pretrained", audit=audit, **{counted_by: size}, **options)
    return size


# The command line


def command(size, line):
    """Run `chinese-ten`, with the size and a path put into the line where it asks for them."""
    records = record_file(size // 2)[0] if "{records}" in line else None
    arguments = [
        word.format(size=size, out=new_path(), records=records) for word in line.split(" ")
    ]
    METER.start()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        subprocess.Popen([*CHINESE_TEN, *arguments], text=True, **pipes) as process,
        watching_memory(process.pid) as peak,
    ):
        output = process.communicate()[0]
    if process.returncode:
        raise RuntimeError(f"chinese-ten {' '.join(arguments)} failed:\n{output}")
    METER.command_megabytes = peak()
    return size
