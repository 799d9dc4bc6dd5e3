"""Where batch work runs, and where it keeps what it has done."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import cv2
from joblib import Parallel, delayed

MAX_CACHE_BYTES = 10 * 2**30

_Result = TypeVar("_Result")

Progress = Callable[[Iterable[Any], str, int], Iterable[Any]]
"""Passes on results as they come, given what the work is called and how many there will be."""


@dataclass(frozen=True)
class Workshop:
    cache: Path
    progress: Progress = lambda results, _name, _total: results
    jobs: int = -1
    """Processes to use; -1 is one for each core."""

    def map(self, name: str, work: Callable[..., _Result], tasks: Sequence[tuple[Any, ...]]) -> list[_Result]:
        parallel = Parallel(self.jobs if len(tasks) > 1 else 1, return_as="generator", max_nbytes=None)
        results = parallel(delayed(_on_one_thread)(work, *task) for task in tasks)
        return list(self.progress(results, name, len(tasks)))

    def tidy(self) -> None:
        """Delete the least recently used of what is cached beyond the limit."""
        total = 0
        entries = [(path.stat(), path) for path in self.cache.glob("*.cached*")]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total += status.st_size
            if total > MAX_CACHE_BYTES:
                path.unlink(missing_ok=True)


def cached(folder: Path, key: Sequence[object], write: Callable[[BinaryIO], object]) -> Path:
    """The file that `write` makes for this key, made now if need be."""
    path = folder / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + ".cached")
    if path.exists():
        os.utime(path)
    else:
        with _appearing_whole(path) as file:
            write(file)
    return path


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


def code_digest(*sources: str) -> str:
    """Of these modules and packages of `worktop.models`, so that an upgrade outdates what they cached."""
    root = Path(__file__).parents[1]
    files = sorted(
        file for source in sources for pattern in (".py", "/**/*.py") for file in root.glob(source + pattern)
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _on_one_thread(work: Callable[..., _Result], *arguments: Any) -> _Result:
    """Processes fill the cores; threads within them would only make results depend on the machine."""
    cv2.setNumThreads(1)
    return work(*arguments)
