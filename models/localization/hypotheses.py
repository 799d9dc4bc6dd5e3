"""The trajectories of one frame, each of which might be a utensil."""

from dataclasses import dataclass

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.localization.world import WorldMotion
from worktop.models.rig import Camera
from worktop.models.settings import Settings, named
from worktop.models.tracking import TRACKERS
from worktop.models.tracking.paths import Paths
from worktop.models.tracking.tracker import Bounds, nearest
from worktop.models.tracking.view import View

_MOVING_PX = 8
_MOVING_TRACKS = 2


@dataclass(frozen=True, slots=True)
class Hypotheses:
    paths: Paths
    parents: Ints | None
    """Each track's index in the frame before, or for a new track its nearest neighbour's there.
    None if no track goes back that far."""
    elapsed_s: float
    felt_ns: int
    """The time that `norms_m_s2` is for; smoothing puts it a little before the frame."""
    norms_m_s2: Floats

    @property
    def moving(self) -> bool:
        shift = np.abs(self.paths.points[-1] - self.paths.points[0])
        return bool(np.count_nonzero(shift > _MOVING_PX) >= _MOVING_TRACKS)


class HypothesisMaker:
    def __init__(self, camera: Camera, settings: Settings, size: tuple[float, float]) -> None:
        bounds = Bounds(*(share * side for share, side in zip(camera.region, size * 2, strict=True)))
        self._tracker = named("tracker", settings.tracking.method, TRACKERS)(settings.tracking, bounds)
        self._world = WorldMotion(camera, settings.localization, size)
        self._span_s = settings.tracklets.length_s
        self._paths = Paths.empty()

    def advance(self, view: View) -> Hypotheses:
        kept, heads = self._tracker.advance(view, self._paths.heads)
        self._paths = self._paths.extended(view.time_ns, kept, heads, self._span_s)
        parents = None
        if len(kept):
            parents = np.concatenate((kept, kept[nearest(heads[len(kept) :], heads[: len(kept)])]))
        return Hypotheses(self._paths, parents, view.elapsed_s, *self._world.advance(view, kept, heads))
