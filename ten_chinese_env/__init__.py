"""Chinese Ten (撿紅點) as a reinforcement-learning environment."""

from ten_chinese_env.agents.baselines import baseline
from ten_chinese_env.agents.protocol import Agent
from ten_chinese_env.cards import CARD_NAMES, parse_card, parse_cards
from ten_chinese_env.chinese_ten_v0 import register_envs as _register_envs
from ten_chinese_env.display.observation_text import describe
from ten_chinese_env.envs.aec import env
from ten_chinese_env.envs.batch import BatchEnv, BatchStep
from ten_chinese_env.envs.parallel import parallel_env
from ten_chinese_env.envs.resampling import resample
from ten_chinese_env.envs.states import States
from ten_chinese_env.information import information_keys, like_cards
from ten_chinese_env.matches import Match
from ten_chinese_env.observation import views
from ten_chinese_env.records.offline import record_arrays
from ten_chinese_env.records.reading import read_records
from ten_chinese_env.records.record import Record
from ten_chinese_env.rules import Rules

__all__ = [
    "CARD_NAMES",
    "Agent",
    "BatchEnv",
    "BatchStep",
    "Match",
    "Record",
    "Rules",
    "States",
    "baseline",
    "describe",
    "env",
    "information_keys",
    "like_cards",
    "parallel_env",
    "parse_card",
    "parse_cards",
    "read_records",
    "record_arrays",
    "resample",
    "views",
]

_register_envs()
