"""Run as a script: workers that cannot import torch all play the same deals at the same moment."""

import multiprocessing
import sys

sys.modules["torch"] = sys.modules["training"] = None  # importing either now fails

import ten_chinese_env  # noqa: E402


def play(barrier=None, results=None):
    if barrier:
        barrier.wait()
    env, batch = ten_chinese_env.env(), ten_chinese_env.BatchEnv(1, seed=0)
    env.reset(seed=0)
    step = batch.reset()
    while not step.done[0]:
        env.step(step.action_mask.argmax())
        step = batch.step(step.action_mask.argmax(axis=1))
    assert env.scores == step.scores[0].tolist()
    if results:
        results.put(env.scores)
    return env.scores


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    barrier, results = context.Barrier(int(sys.argv[2])), context.SimpleQueue()
    workers = [
        context.Process(target=play, args=(barrier, results)) for _ in range(barrier.parties)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * len(workers)
    print([results.get() for _ in workers] + [play()])
