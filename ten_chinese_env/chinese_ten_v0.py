"""The environment under PettingZoo's naming: `from ten_chinese_env import chinese_ten_v0`.

`env` is `raw_env`, which makes the checks of PettingZoo's standard wrappers itself.
"""

from ten_chinese_env.envs.aec import env
from ten_chinese_env.envs.parallel import parallel_env

raw_env = env

__all__ = ["env", "parallel_env", "raw_env"]
