"""The learning recipe. Start with `update.py`, which has the losses and the gradient steps.

`learner.py` runs one iteration: `rollout.py` plays in the games of `arena.py`, `returns.py` turns
the critic's values into targets, and the update follows. Nothing here touches a file or a log.
"""
