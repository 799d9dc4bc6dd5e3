"""Finds the two marks that a person would otherwise make by tapping a knife and counting frames."""

from collections.abc import Iterable, Iterator

from worktop.models.accelerometers import Movement
from worktop.models.inputs import NS_PER_S, Input, nanoseconds
from worktop.models.localization.matching.follower import RESTING_NS
from worktop.models.localization.matching.synchronization import Comparer, Curve, fit_offset
from worktop.models.localization.world import lift_m_s2
from worktop.models.pipeline.perception import Perception
from worktop.models.rig import Rig
from worktop.models.settings import Settings
from worktop.tools.importers.synchronization import Mark


def movement_curves(rig: Rig, inputs: Iterable[Input]) -> Iterator[Curve]:
    """How well the utensils' movement fits the picture's at each offset, second by second."""
    assert rig.camera
    comparer, movement = Comparer(len(rig.utensils), lift_m_s2(rig.camera)), Movement(len(rig.utensils))
    for moment, sight in Perception(rig, Settings(), {}).run(inputs):
        movement.add(moment.readings)
        if sight.hypotheses:
            moving = movement.last_ns >= moment.time_ns - RESTING_NS
            yield from comparer.advance(sight.hypotheses, moment.readings, moving)
    yield from comparer.finish()


def find_marks(rig: Rig, inputs: Iterable[Input]) -> list[Mark]:
    """At the first movement and the last; none if the movement shows no clear offset."""
    curves = list(movement_curves(rig, inputs))
    if not (found := fit_offset(curves)):
        return []
    offset_s, drift = found
    first_ns, last_ns = curves[0].time_ns, curves[-1].time_ns
    return [
        Mark(time_ns, time_ns + nanoseconds(offset_s + drift * (time_ns - first_ns) / NS_PER_S))
        for time_ns in (first_ns, last_ns)
    ]
