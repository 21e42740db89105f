"""The environment under the names that PettingZoo and Gymnasium users expect.

`env` is `raw_env`, which makes the checks of PettingZoo's standard wrappers itself.
"""

import gymnasium
import pettingzoo

from ten_chinese_env.envs.aec import ChineseTenEnv, env
from ten_chinese_env.envs.one_seat import OneSeatEnv
from ten_chinese_env.envs.parallel import ChineseTenParallelEnv, parallel_env
from ten_chinese_env.envs.vector import OneSeatVectorEnv
from ten_chinese_env.table import ENV_VERSION

__all__ = ["env", "parallel_env", "raw_env"]

raw_env = env

GYMNASIUM_ID = f"ChineseTen-v{ENV_VERSION}"
PETTINGZOO_ID = f"chinese_ten-v{ENV_VERSION}"


def register_envs() -> None:
    """Register with Gymnasium and PettingZoo, neither of which finds installed packages itself."""
    if GYMNASIUM_ID not in gymnasium.registry:
        gymnasium.register(
            GYMNASIUM_ID,
            entry_point=_entry_point(OneSeatEnv),
            vector_entry_point=_entry_point(OneSeatVectorEnv),
        )
    # PettingZoo 1.26 has no registry.
    if hasattr(pettingzoo, "register") and PETTINGZOO_ID not in pettingzoo.aec_registry:
        pettingzoo.register("aec", PETTINGZOO_ID, _entry_point(ChineseTenEnv))
        pettingzoo.register("parallel", PETTINGZOO_ID, _entry_point(ChineseTenParallelEnv))


def _entry_point(env_class: type) -> str:
    """The class as text, because a spec that holds the class itself cannot be written as JSON."""
    return f"{env_class.__module__}:{env_class.__name__}"
