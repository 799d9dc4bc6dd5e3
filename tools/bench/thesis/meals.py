"""Simulated meals, one for each cook."""

from pathlib import Path

from worktop.drivers.simulator import Meal
from worktop.models.training.example import Example
from worktop.service.config import Config
from worktop.service.recordings import Compression
from worktop.tools.bench.thesis.comparison import Bench
from worktop.tools.learning.examples import load_examples
from worktop.tools.simulation import record_scene

WIDTH_PX = 320
FLOW_WIDTH_PX = 160
"""Farnebäck flow then costs what DIS does, whose noise defeats the thesis's barely smoothed accelerations."""


def meals(bench: Bench, cooks: int, *, depth: bool) -> list[Example]:
    folder = bench.scratch / ("meals-with-depth" if depth else "meals")
    tasks = [(cook, depth, folder / f"cook{cook}.mcap") for cook in range(1, cooks + 1)]
    bench.workshop.map("simulating meals", _record, tasks)
    return load_examples([folder], Config())


def _record(cook: int, depth: bool, path: Path) -> None:
    meal = Meal(cook, width_px=WIDTH_PX)
    record_scene(meal, path, subject=f"cook{cook}", compression=Compression(depth=depth), force=True)
