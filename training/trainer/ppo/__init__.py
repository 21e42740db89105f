"""The learning algorithm. Nothing here touches a file or a log.

Start with `losses.py`. `learner.py` runs one iteration: `rollout.py` plays in the games of
`arena.py`, `returns.py` turns the critic's values into targets, `batch.py` cuts the rollout into
minibatches, and `update.py` takes the gradient steps.
"""
