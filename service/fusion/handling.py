"""Turns each utensil's `in_use` into `picked_up` and `put_down`."""

from worktop.models.inputs import nanoseconds
from worktop.service.fusion.events import MAX_GAP_NS
from worktop.service.messages import Handling, Reason

PICK_UP_NS = nanoseconds(1.5)
"""A knock on the table keeps a utensil in use for a second."""
PUT_DOWN_NS = nanoseconds(1)


class Hands:
    """Every `picked_up` gets one `put_down`, and only one that was sensed is `finished`."""

    def __init__(self) -> None:
        self._held: dict[str, Handling] = {}
        self._differs_since_ns: dict[str, int] = {}
        self._time_ns = 0

    def update(self, time_ns: int, in_use: dict[str, bool] | None) -> list[Handling]:
        """`in_use` is None while the receiver is out."""
        unbroken = in_use is not None and time_ns - self._time_ns <= MAX_GAP_NS
        changes = [] if unbroken else self.close("lost")
        self._time_ns = time_ns
        for name, used in (in_use or {}).items():
            if used == (name in self._held):
                self._differs_since_ns.pop(name, None)
                continue
            since_ns = self._differs_since_ns.setdefault(name, time_ns)
            if time_ns - since_ns >= (PICK_UP_NS if used else PUT_DOWN_NS):
                del self._differs_since_ns[name]
                changes.append(self._pick_up(name, since_ns) if used else self._put_down(name, "finished"))
        return changes

    def close(self, reason: Reason) -> list[Handling]:
        self._differs_since_ns.clear()
        return [self._put_down(name, reason) for name in list(self._held)]

    def _pick_up(self, name: str, start_ns: int) -> Handling:
        self._held[name] = Handling(
            time_ns=self._time_ns, kind="picked_up", utensil=name, id=f"{name}#{start_ns}", start_ns=start_ns
        )
        return self._held[name]

    def _put_down(self, name: str, reason: Reason) -> Handling:
        ending = {"time_ns": self._time_ns, "kind": "put_down", "reason": reason}
        return self._held.pop(name).model_copy(update=ending)
