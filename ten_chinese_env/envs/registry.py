"""Registration with Gymnasium and PettingZoo, neither of which finds installed packages itself."""

import gymnasium
import pettingzoo

from ten_chinese_env.table import ENV_VERSION

GYMNASIUM_ID = f"ChineseTen-v{ENV_VERSION}"
PETTINGZOO_ID = f"chinese_ten-v{ENV_VERSION}"


def register_envs() -> None:
    if GYMNASIUM_ID not in gymnasium.registry:
        gymnasium.register(
            GYMNASIUM_ID,
            entry_point="ten_chinese_env.envs.one_seat:OneSeatEnv",
            vector_entry_point="ten_chinese_env.envs.vector:OneSeatVectorEnv",
        )
    # PettingZoo 1.26 has no registry.
    if hasattr(pettingzoo, "register") and PETTINGZOO_ID not in pettingzoo.aec_registry:
        module = f"ten_chinese_env.chinese_ten_v{ENV_VERSION}"
        pettingzoo.register("aec", PETTINGZOO_ID, f"{module}:env")
        pettingzoo.register("parallel", PETTINGZOO_ID, f"{module}:parallel_env")
