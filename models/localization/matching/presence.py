"""Whether a utensil is in view at all (thesis 8.2.1)."""

import math

from worktop.models.accelerometers import GRAVITY_M_S2

# The likeliest of many tracks fits a little by chance, but less than this.
_UNRELATED_DIRECTION, _UNRELATED_NORM = 0.48, 0.05
_NATS_PER_S = 25.0
_SUREST_ABSENT, _SUREST_PRESENT = -5.0, 7.0
_LIVELY_M_S = 0.2
_MEMORY_S, _NORM_FLOOR_M_S2 = 2.0, 0.3


class Presence:
    """Belief falls while the sensor moves and no track moves like it, and rises while one does.

    It starts at even odds, and carries over from one use to the next.
    """

    def __init__(self, overhead: float) -> None:
        self._overhead = overhead
        self._log_odds = 0.0
        self._seen = self._felt = self._both = 0.0

    @property
    def probability(self) -> float:
        return 1 / (1 + math.exp(-self._log_odds))

    def update(
        self, agreement: float, seen_m_s2: float, felt_m_s2: float, speed_m_s: float, elapsed_s: float
    ) -> None:
        """From above it goes by the likely tracks' `agreement` in direction, and from the side by norms."""
        by_direction = agreement - _UNRELATED_DIRECTION
        by_norm = (
            self._correlation(seen_m_s2 - GRAVITY_M_S2, felt_m_s2 - GRAVITY_M_S2, elapsed_s) - _UNRELATED_NORM
        )
        support = self._overhead * by_direction + (1 - self._overhead) * by_norm
        self._log_odds += _NATS_PER_S * elapsed_s * support * speed_m_s / (speed_m_s + _LIVELY_M_S)
        self._log_odds = min(max(self._log_odds, _SUREST_ABSENT), _SUREST_PRESENT)

    def _correlation(self, seen: float, felt: float, elapsed_s: float) -> float:
        share, floor = 1 - math.exp(-elapsed_s / _MEMORY_S), _NORM_FLOOR_M_S2**2
        self._seen += share * (seen * seen - self._seen)
        self._felt += share * (felt * felt - self._felt)
        self._both += share * (seen * felt - self._both)
        return self._both / math.sqrt((self._seen + floor) * (self._felt + floor))
