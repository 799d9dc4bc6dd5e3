"""The trajectories of one frame, each of which might be a utensil."""

from dataclasses import dataclass, replace

import numpy as np

from worktop.models.arrays import Floats, Ints
from worktop.models.inputs import nanoseconds
from worktop.models.localization.stirring import Stirring
from worktop.models.localization.world import World
from worktop.models.rig import Camera
from worktop.models.settings import Settings, named
from worktop.models.tracking import TRACKERS
from worktop.models.tracking.paths import Paths
from worktop.models.tracking.tracker import Bounds, nearest
from worktop.models.tracking.view import View

_MOVING_PX = 8
_MOVING_TRACKS = 2
_SETTLED_NS = nanoseconds(1.5)  # longer than any path or filter remembers


@dataclass(frozen=True, slots=True)
class Hypotheses:
    paths: Paths
    parents: Ints | None
    """Each track's index in the frame before, or for a new track its nearest neighbour's there.
    None if no track goes back that far."""
    elapsed_s: float
    kept: Ints
    """The first of `parents`: those of the tracks that are not new."""
    world_m: Floats
    """(tracks, 3) in camera axes."""
    velocities_m_s: Floats
    """(tracks, 3) since the frame before; a new track has its nearest neighbour's."""
    pooled_m_s: Floats
    """(tracks, 3) of whatever moves most around each."""
    hands: Floats
    """(tracks,) how many times likelier than a still spot each is to be at a hand."""
    settled: bool = False
    """The picture has been still for so long that nothing differs from the frame before but its time."""

    @property
    def time_ns(self) -> int:
        return int(self.paths.times_ns[-1])

    @property
    def moving(self) -> bool:
        if self.settled:
            return False
        shift = np.abs(self.paths.points[-1] - self.paths.points[0])
        return bool(np.count_nonzero(shift > _MOVING_PX) >= _MOVING_TRACKS)


class HypothesisMaker:
    def __init__(self, camera: Camera, settings: Settings, size: tuple[float, float]) -> None:
        bounds = Bounds(*(share * side for share, side in zip(camera.region, size * 2, strict=True)))
        self._tracker = named("tracker", settings.tracking.method, TRACKERS)(settings.tracking, bounds)
        self._world = World(camera, settings.localization, size)
        # The thesis's scorers have no use for it, and with KLT it would cost them the dense flow.
        self._stirring = Stirring(bounds) if settings.localization.scorer == "matching" else None
        self._span_s = settings.tracklets.length_s
        self._paths = Paths.empty()
        self._last: Hypotheses | None = None
        self._changed_ns = 0

    def advance(self, view: View) -> Hypotheses:
        """A kitchen is still for most of the day, and then this costs next to nothing."""
        if self._last is None or view.before is not None or len(self._last.kept) < len(self._last.world_m):
            self._changed_ns = view.time_ns
        if self._last and view.time_ns - self._changed_ns > _SETTLED_NS:
            self._paths = replace(self._paths, times_ns=np.append(self._paths.times_ns[1:], view.time_ns))
            return replace(self._last, paths=self._paths, elapsed_s=view.elapsed_s, settled=True)
        self._last = self._tracked(view)
        return self._last

    def _tracked(self, view: View) -> Hypotheses:
        kept, heads = self._tracker.advance(view, self._paths.heads)
        self._paths = self._paths.extended(view.time_ns, kept, heads, self._span_s)
        world_m, velocities = self._world.advance(view, kept, heads)
        if len(kept):
            kin = np.concatenate((np.arange(len(kept)), nearest(heads[len(kept) :], heads[: len(kept)])))
            parents, velocities = kept[kin], velocities.take(kin, axis=0)
        else:
            parents, velocities = None, np.zeros_like(world_m)
        if self._stirring:
            pooled_px_s, hands = self._stirring.advance(view, heads)
            pooled = self._world.to_velocities(pooled_px_s, world_m, velocities)
        else:
            pooled, hands = velocities, np.ones(len(heads), np.float32)
        return Hypotheses(self._paths, parents, view.elapsed_s, kept, world_m, velocities, pooled, hands)
