"""Trajectories from a grid, carried by dense flow (thesis 3.3.2)."""

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled
from worktop.models.settings.sensing import TrackingSettings
from worktop.models.tracking.tracker import Bounds, Lattice
from worktop.models.tracking.view import View

_CROWDED = 2  # tracks to a node


class GridTracker:
    """Tracks end when they leave the bounds or run into an older one, and start where there are none.

    Hands sweep tracks into heaps, so that over hours there would be ever more. Unlike the thesis,
    a crowded frame therefore merges them at a greater distance.
    """

    def __init__(self, settings: TrackingSettings, bounds: Bounds) -> None:
        self._settings = settings
        self._bounds = bounds
        self._lattice = Lattice(bounds, settings.grid_px)

    def advance(self, view: View, heads: Floats) -> tuple[Ints, Floats]:
        kept: Ints = np.arange(len(heads))
        if view.flow is not None:
            heads = _carried(heads, view.flow, view.scale)
            crowding = max(1.0, len(heads) / (_CROWDED * len(self._lattice)))
            inside = np.flatnonzero(self._bounds.contain(heads))
            kept = inside[_apart(heads[inside], self._settings.merge_px * crowding**4)]
            heads = heads[kept]
        return kept, np.concatenate((heads, self._lattice.vacant(heads, self._settings.grid_px)))


@compiled
def _carried(heads: Floats, flow: Floats, scale: float) -> Floats:
    """Each point moved by the flow under it, interpolated."""
    height, width, _ = flow.shape
    moved = np.empty_like(heads)
    for track in range(len(heads)):
        x = min(max((heads[track, 0] + 0.5) / scale - 0.5, 0.0), width - 1.001)
        y = min(max((heads[track, 1] + 0.5) / scale - 0.5, 0.0), height - 1.001)
        column, row = int(x), int(y)
        right, down = x - column, y - row
        for axis in range(2):
            above = flow[row, column, axis] * (1 - right) + flow[row, column + 1, axis] * right
            below = flow[row + 1, column, axis] * (1 - right) + flow[row + 1, column + 1, axis] * right
            moved[track, axis] = heads[track, axis] + scale * (above * (1 - down) + below * down)
    return moved


@compiled
def _apart(heads: Floats, radius: float) -> Ints:
    """The tracks that are not within `radius` of an earlier one that is kept."""
    kept = np.empty(len(heads), np.int64)
    xs, ys = np.empty(len(heads), np.float32), np.empty(len(heads), np.float32)
    limit = np.float32(radius * radius)
    count = 0
    for track in range(len(heads)):
        x, y = heads[track, 0], heads[track, 1]
        close = False
        for other in range(count):
            close |= (xs[other] - x) * (xs[other] - x) + (ys[other] - y) * (ys[other] - y) < limit
        if not close:
            kept[count], xs[count], ys[count] = track, x, y
            count += 1
    return kept[:count]
