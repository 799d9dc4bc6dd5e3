"""Simulated meals, one for each cook."""

from worktop.models.training.example import Example
from worktop.service.recordings import Compression
from worktop.tools.bench.meals import simulated_meals
from worktop.tools.bench.thesis.comparison import Bench

WIDTH_PX = 320
FLOW_WIDTH_PX = 160
"""Farnebäck flow then costs what DIS does, whose noise defeats the thesis's barely smoothed accelerations."""


def meals(bench: Bench, cooks: int, *, depth: bool) -> list[Example]:
    folder = bench.scratch / ("meals-with-depth" if depth else "meals")
    return simulated_meals(
        range(1, cooks + 1), folder, bench.workshop, width_px=WIDTH_PX, compression=Compression(depth=depth)
    )
