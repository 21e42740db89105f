"""Chinese Ten (撿紅點) as a reinforcement-learning environment."""

from ten_chinese_env.aec import env
from ten_chinese_env.agents import Agent
from ten_chinese_env.baselines import baseline
from ten_chinese_env.batch import BatchEnv, BatchStep
from ten_chinese_env.cards import CARD_NAMES, parse_card, parse_cards
from ten_chinese_env.observation import views
from ten_chinese_env.rules import Rules

__all__ = [
    "CARD_NAMES",
    "Agent",
    "BatchEnv",
    "BatchStep",
    "Rules",
    "baseline",
    "env",
    "parse_card",
    "parse_cards",
    "views",
]
