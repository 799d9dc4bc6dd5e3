"""The half of the pipeline that needs no model: inputs in, joined moments out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from worktop.models.accelerometers import LONG_AGO_NS, Movement
from worktop.models.features.feature import DescriberType
from worktop.models.inputs import Beat, Frame, Input, Samples, nanoseconds
from worktop.models.localization import LOCALIZERS
from worktop.models.localization.world import lift_m_s2
from worktop.models.moment import Moment
from worktop.models.pipeline.inbox import Inbox
from worktop.models.pipeline.timeline import JUMP_NS, SILENT_NS, Timeline
from worktop.models.pipeline.video import Sight, Video
from worktop.models.results import SensorState
from worktop.models.rig import Rig
from worktop.models.settings import Settings, named

_MAX_ASPECT = 8


class Perception:
    """Tracks each frame as it arrives, and joins it with the samples up to its time after the rig's wait."""

    def __init__(
        self, rig: Rig, settings: Settings, describers: Mapping[str, DescriberType], *, locate: bool = True
    ) -> None:
        self.counts: Counter[str] = Counter()
        utensils = len(rig.utensils)
        self._still_ns = nanoseconds(settings.localization.still_s)
        self._video = Video(rig.camera, settings, describers, track=locate) if rig.camera else None
        self._no_sight = Sight("silent" if rig.camera else "unused")
        self._timeline = Timeline[Sight](nanoseconds(rig.wait_s), camera=rig.camera is not None)
        self._inbox = Inbox(rig.utensils, self.counts)
        self._movement = Movement(utensils)
        localizer = named("scorer", settings.localization.scorer, LOCALIZERS)
        self.localizer = (
            localizer(settings, utensils, lift_m_s2(rig.camera))
            if rig.camera and utensils and locate
            else None
        )
        self._nowhere = np.full((utensils, settings.tracklets.points, 2), np.nan, np.float32)
        self._no_confidence = np.zeros(utensils, np.float32)
        self._doubted: Input | None = None

    def push(self, item: Input) -> Iterator[tuple[Moment, Sight]]:
        """The moments that this input completes; consume them before the next push."""
        now_ns, time_ns = self._timeline.now_ns, _stamp(item)
        doubted, self._doubted = self._doubted, None
        # One wild stamp must not carry time away, so a jump is believed only when a second input agrees.
        if now_ns != LONG_AGO_NS and time_ns - now_ns > JUMP_NS:
            if doubted is not None and _stamp(doubted) - time_ns <= JUMP_NS:
                yield from self._joined(now_ns + 2 * SILENT_NS)  # long enough to report the loss
                self._accept(doubted)
                yield from self.push(item)
                return
            self._doubted = item
        else:
            self._accept(item)
        if doubted is not None:
            self.counts["wild_stamps"] += 1
        yield from self._joined()

    def finish(self) -> Iterator[tuple[Moment, Sight]]:
        return self._joined(self._timeline.now_ns)

    def run(self, inputs: Iterable[Input]) -> Iterator[tuple[Moment, Sight]]:
        for item in inputs:
            yield from self.push(item)
        yield from self.finish()

    def _accept(self, item: Input) -> None:
        self._timeline.advance(_stamp(item))
        if isinstance(item, Samples):
            self._inbox.add(item, self._timeline.ticked_ns)
        elif isinstance(item, Beat):
            if item.receiver:
                self._inbox.heard(item.time_ns)
        elif self._video and _is_a_picture(item) and self._timeline.admits(item.time_ns):
            self._timeline.add_frame(item.time_ns, self._video.look(item))
        else:
            self.counts["refused_frames"] += 1

    def _joined(self, until_ns: int | None = None) -> Iterator[tuple[Moment, Sight]]:
        for time_ns, sight in self._timeline.due(until_ns):
            sight = sight or self._no_sight
            yield self._join(time_ns, sight), sight

    def _join(self, time_ns: int, sight: Sight) -> Moment:
        readings = self._inbox.take(time_ns)
        self._movement.add(readings)
        in_use = self._movement.last_ns >= time_ns - self._still_ns
        listening = self._inbox.listening(time_ns)
        receiver: SensorState = "unused" if not len(in_use) else "ok" if listening else "silent"
        references, confidence = self._nowhere, self._no_confidence
        if self.localizer:
            self.localizer.hear(readings)
            if sight.hypotheses:
                located = self.localizer.locate(sight.hypotheses)
            if sight.hypotheses and listening:
                references, confidence = located
            else:
                self.localizer.forget(in_use | (not listening))
        moving = bool(in_use.any()) or bool(sight.hypotheses and sight.hypotheses.moving)
        return Moment(
            time_ns, sight.state, receiver, moving, readings, in_use, references, confidence, sight.seen
        )


def _stamp(item: Input) -> int:
    if isinstance(item, Samples):
        return int(item.times_ns[-1]) if len(item.times_ns) else LONG_AGO_NS
    return item.time_ns


def _is_a_picture(frame: Frame) -> bool:
    """A sliver would have to be blown up enormously before flow could run on it."""
    sides = frame.picture.shape[:2]
    return bool(max(sides) <= _MAX_ASPECT * min(sides))
