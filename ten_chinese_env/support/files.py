"""Reading what users wrote, and writing so that a crash leaves the old file or the new one."""

import codecs
import contextlib
import os
import time
import tomllib
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

MAX_TOML_BYTES = 1 << 16
_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)  # seconds

# What web pages, word processors and Chinese keyboards put in a file, and is hard to see there.
_PASTED = {
    "\xa0\u3000": "no-break or wide spaces",
    "“”‘’": "curly quotes",
    "＝": "wide equals signs",
}

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_file(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    A link is followed, and a pipe or a device is written to, since neither is ours to replace.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a folder is refused here, before any work is done
            yield stream
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file while a reader has it open, which is seldom for long."""
    for delay in _RETRY_DELAYS:
        try:
            os.replace(draft, target)
            return
        except PermissionError:
            time.sleep(delay)
    os.replace(draft, target)


def write_atomically(path: StrPath, content: bytes | str) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def read_toml(path: StrPath) -> dict[str, Any]:
    """A TOML file in UTF-8, or in UTF-16 as Windows PowerShell writes it."""
    with open(path, "rb") as file:
        data = file.read(MAX_TOML_BYTES + 1)
    if len(data) > MAX_TOML_BYTES:
        raise ValueError(f"{path} is larger than {MAX_TOML_BYTES} bytes")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
        return tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        pasted = next((name for marks, name in _PASTED.items() if set(marks) & set(text)), None)
        hint = f"; it has {pasted}, where TOML needs plain ones" if pasted else ""
        raise ValueError(f"{path} is not valid TOML: {error}{hint}") from error
