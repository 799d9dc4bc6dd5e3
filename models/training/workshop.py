"""Where batch work runs: on this machine's cores, or on whichever backend joblib has been given."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import cv2
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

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
        if not tasks:
            return []
        parallel = Parallel(self.jobs if len(tasks) > 1 else 1, return_as="generator", max_nbytes=None)
        # Arguments travel inside the task. Dask would leave bare ones on a worker, and lose them with it.
        results = parallel(delayed(_on_one_thread)(partial(work, *task)) for task in tasks)
        return list(self.progress(results, name, len(tasks)))


def _on_one_thread(work: Callable[[], _Result]) -> _Result:
    """Processes fill the cores; threads within them would only make results depend on the machine."""
    cv2.setNumThreads(1)
    threadpool_limits(1)
    return work()
