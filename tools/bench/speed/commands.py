"""Each command as a user calls it, on a small input and on ten times as much."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from worktop.drivers.simulator import Meal
from worktop.models.errors import WorktopError
from worktop.models.training.workshop import Workshop
from worktop.service.recordings import Compression
from worktop.tools.bench.salads import SALADS, salad_recordings
from worktop.tools.bench.table import markdown_table
from worktop.tools.simulation import RIG, record_scene

_FELT = RIG.model_copy(update={"camera": None})
_FIRST_COOK = 200
_WORKTOP = (sys.executable, "-m", "worktop.tools")
# A child's peak memory starts at its parent's, so a small process must be the parent.
_METER = """
import resource, subprocess, sys, time
start_s = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def commands_table(data: Path, scratch: Path) -> str:
    small, more, longer = (
        dict(_commands(scratch / name, meals, pace))
        for name, meals, pace in (("small", 4, 1), ("more", 40, 1), ("longer", 4, 10))
    )
    rows = [(name, cell, more.get(name, ""), longer[name]) for name, cell in small.items()]
    header = ("Accelerometers only", "4 meals of 2 minutes", "40 meals", "4 meals, steps 10× as long")
    others = markdown_table(("Command", "Time, peak memory"), _others(data, scratch))
    return f"{markdown_table(header, rows)}\n{others}"


def _commands(folder: Path, meals: int, pace: int) -> Iterator[tuple[str, str]]:
    paths = [folder / "meals" / f"{cook}.mcap" for cook in range(meals + 1)]
    for cook, path in enumerate(paths):
        meal = Meal(_FIRST_COOK + cook, pace=pace, width_px=64)
        record_scene(meal, path, subject=str(cook), compression=Compression(), rig=_FELT, force=True)
    *training, one = paths
    model = folder / "model"
    yield "`train`", _timed(folder, "train", *training, "-o", model, "--force")
    yield "`evaluate --model`", _timed(folder, "evaluate", *training, "--model", model)
    if meals < 10:
        yield "`adapt`, to one meal", _timed(folder, "adapt", model, one, "-o", folder / "adapted", "--force")
        yield from _on_one(folder, one, model, "one meal")


def _on_one(folder: Path, meal: Path, model: Path, what: str) -> Iterator[tuple[str, str]]:
    exported = folder / "exported"
    yield f"`predict`, {what}", _timed(folder, "predict", meal, "--model", model)
    yield (
        f"`replay` flat out, {what}",
        _timed(folder, "replay", meal, "--model", model, "--speed", 0, "--json"),
    )
    yield f"`export`, {what}", _timed(folder, "export", meal, "-o", exported, "--force")
    files = [
        word
        for flag, ending in (("--accel", "accel.csv"), ("--video", "mp4"))
        for path in exported.glob(f"*{ending}")
        for word in (flag, path)
    ]
    yield (
        f"`import files`, {what}",
        _timed(folder, "import", "files", *files, "-o", folder / "imported.mcap", "--force"),
    )


def _others(data: Path, scratch: Path) -> Iterator[tuple[str, str]]:
    folder = scratch / "video"
    meals = [Meal(_FIRST_COOK + cook) for cook in range(2)]
    paths = [folder / f"{cook}.mcap" for cook in range(2)]
    for meal, path in zip(meals, paths, strict=True):
        record_scene(meal, path, subject=path.stem, compression=Compression(), force=True)
    yield "`worktop --help`", _timed(folder, "--help")
    yield (
        "Importing the client",
        _timed(folder, "-c", "from worktop.service import subscribe", program=[sys.executable]),
    )
    seconds = sum(meal.duration_s for meal in meals)
    yield (
        f"`train`, {seconds:.0f} s of video",
        _timed(folder, "train", *paths, "-o", folder / "model", "--force"),
    )
    yield from _on_one(folder, paths[0], folder / "model", f"{meals[0].duration_s:.0f} s of video")
    if (data / SALADS).is_dir():
        salads = salad_recordings(data, scratch, Workshop(scratch / "cache", jobs=1))
        yield (
            f"`train`, {len(salads)} real salads",
            _timed(folder, "train", *salads, "-o", folder / "salads", "--force"),
        )


def _timed(folder: Path, *arguments: object, program: Sequence[str] = _WORKTOP) -> str:
    """Wall time with an empty cache, and the peak memory of the largest process."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder / f"cache-{time.monotonic_ns()}")}
    command = [sys.executable, "-c", _METER, *program, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise WorktopError(f"`{arguments[0]}` failed: {done.stderr[-500:]}")
    seconds, kilobytes = map(float, done.stdout.split())
    return f"{seconds:.2f} s, {kilobytes / 1024:.0f} MB"
