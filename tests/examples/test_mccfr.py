"""The example of tabular Monte Carlo CFR."""

from examples import mccfr


def test_it_nears_an_equilibrium_of_tiny_and_is_seeded():
    flags = ["--rules=tiny", "--deals=256"]
    first, again, longer = (mccfr.main([*flags, f"--iterations={count}"]) for count in (2, 2, 60))
    assert first.exploitability == again.exploitability > 0.5
    assert longer.exploitability < 0.1  # `greedy` has 0.21
