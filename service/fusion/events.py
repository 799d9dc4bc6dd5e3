"""Turns the steady label into `started` and `ended` events."""

from worktop.models.inputs import NS_PER_S
from worktop.models.labels import NULL
from worktop.service.messages import Event, Reason

MAX_GAP_NS = 5 * NS_PER_S
"""Nobody knows what happened during a longer gap between results, such as a suspend."""


class Events:
    """Every `started` gets one `ended`, and only an end that was seen is `finished`."""

    def __init__(self) -> None:
        self._open: Event | None = None
        self._time_ns = 0
        self._posterior_sum, self._moments = 0.0, 0

    def update(
        self, time_ns: int, label: str | None, posterior: float = 1, *, seen: bool = True
    ) -> list[Event]:
        """`label` is None when nothing can be told. Unless `seen`, a change of label proves no end."""
        events = [] if 0 <= time_ns - self._time_ns <= MAX_GAP_NS else self.close("lost")
        self._time_ns = time_ns
        if self._open and self._open.label != label:
            events += self.close("finished" if seen and label is not None else "lost")
        if not self._open and label is not None and label != NULL:
            self._open = Event(
                time_ns=time_ns,
                kind="started",
                label=label,
                id=f"{label}@{time_ns}",
                start_ns=time_ns,
                confidence=posterior,
            )
            self._posterior_sum, self._moments = 0, 0
            events.append(self._open)
        self._posterior_sum += posterior
        self._moments += 1
        return events

    def close(self, reason: Reason) -> list[Event]:
        started, self._open = self._open, None
        ending = {"time_ns": self._time_ns, "kind": "ended", "reason": reason}
        ending["confidence"] = self._posterior_sum / max(1, self._moments)
        return [started.model_copy(update=ending)] if started else []
