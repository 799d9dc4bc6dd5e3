"""Maps a camera's own timestamps to the host's clock."""

from collections import deque

from worktop.models.inputs import NS_PER_S

_REMEMBERED_FRAMES = 60
_JUMP_NS = NS_PER_S // 2


class DeviceClock:
    """The promptest recent frame gives the offset, so that stamps keep the camera's even spacing."""

    def __init__(self) -> None:
        self._offsets_ns: deque[int] = deque(maxlen=_REMEMBERED_FRAMES)
        self._last_device_ns = 0

    @property
    def steady(self) -> bool:
        """Whether the last timestamp followed from the one before it, with no wrap or reset between."""
        return len(self._offsets_ns) > 1

    def host_ns(self, device_ns: int, arrival_ns: int) -> int:
        """Rises with `arrival_ns`, and is never later."""
        offset_ns = arrival_ns - device_ns
        jumped = abs(offset_ns - min(self._offsets_ns, default=offset_ns)) > _JUMP_NS
        if jumped or device_ns <= self._last_device_ns:
            self._offsets_ns.clear()
        self._last_device_ns = device_ns
        self._offsets_ns.append(offset_ns)
        return device_ns + min(self._offsets_ns)
