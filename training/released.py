"""The names of the released agents, and where their weights are.

The command line reads this for its help, so it imports nothing heavy.
"""

from pathlib import Path

PRETRAINED, READER, PLANNER = "pretrained", "reader", "planner"
RELEASED_NETWORKS = (PRETRAINED, READER)
NAMED_AGENTS = (*RELEASED_NETWORKS, PLANNER)


def released_file(name: str) -> Path:
    """A file of `checkpoints/`, which a wheel holds as `training/checkpoints/`."""
    here = Path(__file__).parent
    packaged = here / "checkpoints"
    return (packaged if packaged.is_dir() else here.parent / "checkpoints") / name


def released_weights(kind: str, num_players: int) -> Path:
    """The file of a released network, or of the "critic". Three and four players share one."""
    return released_file(f"{kind}-{'2p' if num_players == 2 else '3p4p'}.safetensors")
