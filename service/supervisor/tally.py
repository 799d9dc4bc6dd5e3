"""A process's counts, carried across its restarts, and their recent rates."""

from collections import Counter, deque
from collections.abc import Mapping
from itertools import islice

MAX_NAMES = 128
RATE_REPORTS = 15
"""About three seconds' worth."""


class Tally:
    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self._recent: deque[tuple[int, Mapping[str, int]]] = deque(maxlen=RATE_REPORTS)

    def update(self, time_ns: int, counts: Mapping[str, int]) -> None:
        """`counts` are totals since the process last started."""
        counts = dict(islice(counts.items(), MAX_NAMES))
        before = self._recent[-1][1] if self._recent else {}
        for name, count in counts.items():
            if name in self.totals or len(self.totals) < MAX_NAMES:
                self.totals[name] += max(0, count - before.get(name, 0))
        self._recent.append((time_ns, counts))

    def restart(self) -> None:
        self._recent.clear()

    def rates_hz(self) -> dict[str, float]:
        rates = dict.fromkeys(self.totals, 0.0)
        if self._recent:
            (first_ns, first), (last_ns, last) = self._recent[0], self._recent[-1]
            for name in rates.keys() & last.keys() if last_ns > first_ns else ():
                rates[name] = max(0, last[name] - first.get(name, 0)) * 1e9 / (last_ns - first_ns)
        return rates

    def dropped(self) -> int:
        return sum(count for name, count in self.totals.items() if "dropped" in name or "lost" in name)
