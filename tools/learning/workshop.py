"""The user's cache folder, and progress on their terminal."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from worktop.models.training.workshop import Workshop


def users_workshop(jobs: int = -1) -> Workshop:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "worktop"
    return Workshop(cache, _progress, jobs)


def _progress(results: Iterable[Any], name: str, total: int) -> Iterable[Any]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return results
    return track(results, name, total, console=console, transient=True)
