"""Simulated meals, one for each cook."""

from pathlib import Path

from worktop.drivers.simulator import Meal
from worktop.models.training.example import Example
from worktop.service.config import Config
from worktop.service.recordings import Compression
from worktop.tools.bench.thesis.comparison import Bench
from worktop.tools.learning.examples import load_examples
from worktop.tools.simulation import record_scene


def meals(bench: Bench, cooks: int, *, width_px: int, depth: bool) -> list[Example]:
    folder = bench.scratch / f"meals-{width_px}-{depth}"
    tasks = [(cook, width_px, depth, folder / f"cook{cook}.mcap") for cook in range(1, cooks + 1)]
    bench.workshop.map("simulating meals", _record, tasks)
    return load_examples([folder], Config())


def _record(cook: int, width_px: int, depth: bool, path: Path) -> None:
    meal = Meal(cook, width_px=width_px)
    record_scene(meal, path, subject=f"cook{cook}", compression=Compression(depth=depth), force=True)
