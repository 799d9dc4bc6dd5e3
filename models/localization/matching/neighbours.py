"""Means over neighbouring tracks, by way of a coarse grid."""

import numpy as np

from worktop.models.arrays import Floats, Ints, compiled

_CELL_PX = 32


class Neighbours:
    def __init__(self, heads: Floats) -> None:
        columns, rows = (heads * (1 / _CELL_PX)).astype(np.int64).T
        self._shape = int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1
        self._cells = rows * self._shape[1] + columns

    def means(self, values: Floats) -> Floats:
        """For each track, the mean of the values in its own cell and, less so, in the eight around it."""
        return _means(self._cells, values, *self._shape)


@compiled
def _means(cells: Ints, values: Floats, rows: int, columns: int) -> Floats:
    sums = np.zeros((2, rows + 2, columns + 2), np.float32)
    for track, cell in enumerate(cells):
        sums[0, cell // columns + 1, cell % columns + 1] += values[track]
        sums[1, cell // columns + 1, cell % columns + 1] += 1
    means = np.empty(rows * columns, np.float32)
    for row in range(rows):
        for column in range(columns):
            total = count = np.float32(0)
            for down in range(3):
                for right in range(3):
                    weight = np.float32((1 + down % 2) * (1 + right % 2))
                    total += weight * sums[0, row + down, column + right]
                    count += weight * sums[1, row + down, column + right]
            means[row * columns + column] = total / count
    return means[cells]
