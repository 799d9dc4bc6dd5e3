"""What a tracker is, and the geometry that trackers share."""

from typing import NamedTuple, Protocol

import numpy as np

from worktop.models.arrays import Bools, Floats, Ints, compiled
from worktop.models.tracking.view import View


class Bounds(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def contain(self, points: Floats) -> Bools:
        x, y = points.T
        return np.asarray((x >= self.left) & (x < self.right) & (y >= self.top) & (y < self.bottom))


class Tracker(Protocol):
    def advance(self, view: View, heads: Floats) -> tuple[Ints, Floats]:
        """Carry the (tracks, 2) `heads` into this view.

        Returns the indices of the tracks that go on, in order, and their positions followed by those
        of any new tracks.
        """


class Lattice:
    """A regular grid of places where tracks may start."""

    def __init__(self, bounds: Bounds, spacing_px: float) -> None:
        self._spacing_px = float(spacing_px)
        columns = max(1, int((bounds.right - bounds.left) / spacing_px))
        rows = max(1, int((bounds.bottom - bounds.top) / spacing_px))
        xs = (bounds.left + bounds.right + spacing_px * (1 - columns)) / 2 + spacing_px * np.arange(columns)
        ys = (bounds.top + bounds.bottom + spacing_px * (1 - rows)) / 2 + spacing_px * np.arange(rows)
        self._nodes = np.stack(np.meshgrid(xs, ys), axis=-1).astype(np.float32)

    def __len__(self) -> int:
        return self._nodes.size // 2

    def vacant(self, heads: Floats, radius_px: float) -> Floats:
        """The nodes with no track within `radius_px`, which is at most the spacing."""
        return _vacant(self._nodes, self._spacing_px, heads, float(radius_px))


@compiled
def _vacant(nodes: Floats, spacing: float, heads: Floats, radius: float) -> Floats:
    rows, columns, _ = nodes.shape
    taken = np.zeros((rows, columns), np.bool_)
    for track in range(len(heads)):
        x, y = heads[track, 0], heads[track, 1]
        column = round((x - nodes[0, 0, 0]) / spacing)
        row = round((y - nodes[0, 0, 1]) / spacing)
        for r in range(max(row - 1, 0), min(row + 2, rows)):
            for c in range(max(column - 1, 0), min(column + 2, columns)):
                taken[r, c] |= (nodes[r, c, 0] - x) ** 2 + (nodes[r, c, 1] - y) ** 2 <= radius**2
    free = np.empty((rows * columns, 2), np.float32)
    count = 0
    for r in range(rows):
        for c in range(columns):
            free[count, 0], free[count, 1] = nodes[r, c, 0], nodes[r, c, 1]
            count += not taken[r, c]
    return free[:count]


@compiled
def nearest(points: Floats, others: Floats) -> Ints:
    """For each point, the index of the closest of `others`, of which there is at least one."""
    found = np.zeros(len(points), np.int64)
    for index in range(len(points)):
        least = np.inf
        for other in range(len(others)):
            gap = (points[index, 0] - others[other, 0]) ** 2 + (points[index, 1] - others[other, 1]) ** 2
            if gap < least:
                least, found[index] = gap, other
    return found


def values_at(image: np.ndarray, points: Floats, scale: float) -> np.ndarray:
    """The pixels under points inside the frame; one of the image's pixels is `scale` of theirs."""
    columns = np.minimum((points[:, 0] / scale).astype(np.intp), image.shape[1] - 1)
    rows = np.minimum((points[:, 1] / scale).astype(np.intp), image.shape[0] - 1)
    return np.asarray(image[rows, columns])
