"""Sensor messages in, result messages out. The node and `predict` both run this one object."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator

from worktop.models.inputs import LONG_AGO_NS, NS_PER_S, Input, PictureForm, nanoseconds
from worktop.models.labels import NULL
from worktop.models.pipeline import Pipeline
from worktop.models.results import Recognition, Sensing
from worktop.models.rig import MAX_FRAME_RATE_HZ, Rig
from worktop.service.bus.payloads import to_input
from worktop.service.bus.wire import Malformed, Stamper
from worktop.service.fusion.events import ActivityEvents, PickUpDetector
from worktop.service.fusion.health import HealthTracker
from worktop.service.messages import Activity, FrameMessage, Health, Message, Result, SensorMessage, Utensils
from worktop.service.prompts.prompter import PromptLoop
from worktop.service.recipes.evidence import KitchenSnapshot
from worktop.service.recipes.monitor import RecipeMonitor

_MAX_LOOK_AHEAD_RESULTS = 16 * MAX_FRAME_RATE_HZ


class ShadowPipeline:
    """A new model's pipeline, which runs unpublished beside the old one until its window is full."""

    def __init__(self, pipeline: Pipeline, running: Pipeline) -> None:
        pipeline.take_over(running)
        self.pipeline, self._running = pipeline, running
        self.ready = False
        self.recent: deque[Recognition] = deque(maxlen=_MAX_LOOK_AHEAD_RESULTS)
        """With a shorter look-ahead it is ahead of the old one, and these bridge the difference."""
        self._window_ns = nanoseconds(pipeline.settings.features.window_s)
        self._start_ns: int | None = None

    def push(self, item: Input, published_ns: int) -> None:
        """Follow an input that the old pipeline has had. `published_ns` is its latest decision's time."""
        for result in self.pipeline.shadow(self._running, item):
            if self._start_ns is None:
                self._start_ns = result.time_ns
            self.recent.append(result)
            self.ready = min(result.time_ns, published_ns) - self._start_ns >= self._window_ns


class Fusion:
    """Knows no sockets, files or clocks, so the same messages in the same order give the same results."""

    def __init__(
        self,
        rig: Rig,
        pipeline: Pipeline,
        stamper: Stamper,
        health: HealthTracker,
        recipes: RecipeMonitor | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Faults, which `health` reports together with the pipeline's."""
        self.alerts: dict[str, str] = {}
        """By cause, so that whoever raised one can withdraw it."""
        self.recipes = recipes or RecipeMonitor({}, rig)
        self.recipes.set_classes(pipeline.classes)
        self.recipes.on_missed = health.suspect
        self.prompts: PromptLoop | None = None
        """A replay takes no commands, so its prompter runs here."""
        self.camera_paused = False
        self.sensing: Sensing | None = None
        """The latest."""
        self._utensils = rig.utensils
        self._cameras = [stream.name for stream in rig.streams if stream.kind == "images"]
        self._activity: Activity | None = None
        self.pipeline = pipeline
        self._shadow: ShadowPipeline | None = None
        self._stamp = stamper
        self.health = health
        self._events = ActivityEvents()
        self._pick_ups = PickUpDetector()
        self._sensed_ns = self._recognized_ns = LONG_AGO_NS
        self._same_model = True

    @property
    def picture(self) -> PictureForm:
        """What frames must hold, for the running pipeline and for any that is about to take over."""
        forms = (self.pipeline.picture, (self._shadow or self).pipeline.picture)
        return PictureForm(*map(any, zip(*forms, strict=True)))

    def input_of(self, message: Message) -> Input | None:
        """None for a message that is not for the pipeline, or whose buffers are malformed."""
        if isinstance(message, SensorMessage) and not (
            self.camera_paused and isinstance(message, FrameMessage)
        ):
            try:
                return to_input(message)
            except Malformed:
                self.counts["malformed_messages"] += 1
        return None

    def push(self, item: Input) -> list[Result]:
        """The results that this input completes."""
        messages = list(self._messages(self.pipeline.push(item)))
        if self._shadow:
            self._shadow.push(item, self._recognized_ns)
            if self._shadow.ready:
                messages += self._hand_over(self._shadow)
        if loop := self.prompts:
            return [one for result in messages for one in (result, *map(self._stamp, loop.update(result)))]
        return messages

    def finish(self) -> list[Result]:
        """At shutdown, or at the clean end of a recording."""
        messages = list(self._messages(self.pipeline.finish()))
        messages += map(self._stamp, self._pick_ups.close("shutdown"))
        messages += map(self._stamp, self._events.close("shutdown"))
        if self.prompts:
            messages += map(self._stamp, self.prompts.board.end("withdrawn", self._sensed_ns))
        return [*messages, *map(self._stamp, self.recipes.finish(self._sensed_ns))]

    def recipe_news(self, time_ns: int) -> list[Result]:
        """What a command has changed of meals and their progress."""
        return list(map(self._stamp, self.recipes.news(time_ns)))

    def swap_in(self, pipeline: Pipeline) -> None:
        """Change to this pipeline as soon as it has seen a whole window."""
        self._shadow = ShadowPipeline(pipeline, self.pipeline)

    def _hand_over(self, shadow: ShadowPipeline) -> list[Result]:
        self.counts.update(self.pipeline.counts)
        self.counts.subtract(shadow.pipeline.counts)
        self.counts["model_changes"] += 1
        self.pipeline, self._shadow, self._same_model = shadow.pipeline, None, False
        self.recipes.set_classes(self.pipeline.classes)
        return list(self._messages(shadow.recent))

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
            posterior = dict(zip(self.pipeline.classes, result.posterior.tolist(), strict=True))
        yield from self._decided(result, result.label, posterior)
        self._recognized_ns, self._same_model = result.time_ns, True

    def _decided(
        self, at: Sensing | Recognition, label: str | None, posterior: dict[str, float] | None
    ) -> Iterator[Result]:
        activity = self._stamp.new(
            Activity, time_ns=at.time_ns, label=label, posterior=posterior, status=at.status, moving=at.moving
        )
        self._activity = activity if self.pipeline.classes else None
        yield activity
        confidence = (posterior or {}).get(label or "", 0)
        yield from map(self._stamp, self._events.update(at.time_ns, label, confidence, seen=self._same_model))

    def _sensed(self, sensing: Sensing) -> Iterator[Result]:
        columns = sensing.in_use.tolist(), sensing.locations_px.tolist(), sensing.confidence.tolist()
        utensils, in_use = {}, {}
        for name, used, (x_px, y_px), confidence in zip(self._utensils, *columns, strict=True):
            if not math.isfinite(x_px + y_px):
                x_px = y_px = None
            in_use[name] = None if sensing.states[name] in ("silent", "unresponsive") else used
            utensils[name] = {"in_use": in_use[name], "x_px": x_px, "y_px": y_px, "confidence": confidence}
        yield self._stamp.new(Utensils, time_ns=sensing.time_ns, utensils=utensils, status=sensing.status)
        yield from map(self._stamp, self._pick_ups.update(sensing.time_ns, in_use))
        if sensing.time_ns // NS_PER_S > self._sensed_ns // NS_PER_S:
            yield (health := self._health(sensing))
            self.recipes.on_health(health.streams)
        yield from self._follow_recipes(sensing, {name for name, used in in_use.items() if used})
        self._sensed_ns, self.sensing = sensing.time_ns, sensing

    def _follow_recipes(self, sensing: Sensing, in_use: set[str]) -> Iterator[Result]:
        unheard = {name for name, state in sensing.states.items() if state != "ok"}
        reports = [(change.stream, change.values) for change in sensing.changes if not change.past]
        camera = not unheard.issuperset(self._cameras)
        now = KitchenSnapshot(
            sensing.time_ns,
            in_use,
            self._activity,
            camera,
            unheard,
            sensing.values,
            reports,
            sensing.sees_work,
        )
        news = self.recipes.update(now)
        if not self.pipeline.classes:  # with no model, the steps of a recipe are the activities
            if posterior := self.recipes.posterior():
                label = None if sensing.status == "unavailable" else max(posterior, key=posterior.__getitem__)
                yield from self._decided(sensing, label, posterior if label else None)
            else:
                yield from map(self._stamp, self._events.update(sensing.time_ns, NULL))
        yield from map(self._stamp, news)

    def _health(self, sensing: Sensing) -> Health:
        streams = {
            name: stream.model_copy(update={"state": "paused"})
            if self.camera_paused and stream.kind == "images"
            else stream
            for name, stream in self.health.update(sensing).items()
        }
        alerts = [*self.alerts.values(), *self.health.alerts(streams), *self.recipes.faults()]
        counts = Counter(self.pipeline.counts)
        counts.update(self.counts)
        motion = {streams[name].state for name in self._utensils}
        return self._stamp.new(
            Health,
            time_ns=sensing.time_ns,
            status=sensing.status,
            camera=next((stream.state for stream in streams.values() if stream.kind == "images"), "unused"),
            receiver="unused" if not motion else "silent" if motion == {"silent"} else "ok",
            utensils={name: streams[name].model_dump() for name in self._utensils},
            streams=streams,
            alerts=alerts,
            counts={name: count for name, count in sorted(counts.items()) if count},
            camera_offset_s=sensing.camera_offset_s,
        )
