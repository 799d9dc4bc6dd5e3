"""How a WAX3 with factory settings sleeps, batches, loses and repeats its readings."""

from collections.abc import Iterator

import numpy as np

from worktop.drivers.simulator.accelerometers import RATE_HZ, Readings
from worktop.drivers.wax3.packet import COUNTS_PER_G, encode
from worktop.models.arrays import Ints
from worktop.models.inputs import nanoseconds

_WAKE_COUNTS, _STILL_COUNTS = COUNTS_PER_G // 4, COUNTS_PER_G // 8
_STILL_SAMPLES = 4 * RATE_HZ
_INTERVAL_S, _JITTER_S = 0.125, 0.033
_PACKET_SAMPLES, _QUEUE_SAMPLES = 20, 240
_LOST_PACKET, _LOST_ACKNOWLEDGEMENT = 0.02, 0.02
_FADE_STARTS, _FADE_ENDS = 0.004, 0.3
"""Chances, per packet, that a body starts and stops blocking the link."""


def waking_spans(counts: Ints) -> Iterator[tuple[int, int]]:
    """The half-open spans of samples for which the device is awake. It starts asleep."""
    samples = counts.tolist()
    woke, moved = None, 0
    for index, sample in enumerate(samples):
        change = max(abs(now - then) for now, then in zip(sample, samples[moved], strict=True))
        if woke is None:
            if change > _WAKE_COUNTS:
                woke = moved = index
        elif change > _STILL_COUNTS:
            moved = index
        elif index - moved >= _STILL_SAMPLES:
            yield woke, index
            woke, moved = None, index
    if woke is not None:
        yield woke, len(samples)


def transmit(device_id: int, readings: Readings, rng: np.random.Generator) -> Iterator[tuple[int, bytes]]:
    """The frames that reach the serial port, each with its arrival time in nanoseconds."""
    times_s, counts = readings
    faded = False
    for woke, slept in waking_spans(counts):
        now_s, oldest = float(times_s[woke]), woke
        while (now_s := now_s + _INTERVAL_S + rng.uniform(0, _JITTER_S)) < times_s[slept - 1]:
            sampled = int(times_s.searchsorted(now_s))
            oldest = max(oldest, sampled - _QUEUE_SAMPLES)
            end = min(sampled, oldest + _PACKET_SAMPLES)
            faded = rng.uniform() < (1 - _FADE_ENDS if faded else _FADE_STARTS)
            if faded or rng.uniform() < _LOST_PACKET:
                continue
            frame = encode(device_id, oldest - woke, counts[oldest:end], outstanding=sampled - end)
            yield nanoseconds(now_s + 0.003 + rng.exponential(0.002)), frame
            if rng.uniform() >= _LOST_ACKNOWLEDGEMENT:
                oldest = end
