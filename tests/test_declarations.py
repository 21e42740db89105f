"""Slips that someone who follows the architecture page could make without noticing."""

from ten_chinese_env.agents.baselines import BASELINES
from ten_chinese_env.core.house_rules import HOUSE_RULES
from training.cli.options import AGENT_HELP


def test_no_two_house_rules_look_alike_in_the_observation():
    shown = [(rule.shown_in, rule.sign) for rule in HOUSE_RULES if rule.shown_in]
    assert len(set(shown)) == len(shown)


def test_the_help_names_every_baseline():
    assert set(BASELINES) <= set(AGENT_HELP.split(", "))
