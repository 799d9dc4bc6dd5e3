"""Sums over neighbouring tracks, by way of a coarse grid."""

import cv2
import numpy as np

from worktop.models.arrays import Floats, Ints, compiled

_CELL_PX = 32
_POOL_PX = 50
_POOL_FLOOR = 0.005  # in (m/s)²: less motion than this is noise
_POOL = np.exp(-0.5 * (np.arange(-6, 7) * _CELL_PX / _POOL_PX) ** 2).astype(np.float32)


class Neighbours:
    def __init__(self, heads: Floats) -> None:
        columns, rows = (heads * (1 / _CELL_PX)).astype(np.int64).T
        self._shape = int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1
        self._cells = rows * self._shape[1] + columns

    def pooled(self, velocities_m_s: Floats) -> Floats:
        """For each track, the velocity of whatever moves most around it.

        Tracks slip off a small, fast hand, but some track near by is always on it.
        """
        weights = _energies(velocities_m_s)[:, None]
        sums = _gathered(self._cells, np.hstack((weights * velocities_m_s, weights)), *self._shape)
        sums = np.asarray(cv2.sepFilter2D(sums, -1, _POOL, _POOL, borderType=cv2.BORDER_CONSTANT))
        around = sums.reshape(-1, 4).take(self._cells, axis=0)
        return np.asarray(around[:, :3] / (around[:, 3:] + _POOL_FLOOR))

    def means(self, values: Floats) -> Floats:
        """For each track, the mean of the values in its own cell and, less so, in the eight around it."""
        return _means(self._cells, values, *self._shape)


def dominant(velocities_m_s: Floats) -> Floats:
    """(1, 3): the velocity of whatever moves most in the whole picture."""
    weights = _energies(velocities_m_s)
    return np.asarray(weights[None] @ velocities_m_s / (weights.sum() + _POOL_FLOOR))


def _energies(velocities_m_s: Floats) -> Floats:
    return np.asarray(np.square(velocities_m_s[:, 0]) + np.square(velocities_m_s[:, 1]))


@compiled
def _gathered(cells: Ints, values: Floats, rows: int, columns: int) -> Floats:
    sums = np.zeros((rows * columns, values.shape[1]), np.float32)
    for track, cell in enumerate(cells):
        for channel in range(values.shape[1]):
            sums[cell, channel] += values[track, channel]
    return sums.reshape(rows, columns, values.shape[1])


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
