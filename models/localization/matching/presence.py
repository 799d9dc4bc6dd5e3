"""Whether a utensil is in view at all (thesis 8.2.1)."""

import math

_UNRELATED = 0.4  # the likeliest of many tracks fits a little by chance, but less than this
_NATS_PER_S = 6.0
_SUREST_ABSENT, _AT_FIRST, _SUREST_PRESENT = -2.0, 2.0, 4.0
_LIVELY_M_S = 0.1
_MEMORY_S = 1.5


class Presence:
    """Belief falls while the sensor moves and no track moves like it, and rises while one does."""

    def __init__(self) -> None:
        self._log_odds = _AT_FIRST
        self._felt = self._unexplained = 0.0

    @property
    def probability(self) -> float:
        return 1 / (1 + math.exp(-self._log_odds))

    def update(
        self, agreement: float, felt_m_s2: float, missed_m_s2: float, speed_m_s: float, elapsed_s: float
    ) -> None:
        """`felt_m_s2` is the sensor's norm less gravity, and `missed_m_s2` less that of its likely track."""
        share = 1 - math.exp(-elapsed_s / _MEMORY_S)
        self._felt += share * (felt_m_s2**2 - self._felt)
        self._unexplained += share * (missed_m_s2**2 - self._unexplained)
        if speed_m_s > _LIVELY_M_S:
            support = agreement + 1.5 * max(self._felt - self._unexplained, 0) / (self._felt + 1)
            self._log_odds += _NATS_PER_S * elapsed_s * (support - _UNRELATED)
            self._log_odds = min(max(self._log_odds, _SUREST_ABSENT), _SUREST_PRESENT)
