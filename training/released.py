"""Where the weights that ship with the package are."""

from pathlib import Path


def released_file(name: str) -> Path:
    """A file of `checkpoints/`, which a wheel holds as `training/checkpoints/`."""
    here = Path(__file__).parent
    packaged = here / "checkpoints"
    return (packaged if packaged.is_dir() else here.parent / "checkpoints") / name


def released_weights(kind: str, num_players: int) -> Path:
    """A named policy, or the "critic", for a table. Three and four players share theirs."""
    return released_file(f"{kind}-{'2p' if num_players == 2 else '3p4p'}.safetensors")
