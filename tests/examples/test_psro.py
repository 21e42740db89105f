"""The PSRO example."""

import numpy as np
import pytest

import training
from examples import psro


def test_maximin_finds_the_equilibrium_of_a_matrix_game():
    payoffs = np.array([[2.0, -1], [-1, 1], [-3, -3]])
    np.testing.assert_allclose(psro.maximin(payoffs), [0.4, 0.6, 0], atol=1e-9)


def test_it_reaches_its_target_on_tiny():
    agent = psro.train(psro.Config(rules="tiny", target=0.1))
    assert training.exploitability(agent, rules="tiny", capture="best").exploitability <= 0.1


def test_a_deck_that_is_too_large_is_refused(capsys):
    with pytest.raises(SystemExit):
        psro.main(["--rules", "standard"])
    assert "error" in capsys.readouterr().err
