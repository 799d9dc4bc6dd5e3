"""The work on each frame that needs no accelerometer, done as the frame arrives."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from worktop.models.arrays import Floats, Picture
from worktop.models.features.feature import Describer, DescriberType
from worktop.models.inputs import NS_PER_S, Frame
from worktop.models.localization.hypotheses import Hypotheses, HypothesisMaker
from worktop.models.pipeline.timeline import SILENT_NS
from worktop.models.results import SensorState
from worktop.models.rig import Camera
from worktop.models.settings import REFERENCE_WIDTH_PX, Settings, named
from worktop.models.tracking import TRACKERS
from worktop.models.tracking.condition import CameraCondition
from worktop.models.tracking.flow import FLOWS
from worktop.models.tracking.view import View, working_picture


@dataclass(frozen=True, slots=True)
class Sight:
    state: SensorState
    scale: float = 1
    """The frame's own pixels to one reference pixel."""
    hypotheses: Hypotheses | None = None
    seen: Mapping[str, Floats] = field(default_factory=dict)


class Video:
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
        self._maker: HypothesisMaker | None = None
        self._describers: dict[str, Describer] = {}

    def look(self, frame: Frame) -> Sight:
        grey = working_picture(frame, self._settings.flow.width_px)
        if grey.shape != self._shape:
            self._shape, self._condition, self._last = grey.shape, CameraCondition(), None
        state = self._condition.judge(frame.time_ns, grey)
        if state != "ok":
            self._last = None
            return Sight(state)

        view = View(frame.time_ns, 0, grey, None, frame.depth_mm, self._flow)
        if self._last is None or frame.time_ns - self._last[0] > SILENT_NS:
            self._start_afresh(view.size)  # no track can be followed across a gap
        else:
            view.elapsed_s = (frame.time_ns - self._last[0]) / NS_PER_S
            view.before = self._last[1] if self._condition.changed else None
        self._last = frame.time_ns, grey
        return Sight(
            state,
            frame.picture.shape[1] / REFERENCE_WIDTH_PX,
            self._maker.advance(view) if self._maker else None,
            {name: describer.describe(view) for name, describer in self._describers.items()},
        )

    def _start_afresh(self, size: tuple[float, float]) -> None:
        self._maker = HypothesisMaker(self._camera, self._settings, size) if self._track else None
        self._describers = {name: make(self._settings, size) for name, make in self._describer_types.items()}
