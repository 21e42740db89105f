"""Chinese Ten as an OpenSpiel game. Needs the `openspiel` extra.

Importing this registers `pyspiel.load_game("chinese_ten")`.
"""

from ten_chinese_env.support.checks import require

require("pyspiel", "openspiel")

from ten_chinese_env.openspiel.evaluator import GreedyEvaluator  # noqa: E402
from ten_chinese_env.openspiel.game import ChineseTenGame  # noqa: E402

__all__ = ["ChineseTenGame", "GreedyEvaluator"]
