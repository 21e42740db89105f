"""The manual's code for OpenSpiel and JAX, which the other tests of the manual leave out."""

import pytest

from tests.test_manual import ROOT, blocks

pytestmark = pytest.mark.slow


def run(library):
    pytest.importorskip(library)
    page, namespace = ROOT / "docs" / "game-tree.md", {"__name__": "manual"}
    (block,) = [block for block in blocks(page, "py") if f"import {library}" in block]
    exec(block, namespace)
    return namespace


def test_an_openspiel_policy_is_audited_as_an_agent():
    assert run("pyspiel")["found"].exploitability == pytest.approx(1.587302, abs=1e-6)


def test_a_jax_loop_plays_whole_deals():
    rewards = run("jax")["rewards"]
    assert rewards.shape == (100, 1024, 2) and rewards.any(axis=(0, 2)).all()
