"""A benchmark's own folder and cache, so that it neither uses nor fills the user's."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from worktop.models.training.workshop import Workshop
from worktop.tools.learning.workshop import users_workshop


@contextmanager
def bench_workshop(kept: Path | None, jobs: int) -> Iterator[tuple[Path, Workshop]]:
    """In `kept`, or else in a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="worktop-bench-") as temporary, users_workshop(jobs) as workshop:
        folder = kept.absolute() if kept else Path(temporary)
        yield folder, replace(workshop, cache=folder / "cache")
