"""The example of Deep CFR."""

import numpy as np
import pytest
import torch

from examples import deep_cfr


@pytest.fixture(autouse=True)
def restored_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_it_learns_tiny_and_is_seeded():
    flags = ["--rules=tiny", "--memory=5000"]
    budgets = (1, 1, 45_000)
    first, again, longer = (deep_cfr.main([*flags, f"--decisions={each}"]) for each in budgets)
    assert first.exploitability == again.exploitability > longer.exploitability
    assert longer.exploitability < 0.3  # `random` has 1.59


def test_the_reservoir_keeps_early_and_late_rows_alike():
    torch.manual_seed(0)
    reservoir = deep_cfr.Reservoir(2000)
    for batch in range(10):
        reservoir.add(np.full(1000, batch))
    assert np.bincount(reservoir.columns[0]) == pytest.approx([200] * 10, abs=50)
