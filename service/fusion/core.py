"""Sensor messages in, result messages out. The node and `predict` both run this one object."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from worktop.models.accelerometers import LONG_AGO_NS
from worktop.models.inputs import NS_PER_S, Input, Samples
from worktop.models.results import Recognition, Sensing, Status
from worktop.models.rig import Rig
from worktop.service.bus.payloads import to_input
from worktop.service.bus.wire import Malformed, Stamper
from worktop.service.fusion.batteries import Batteries
from worktop.service.fusion.events import Events
from worktop.service.fusion.handling import Hands
from worktop.service.fusion.recognizer import Recognizer, Understudy
from worktop.service.messages import Activity, Event, Frame, Health, Message, Result, SensorMessage, Utensils
from worktop.service.recipes.guide import Guide, Place


class Fusion:
    """Knows no sockets, files or clocks, so the same messages in the same order give the same results."""

    def __init__(
        self,
        rig: Rig,
        recognizer: Recognizer,
        stamper: Stamper,
        batteries: Batteries,
        guide: Guide | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Faults, which `health` reports together with the pipeline's."""
        self.alerts: dict[str, str] = {}
        """By cause, so that whoever raised one can withdraw it."""
        self.guide = guide or Guide({}, Place())
        self.guide.know(recognizer.classes)
        self.camera_paused = False
        self.sensing: Sensing | None = None
        """The latest."""
        self._utensils = rig.utensils
        self._recognizer = recognizer
        self._understudy: Understudy | None = None
        self._stamp = stamper
        self._batteries = batteries
        self._events = Events()
        self._hands = Hands()
        self._sensed_ns = self._recognized_ns = LONG_AGO_NS
        self._same_model = True

    @property
    def needs_depth(self) -> bool:
        latest = self._understudy.recognizer if self._understudy else self._recognizer
        return any(r.pipeline.settings.localization.depth == "measured" for r in (self._recognizer, latest))

    def input_of(self, message: Message) -> Input | None:
        """None for a message that is not for the pipeline, or whose buffers are malformed."""
        if isinstance(message, SensorMessage) and not (self.camera_paused and isinstance(message, Frame)):
            try:
                return to_input(message)
            except Malformed:
                self.counts["malformed_messages"] += 1
        return None

    def push(self, item: Input) -> list[Result]:
        if isinstance(item, Samples):
            self._batteries.hear(item.utensil, int(item.times_ns[-1]))
        messages = list(self._messages(self._recognizer.pipeline.push(item)))
        if self._understudy:
            self._understudy.push(item, self._recognized_ns)
            if self._understudy.ready:
                messages += self._hand_over(self._understudy)
        return messages

    def finish(self) -> list[Result]:
        """At shutdown, or at the clean end of a recording."""
        messages = list(self._messages(self._recognizer.pipeline.finish()))
        messages += map(self._stamp, self._hands.close("shutdown"))
        return [*messages, *self._told(self._events.close("shutdown"))]

    def recipe_news(self, time_ns: int) -> list[Result]:
        """The recipe's progress, if it has changed since it was last published."""
        return list(map(self._stamp, self.guide.news(time_ns)))

    def rehearse(self, recognizer: Recognizer) -> None:
        """Change to this recognizer as soon as it has seen a whole window."""
        self._understudy = Understudy(recognizer, self._recognizer)

    def _hand_over(self, understudy: Understudy) -> list[Result]:
        self.counts.update(self._recognizer.pipeline.counts)
        self.counts.subtract(understudy.recognizer.pipeline.counts)
        self.counts["model_changes"] += 1
        self._recognizer, self._understudy, self._same_model = understudy.recognizer, None, False
        self.guide.know(self._recognizer.classes)
        return list(self._messages(understudy.recent))

    def _messages(self, results: Iterable[Sensing | Recognition]) -> Iterator[Result]:
        # Only after a change of model can a result be one that has been published already.
        for result in results:
            if isinstance(result, Sensing):
                if result.time_ns > self._sensed_ns:
                    yield from self._sensed(result)
            elif result.time_ns > self._recognized_ns:
                yield from self._recognized(result)

    def _recognized(self, result: Recognition) -> Iterator[Result]:
        posterior = None
        if result.posterior is not None:
            posterior = dict(zip(self._recognizer.classes, result.posterior.tolist(), strict=True))
        activity = self._stamp.new(
            Activity,
            time_ns=result.time_ns,
            label=result.label,
            posterior=posterior,
            status=result.status,
            moving=result.moving,
        )
        yield activity
        confidence = (posterior or {}).get(result.label or "", 0)
        events = self._events.update(result.time_ns, result.label, confidence, seen=self._same_model)
        yield from self._told(events)
        if self.guide.see(activity) or events:
            yield from self.recipe_news(result.time_ns)
        self._recognized_ns, self._same_model = result.time_ns, True

    def _told(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            self.guide.hear(event)
            yield self._stamp(event)

    def _sensed(self, sensing: Sensing) -> Iterator[Result]:
        status = _status(sensing)
        columns = sensing.in_use.tolist(), sensing.locations_px.tolist(), sensing.confidence.tolist()
        utensils = {}
        for name, in_use, (x_px, y_px), confidence in zip(self._utensils, *columns, strict=True):
            if not math.isfinite(x_px + y_px):
                x_px = y_px = None
            utensils[name] = {"in_use": in_use, "x_px": x_px, "y_px": y_px, "confidence": confidence}
        yield self._stamp.new(Utensils, time_ns=sensing.time_ns, utensils=utensils, status=status)
        in_use = dict(zip(self._utensils, columns[0], strict=True)) if sensing.receiver == "ok" else None
        yield from map(self._stamp, self._hands.update(sensing.time_ns, in_use))
        if sensing.time_ns // NS_PER_S > self._sensed_ns // NS_PER_S:
            yield (health := self._health(sensing, status))
            self.guide.check(health)
            yield from self.recipe_news(sensing.time_ns)
        self._sensed_ns, self.sensing = sensing.time_ns, sensing

    def _health(self, sensing: Sensing, status: Status) -> Health:
        utensils = self._batteries.update(sensing.time_ns, bool(sensing.in_use.any()))
        alerts = [
            f"{name} has been silent through several meals; shake it, and check its battery"
            for name, utensil in utensils.items()
            if utensil.suspect
        ]
        if steps := self.guide.unrecognizable:
            alerts.append(f"no model recognizes these steps of the recipe: {', '.join(steps)}")
        counts = Counter(self._recognizer.pipeline.counts)
        counts.update(self.counts)
        return self._stamp.new(
            Health,
            time_ns=sensing.time_ns,
            status=status,
            camera="paused" if self.camera_paused and sensing.camera != "unused" else sensing.camera,
            receiver=sensing.receiver,
            utensils=utensils,
            alerts=[*self.alerts.values(), *alerts],
            counts={name: count for name, count in sorted(counts.items()) if count},
            camera_offset_s=sensing.camera_offset_s,
        )


def _status(sensing: Sensing) -> Status:
    working = [state == "ok" for state in (sensing.camera, sensing.receiver) if state != "unused"]
    return "unavailable" if not any(working) else "ok" if all(working) else "degraded"
