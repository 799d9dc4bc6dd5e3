"""Describers of all the flow in the last fraction of a second. The camera's own motion is part of it."""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.features.motion.metronome import COARSE_WIDTH_PX, Metronome
from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.models.settings import REFERENCE_WIDTH_PX
from worktop.models.tracking.view import View, shrink

_MIN_CHANGE = 8  # grey levels; where the picture changes less, flow is a guess
_MIN_SPEED = 0.03  # frame widths a second; what changes without moving is flicker
_MIN_PIXELS = 8


class Motion(NamedTuple):
    """One frame's motion on the coarse picture."""

    velocity: Floats
    """(height, width, 2) in frame widths a second."""
    change: Floats
    """(height, width) in grey levels a second."""
    rows: Ints
    columns: Ints
    """The pixels that changed and moved."""
    elapsed_s: float


def motion_in(view: View) -> Motion | None:
    """None if next to nothing moves."""
    if view.before is None or view.flow is None:
        return None
    change = shrink(view.grey, COARSE_WIDTH_PX).astype(np.float32) - shrink(view.before, COARSE_WIDTH_PX)
    flow = np.asarray(cv2.resize(view.flow, change.shape[::-1], interpolation=cv2.INTER_LINEAR))
    velocity = flow * np.float32(view.scale / REFERENCE_WIDTH_PX / view.elapsed_s)
    moving = np.hypot(velocity[..., 0], velocity[..., 1]) > _MIN_SPEED
    rows, columns = np.nonzero(moving & (np.abs(change) >= _MIN_CHANGE))
    if len(rows) < _MIN_PIXELS:
        return None
    return Motion(velocity, change / np.float32(view.elapsed_s), rows, columns, view.elapsed_s)


class SegmentDescriber(ABC):
    """Sums up each frame once, and at each tick joins the sums of the last `span_s` into a descriptor."""

    def __init__(self, rate_hz: float, span_s: float, size: int) -> None:
        self._metronome = Metronome(rate_hz)
        self._span_ns = nanoseconds(span_s)
        self._size = size
        self._segment: deque[tuple[int, Floats]] = deque()
        self._previous: Motion | None = None

    @abstractmethod
    def sums(self, motion: Motion, previous: Motion | None) -> Floats: ...

    @abstractmethod
    def descriptor(self, sums: Floats, times_s: Floats) -> Floats:
        """From the stacked sums of the segment's frames, and their times."""

    def describe(self, view: View) -> Floats:
        motion = motion_in(view)
        if motion is not None:
            self._segment.append((view.time_ns, self.sums(motion, self._previous) * view.elapsed_s))
        self._previous = motion
        while self._segment and self._segment[0][0] <= view.time_ns - self._span_ns:
            self._segment.popleft()
        ticks = len(self._metronome.ticks(view))
        if not (ticks and self._segment):
            return np.empty((0, self._size), np.float16)
        times_ns, sums = map(np.array, zip(*self._segment, strict=True))
        descriptor = self.descriptor(sums, (times_ns - view.time_ns) / NS_PER_S)
        return np.tile(descriptor.astype(np.float16), (ticks, 1))
