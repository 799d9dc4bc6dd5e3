"""The half of the pipeline that needs no model: inputs in, observations out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Floats, Picture
from worktop.models.features.feature import Describer, DescriberType
from worktop.models.inertial import never_moved
from worktop.models.inputs import LONG_AGO_NS, NS_PER_S, Frame, Input, Value, Values, nanoseconds
from worktop.models.localization import LOCALIZERS
from worktop.models.localization.hypotheses import Hypotheses, HypothesisTracker, reaction_m_s2
from worktop.models.observation import Observation, StreamState
from worktop.models.pipeline.clock_offset import OffsetEstimator
from worktop.models.pipeline.liveness import SILENT_NS
from worktop.models.pipeline.synchronizer import Repeat, Synchronizer, Tick
from worktop.models.rig import Camera, Rig
from worktop.models.settings import REFERENCE_WIDTH_PX, Settings, named
from worktop.models.tracking import TRACKERS
from worktop.models.tracking.condition import CameraCondition
from worktop.models.tracking.view import FLOWS, View, working_picture

_CHANGE_SHARE = 0.2  # a number that changes by less is a meter's jitter
_CHANGE_NS = nanoseconds(5)  # sensors that speak only when they change say nothing of the time between


@dataclass(frozen=True, slots=True)
class FrameResult:
    """What was found in one frame, without the motion sensors."""

    state: StreamState
    scale: float = 1
    """The frame's own pixels to one reference pixel."""
    hypotheses: Hypotheses | None = None
    descriptors: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def sees_work(self) -> bool:
        """Whether anything in the picture moves."""
        return bool(self.hypotheses and self.hypotheses.moving)


_NO_FRAME = FrameResult("silent")


class FrameProcessor:
    """Judges, tracks and describes each frame as it arrives. Flow is computed once, for all who ask."""

    def __init__(
        self, camera: Camera, settings: Settings, describers: Mapping[str, DescriberType], *, track: bool
    ) -> None:
        named("tracker", settings.tracking.method, TRACKERS)
        self._camera = camera
        self._settings = settings
        self._describer_types = describers
        self._track = track
        self._flow = named("flow", settings.flow.method, FLOWS)()
        self._condition = CameraCondition()
        self._shape: tuple[int, ...] = ()
        self._last: tuple[int, Picture] | None = None
        self._tracker: HypothesisTracker | None = None
        self._describers: dict[str, Describer] = {}

    def process(self, frame: Frame) -> FrameResult:
        """The result for the next frame."""
        grey = working_picture(frame, self._settings.flow.width_px)
        if grey.shape != self._shape:
            self._shape, self._condition, self._last = grey.shape, CameraCondition(), None
        state = self._condition.judge(frame.time_ns, grey)
        if state != "ok":
            self._last = None
            return FrameResult(state)
        view = View(frame, 0, grey, None, self._flow)
        if self._last is None or frame.time_ns - self._last[0] > SILENT_NS:
            self._start_afresh(view.size)  # no track can be followed across a gap
        else:
            view.elapsed_s = (frame.time_ns - self._last[0]) / NS_PER_S
            view.before = self._last[1] if self._condition.changed else None
        self._last = frame.time_ns, grey
        return FrameResult(
            state,
            frame.size_px[0] / REFERENCE_WIDTH_PX,
            self._tracker.advance(view) if self._tracker else None,
            {name: describer.describe(view) for name, describer in self._describers.items()},
        )

    def _start_afresh(self, size: tuple[float, float]) -> None:
        self._tracker = HypothesisTracker(self._camera, self._settings, size) if self._track else None
        self._describers = {name: make(self._settings, size) for name, make in self._describer_types.items()}


class Perceived(NamedTuple):
    """An observation, with the result of its frame."""

    observation: Observation
    frame: FrameResult


class Perception:
    """Turns the synchronizer's ticks into observations: what works, what moves, and where utensils are.

    Without `locate`, frames only set the pace and have their condition judged.
    """

    def __init__(
        self, rig: Rig, settings: Settings, describers: Mapping[str, DescriberType], *, locate: bool = True
    ) -> None:
        camera, utensils = rig.camera or Camera(), len(rig.utensils)
        frames = FrameProcessor(camera, settings, describers, track=locate)
        self.synchronizer = Synchronizer(rig, frames.process, settings)
        self.values: Mapping[str, Mapping[str, Value]] = {}
        """The latest of each stream's channels. Results hold it, so it is replaced and never changed."""
        scorer, locates = settings.localization.scorer, bool(rig.camera and utensils and locate)
        localizer = named("scorer", scorer, LOCALIZERS)
        self.localizer = localizer(settings, utensils, reaction_m_s2(camera)) if locates else None
        aligns = locates and scorer == "matching"  # the thesis's scorers take the stamps as they are
        self.offset = OffsetEstimator(utensils, reaction_m_s2(camera)) if aligns else None
        self._rig = rig
        self._still_ns = nanoseconds(settings.localization.still_s)
        self._moved_ns, self._changed_ns = never_moved(utensils), LONG_AGO_NS
        self._nowhere = np.full((utensils, settings.tracklets.points, 2), np.nan, np.float32)
        self._no_confidence = np.zeros(utensils, np.float32)
        self._last: Perceived

    def push(self, item: Input) -> Iterator[Perceived]:
        """The observations that this input completes; consume them before the next push."""
        return map(self._perceive, self.synchronizer.push(item))

    def finish(self) -> Iterator[Perceived]:
        """The observations that are still waiting, at the end of the input."""
        return map(self._perceive, self.synchronizer.finish())

    def run(self, inputs: Iterable[Input]) -> Iterator[Perceived]:
        """The observations of a whole recording, without those that only repeat the one before."""
        for item in inputs:
            yield from filter(_is_new, self.push(item))
        yield from filter(_is_new, self.finish())

    def _perceive(self, tick: Tick[FrameResult] | Repeat) -> Perceived:
        if isinstance(tick, Repeat):
            return Perceived(self._last.observation.repeat(tick.time_ns), self._last.frame)
        self._last = self._observe(tick)
        return self._last

    def _observe(self, tick: Tick[FrameResult]) -> Perceived:
        time_ns, frame = tick.time_ns, tick.frame or _NO_FRAME
        hypotheses, sees_work = frame.hypotheses, frame.sees_work
        states = self.synchronizer.monitor.update(time_ns, frame.state, sees_work=sees_work)
        working = self._rig.working(states)
        tick.samples.note_movement(self._moved_ns)
        in_use = self._moved_ns >= time_ns - self._still_ns
        changes = tuple(filter(self._apply, tick.changes))

        if self.offset:
            self.synchronizer.camera_offset_s = self.offset.update(hypotheses, tick.unshifted)
        references, confidence = self._nowhere, self._no_confidence
        if self.localizer:
            self.localizer.on_samples(tick.samples)
            located = self.localizer.locate(hypotheses) if hypotheses else None
            if located and "motion" in working:
                references, confidence = located
            if not located or set(states.values()) != {"ok"}:
                deaf = np.array([states[name] != "ok" for name in self._rig.utensils])
                if (unseen := deaf | (in_use & (not located))).any():
                    self.localizer.forget(unseen)

        moving = sees_work or bool(in_use.any()) or time_ns - self._changed_ns <= _CHANGE_NS
        observation = Observation(
            time_ns,
            states,
            working,
            moving,
            tick.samples,
            changes,
            in_use,
            references,
            confidence,
            frame.descriptors,
        )
        return Perceived(observation, frame)

    def _apply(self, change: Values) -> bool:
        """Returns whether it says anything: a driver repeats past values for those who missed them."""
        before = self.values.get(change.stream, {})
        if not change.past and any(_differ(before.get(name), new) for name, new in change.values.items()):
            self._changed_ns = change.time_ns
        self.values = {**self.values, change.stream: {**before, **change.values}}
        return not change.past or self.values[change.stream] != before


def _is_new(perceived: Perceived) -> bool:
    return not perceived.observation.repeated


def _differ(old: Value | None, new: Value) -> bool:
    if isinstance(old, str | None) or isinstance(new, str):
        return old != new
    return abs(new - old) > _CHANGE_SHARE * max(abs(old), abs(new))
