"""Finished work on disk, named by all that it depends on. An interrupted run resumes from it."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from worktop.models.arrays import Arrays

MAX_CACHE_BYTES = 10 * 2**30


def place_of(folder: Path, key: Sequence[object]) -> Path:
    return folder / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + ".cached")


def cached(folder: Path, key: Sequence[object], write: Callable[[BinaryIO], object]) -> Path:
    """The file that `write` makes for this key, made now if need be."""
    path = place_of(folder, key)
    if path.exists():
        os.utime(path)
    else:
        with _appearing_whole(path) as file:
            write(file)
    return path


def cached_arrays(folder: Path, key: Sequence[object], compute: Callable[[], Arrays]) -> Arrays:
    def write(file: BinaryIO) -> None:
        file.write(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in compute().items()}))

    stored = safetensors.numpy.load(cached(folder, key, write).read_bytes())
    return {name: np.array(stored[name]) for name in sorted(stored)}


def digest(*arrays: NDArray[Any]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(repr((array.shape, array.dtype)).encode() + array.tobytes())
    return total.hexdigest()


@cache
def code_digest(*sources: str) -> str:
    """Of these modules and packages of `worktop.models`, so that an upgrade outdates what they cached."""
    root = Path(__file__).parents[1]
    files = sorted(
        file for source in sources for pattern in (".py", "/**/*.py") for file in root.glob(source + pattern)
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def tidy(folder: Path) -> None:
    """Delete the least recently used of what is cached beyond the limit."""
    total = 0
    entries = [(path.stat(), path) for path in folder.glob("*.cached*") if path.exists()]
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


@contextmanager
def _appearing_whole(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=path.name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file)
        Path(partial).replace(path)
    finally:
        Path(partial).unlink(missing_ok=True)
