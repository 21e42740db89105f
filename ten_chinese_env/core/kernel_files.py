"""Compiled kernels on disk, in place of numba's own cache files.

numba runs whatever its files hold, so one that a crash has damaged breaks every later run. It also
keeps an index, which two processes can overwrite at once. Here each signature has one file, named
by a hash and written atomically, and a file that fails its checksum is compiled again.
"""

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from ten_chinese_env.support.files import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelFiles:
    """One kernel's files, with the methods that numba's cache calls on its own."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, function.__name__
        self._version = (
            function.__module__,
            function.__qualname__,  # which ends in the digest of its sources
            numba.__version__,
            sys.implementation.cache_tag,
        )

    def load(self, key: Any) -> Any:
        """What was saved for `key`, a signature and a kind of CPU; or None."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if hashlib.sha256(payload).digest() == checksum else None

    def save(self, key: Any, compiled: Any) -> None:
        # A full disk, or a numba that has moved its pickler, costs the cache and not the game.
        with contextlib.suppress(OSError, AttributeError):
            payload = numba.core.serialize.dumps(compiled)
            write_atomically(self._path(key), hashlib.sha256(payload).digest() + payload)

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((self._version, key)).encode()).hexdigest()
        return self._folder / f"{self._name}-{digest[:24]}.nbc"
