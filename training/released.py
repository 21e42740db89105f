"""Where the weights that ship with the package are."""

from pathlib import Path


def released_file(name: str) -> Path:
    """A file of `checkpoints/`, which a wheel holds as `training/checkpoints/`."""
    here = Path(__file__).parent
    packaged = here / "checkpoints"
    return (packaged if packaged.is_dir() else here.parent / "checkpoints") / name
