"""Threads share the rows of a step, and change no result."""

import copy
import multiprocessing
import os
import pickle
import threading

import gymnasium
import numpy as np
import pytest

from ten_chinese_env import BatchEnv, baseline
from ten_chinese_env.support import tasks

SIZE = 50


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(tasks, "_ROWS_PER_THREAD", 4)


def played(env, steps=70):
    agent, step, seen = baseline("random", 0), env.reset(seed=1), []
    for _ in range(steps):
        step = env.step(agent.act(step.observation, step.action_mask))
        seen.append(copy.deepcopy(step))
    return seen, env.save()


@pytest.mark.parametrize("threads", [2, 7, 64])
def test_a_batch_plays_and_saves_as_with_one_thread(threads):
    np.testing.assert_equal(played(BatchEnv(SIZE, 3, threads=threads)), played(BatchEnv(SIZE, 3)))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_env_plays_as_with_one_thread(mode):
    def run(threads):
        options = {"opponent": ["greedy", "random", baseline("search:2", 0)], "flat": True}
        envs = gymnasium.make_vec(
            "ChineseTen-v0", SIZE, threads=threads, autoreset_mode=mode, **options
        )
        seen = [envs.reset(seed=1)]
        for _ in range(30):
            seen.append(envs.step(seen[-1][-1]["action_mask"].argmax(1)))
        return [(*step[:-1], step[-1]["scores"], step[-1]["seat"]) for step in seen]

    np.testing.assert_equal(run(3), run(1))


def test_the_parts_run_at_once_and_cover_every_row():
    together = threading.Barrier(3, timeout=30)

    def work(rows):
        together.wait()
        return list(range(SIZE))[rows]

    parts = tasks.share_rows(work, SIZE, 3)
    assert [row for part in parts for row in part] == list(range(SIZE))


def test_an_illegal_action_in_any_part_refuses_the_whole_step():
    env = BatchEnv(SIZE, threads=2)
    step = env.reset(seed=0)
    before, actions = env.save(), step.action_mask.argmax(1)
    actions[-1] = step.action_mask[-1].argmin()
    step.action_mask[:] = 1  # the caller's to overwrite
    with pytest.raises(ValueError, match=f"row {SIZE - 1}"):
        env.step(actions)
    np.testing.assert_equal(env.save(), before)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_env_with_threads_can_be_pickled_and_forked():
    env = BatchEnv(SIZE, threads=2)
    expected = played(env, 5)
    np.testing.assert_equal(played(pickle.loads(pickle.dumps(env)), 5), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(played, (env, 5)).get(60), expected)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True, 10**6])
def test_a_bad_number_of_threads_is_refused_by_name(threads):
    with pytest.raises(ValueError, match="threads"):
        BatchEnv(4, threads=threads)
    with pytest.raises(ValueError, match="threads"):
        gymnasium.make_vec("ChineseTen-v0", 4, threads=threads)
