"""Follows one transmitter through retries, losses, wraps and sleep."""

from collections import Counter, deque
from itertools import groupby

import numpy as np

from worktop.drivers.wax3.packet import INDEX_PERIOD, Packet
from worktop.drivers.wax3.timeline import Timeline
from worktop.models.arrays import Ints
from worktop.models.inputs import NS_PER_S

_QUEUE_SAMPLES = 256
"""A transmitter cannot repeat anything older."""
_STILL_BEFORE_SLEEP_NS = 4 * NS_PER_S
_GAP_TOLERANCE_NS = NS_PER_S // 2
_CLOSEST_NS = 1000


class Transmitter:
    def __init__(self, counts: Counter[str]) -> None:
        self.rate_hz = 0.0
        self._counts = counts
        self._timeline: Timeline | None = None
        self._next_index = 0
        self._recent: deque[list[int]] = deque(maxlen=_QUEUE_SAMPLES)
        self._last_ns = -(2**62)

    def hear(self, packets: list[Packet], arrival_ns: int) -> tuple[Ints, Ints]:
        """Times and (samples, 3) counts of what is new in packets that arrived together."""
        # All are placed before any is stamped, since only the last of a backlog shows how old it is.
        placed = [self._place(packet, arrival_ns) for packet in packets]
        times_ns = [np.empty(0, np.int64)]
        for timeline, spell in groupby(placed, key=lambda part: part[0]):
            indices = np.concatenate([part[1] for part in spell])
            if len(indices):
                times_ns.append(timeline.stamp(indices).astype(np.int64))
        return self._in_order(np.concatenate(times_ns), np.vstack([part[2] for part in placed]), arrival_ns)

    def _place(self, packet: Packet, arrival_ns: int) -> tuple[Timeline, Ints, Ints]:
        """The spell awake that a packet belongs to, and its new samples with unwrapped indices."""
        jump = (packet.sequence_id - self._next_index + INDEX_PERIOD // 2) % INDEX_PERIOD - INDEX_PERIOD // 2
        ahead = len(packet.counts) + packet.outstanding - 1
        timeline = self._timeline
        if timeline is None or not self._continues(
            packet, jump, timeline.lateness_ns(self._next_index + jump + ahead, arrival_ns)
        ):
            timeline, jump = self._wake(packet), 0
        timeline.observe(self._next_index + jump + ahead, arrival_ns)
        if jump > 0:
            self._counts["lost_samples"] += jump
            self._next_index += jump
            self._recent.clear()
        fresh = packet.counts[max(-jump, 0) :]
        self._counts["repeated_samples"] += len(packet.counts) - len(fresh)
        indices = self._next_index + np.arange(len(fresh))
        self._next_index += len(fresh)
        self._recent.extend(fresh.tolist())
        return timeline, indices, fresh

    def _continues(self, packet: Packet, jump: int, lateness_ns: float) -> bool:
        """A wake can land on any index, so the time and the values must agree too."""
        if packet.rate_hz != self.rate_hz or lateness_ns > _STILL_BEFORE_SLEEP_NS:
            return False
        if jump > 0:
            return abs(lateness_ns) < _GAP_TOLERANCE_NS
        if jump == 0:
            return True
        heard = list(self._recent)[jump:][: len(packet.counts)]
        return -jump <= len(self._recent) and heard == packet.counts[: len(heard)].tolist()

    def _wake(self, packet: Packet) -> Timeline:
        nominal_ns = NS_PER_S / packet.rate_hz
        known = self._timeline if packet.rate_hz == self.rate_hz else None
        self._timeline = Timeline(nominal_ns, known.period_ns if known else nominal_ns)
        self.rate_hz = packet.rate_hz
        self._next_index = packet.sequence_id
        self._recent.clear()
        self._counts["wakes"] += 1
        return self._timeline

    def _in_order(self, times_ns: Ints, counts: Ints, arrival_ns: int) -> tuple[Ints, Ints]:
        """Where spells overlap, squeeze them between the last stamp given out and the arrival."""
        ramp_ns = _CLOSEST_NS * np.arange(1, len(times_ns) + 1)
        latest_ns = np.minimum.accumulate((times_ns - ramp_ns)[::-1])[::-1]
        times_ns = np.maximum(latest_ns, self._last_ns) + ramp_ns
        fits = times_ns <= arrival_ns
        self._counts["lost_samples"] += int((~fits).sum())
        self._last_ns = int(times_ns[fits].max(initial=self._last_ns))
        return times_ns[fits], counts[fits]
