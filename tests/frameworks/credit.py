"""What a learner of the examples should be told, worked out from its observations alone."""

import numpy as np

from ten_chinese_env import views


def margin(observation):
    """The observer's lead over the table's mean, in the examples' unit of a tenth of par."""
    seen = views(np.asarray(observation))
    players = seen["players"]
    return (
        10 * (seen["scores"][0] - seen["scores"].sum() / players) / (seen["values"].sum() / players)
    )


def check_episode(observations, last, actions, targets):
    """Check one seat's whole deal, whose value targets came from GAE with lambda 1.

    Returns the seat, so that callers can tell that each was covered.
    """
    seen = views(np.asarray(observations))
    (seat,) = set(seen["seat"].tolist()) | {views(np.asarray(last))["seat"].item()}
    assert seen["turn"][0] == seat
    assert views(np.asarray(last))["turn"] == 24
    for step, action in enumerate(actions):
        assert seen["hand" if seen["phase"][step] == 0 else "layout"][step, int(action)] == 1
    # Nothing is paid before a seat's first action, so its first target is all of its margin.
    paid = [0.0, *map(margin, observations[1:])]
    np.testing.assert_allclose(targets, margin(last) - np.array(paid), atol=1e-4)
    return int(seat)
