"""Which frames a resting camera sends."""

from worktop.models.inputs import nanoseconds

_TENTH_NS = nanoseconds(0.1)
_LONGEST_GAP_NS = nanoseconds(0.15)  # uneven stamps must not make the camera seem silent


class Thinning:
    """The last of each tenth of a second, whose wait for radio packets a heartbeat ends soonest."""

    def __init__(self) -> None:
        self._last_ns = self._kept_ns = -(2**62)

    def keeps(self, time_ns: int) -> bool:
        next_ns, self._last_ns = 2 * time_ns - self._last_ns, time_ns
        if next_ns // _TENTH_NS > time_ns // _TENTH_NS or time_ns - self._kept_ns > _LONGEST_GAP_NS:
            self._kept_ns = time_ns
        return self._kept_ns == time_ns
