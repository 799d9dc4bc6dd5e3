"""Steps that make the dressing and pour it. Each is given the seconds that its core phase lasts."""

import numpy as np

from worktop.drivers.simulator.acting.gestures import knock, wander
from worktop.drivers.simulator.acting.kitchen import Kitchen
from worktop.drivers.simulator.acting.person import Hand
from worktop.drivers.simulator.camera import props
from worktop.drivers.simulator.motion import aim, pose
from worktop.models.arrays import Floats
from worktop.models.labels import NULL


def add_oil(kitchen: Kitchen, seconds: float) -> None:
    _pour_from(kitchen, "oil_bottle", "add_oil", seconds)


def add_vinegar(kitchen: Kitchen, seconds: float) -> None:
    _pour_from(kitchen, "vinegar_bottle", NULL, seconds)


def add_pepper(kitchen: Kitchen, seconds: float) -> None:
    _shake(kitchen, "pepper_dispenser", "add_pepper", seconds)


def add_salt(kitchen: Kitchen, seconds: float) -> None:
    _shake(kitchen, "salt_shaker", NULL, seconds)


def mix_dressing(kitchen: Kitchen, seconds: float) -> None:
    cook, rng = kitchen.cook, kitchen.rng
    spoon, glass = kitchen.things["small_spoon"], kitchen.things["dressing_glass"]
    cook.main.take(spoon)
    kitchen.marks.append((cook.main.time_s, "mix_dressing"))
    cook.other.take(glass, _side_of_glass(cook.other))
    raised = rng.uniform() < 0.6
    cook.other.carry(glass.pose + raised * pose(0, 0.07, 0.04, 0, 0.15) + pose(y=0.02))
    cook.main.carry(kitchen.wield(props.SMALL_SPOON_TIP, glass.pose - pose(z=0.02), 0.8, 1.05), 0.08)
    start_s = cook.together()
    cook.main.repeat(seconds, 3.1, pose(0.011, 0, 0.002, 0.04, 0.06), pose(0, 0.009, 0.003, 0.08, 0, 0.15))
    cook.other.repeat(seconds, 1.7, pose(0.004, pitch=0.03), pose(y=0.004, roll=0.03))
    _clink(kitchen, start_s, seconds)
    cook.main.put_down()
    cook.other.put_down()


def add_dressing(kitchen: Kitchen, seconds: float) -> None:
    cook, rng = kitchen.cook, kitchen.rng
    spoon, glass = kitchen.things["small_spoon"], kitchen.things["dressing_glass"]
    scrapes = rng.uniform() < 0.7
    hand = cook.other if scrapes else cook.main
    hand.take(glass, _side_of_glass(hand))
    kitchen.marks.append((hand.time_s, "add_dressing"))
    above = kitchen.things["bowl"].pose + pose(-0.03 * kitchen.style.bowl_side, 0.03, 0.11)
    yaw = kitchen.facing_in(hand.side, rng.uniform(0.8, 1.4))
    hand.carry(aim(props.GLASS_LIP, above, yaw, 0.4), 0.07)
    hand.carry(aim(props.GLASS_LIP, above, yaw, rng.uniform(1.4, 1.9)), seconds=0.9)
    if scrapes:
        cook.main.take(spoon)
        cook.main.carry(kitchen.wield(props.SMALL_SPOON_TIP, above, 1.2, 0.3), 0.07)
        start_s = cook.together()
        cook.main.repeat(seconds, 2, pose(0.015, 0, 0.004, 0, 0.1), pose(0, 0.006, 0.006, 0.1, 0, 0.3))
        _clink(kitchen, start_s, seconds)
        cook.main.put_down()
    hand.repeat(seconds, 0.7, pose(0.025, pitch=0.12), pose(y=0.025))
    hand.put_down()


def _pour_from(kitchen: Kitchen, name: str, label: str, seconds: float) -> None:
    cook, rng = kitchen.cook, kitchen.rng
    bottle, glass = kitchen.things[name], kitchen.things["dressing_glass"]
    cook.main.take(bottle, pose(x=-0.028))
    kitchen.marks.append((cook.main.time_s, label))
    cook.main.carry(
        kitchen.wield((0, 0, 0), glass.pose + pose(0.12 * cook.main.side, 0.08, 0.11), 1.3, 0.1), 0.04
    )
    # Unscrew the cap.
    cook.other.time_s = max(cook.other.time_s, cook.main.time_s - 0.6)
    cook.other.touch(bottle, pose(*props.BOTTLE_LIP))
    cook.main.repeat(rng.uniform(0.5, 0.9), 2.5, pose(0.002, yaw=0.12), pose(y=0.002))
    cook.together()
    steadies = rng.uniform() < 0.4
    if steadies:
        cook.other.take(glass, _side_of_glass(cook.other))
        cook.other.carry(glass.pose + pose(0, 0.03, 0.01, 0, 0.2))
    else:
        cook.other.rest()
    cook.main.carry(
        kitchen.wield(props.BOTTLE_LIP, glass.pose + pose(z=0.07), 1.3, rng.uniform(1.3, 1.8)), seconds=1
    )
    cook.main.repeat(seconds, 0.8, pose(0.003, 0, 0.006, 0, 0.07), pose(y=0.003))
    cook.together()
    cook.main.put_down()
    if steadies:
        cook.other.put_down()


def _shake(kitchen: Kitchen, name: str, label: str, seconds: float) -> None:
    cook, rng = kitchen.cook, kitchen.rng
    shaker, glass = kitchen.things[name], kitchen.things["dressing_glass"]
    cook.main.take(shaker, pose(-0.02, 0, -0.015))
    kitchen.marks.append((cook.main.time_s, label))
    cook.main.carry(
        kitchen.wield(props.SHAKER_TOP, glass.pose + pose(z=0.09), 1.2, rng.uniform(1.7, 2.4)), 0.05
    )
    if rng.uniform() < 0.5:
        cook.other.time_s = max(cook.other.time_s, cook.main.time_s - 0.5)
        cook.other.touch(shaker, pose(z=0.04))
        cook.main.repeat(seconds, 2, pose(0.004, 0, 0.006, 0.25), pose(y=0.004, roll=0.3))
        cook.together()
        cook.other.rest()
    else:
        cook.other.rest()
        cook.main.repeat(seconds, 3, pose(0.005, 0, 0.011, 0, 0.15), pose(y=0.003))
    cook.main.put_down()


def _side_of_glass(hand: Hand) -> Floats:
    return pose(-0.025, 0.025 * hand.side, -0.015)


def _clink(kitchen: Kitchen, start_s: float, seconds: float) -> None:
    """A spoon rattles against the glass."""
    rng, spoon, glass = kitchen.rng, kitchen.things["small_spoon"], kitchen.things["dressing_glass"]
    spoon.gesture(start_s, start_s + seconds, wander(rng, np.repeat([2e-4, 0.003], 3), 7, 16))
    for time_s in start_s + rng.uniform(0, seconds, round(3 * seconds)):
        strength_g = kitchen.style.force * rng.lognormal(0.7, 0.9)
        knock(rng, spoon, time_s, strength_g)
        knock(rng, glass, time_s, strength_g / 8)
