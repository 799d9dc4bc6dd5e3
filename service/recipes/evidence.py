"""What the sensors say of each step: by the model's activity, by a rule, or by the step's utensils."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from worktop.models.inputs import nanoseconds
from worktop.models.rig import Rig
from worktop.service.messages import Activity
from worktop.service.recipes.recipe import DAY_S, RecipeStep, Rule, find, key_of, state_key

Channels = Mapping[str, float | str]

BUSY_SHARE = 0.4
"""A utensil is busy while it has been in use for this share of the last few seconds."""
SHAKEN_COUNT = 3
"""With this many other utensils busy, something is shaking them: a cook has two hands."""
PARTNER_SHARE = 0.3
"""A step's other utensils speak for it when their recent share of use is above this, and against it below."""
NOT_YET_DONE, HELD, DONE_LAST = 0.25, 0.2, 0.18
"""What else speaks for a step: that it is still to do, is held, or is late in the file."""
IDLE_SHARE = 0.05
"""A utensil whose share is below this has not been used lately."""
_RECENT_S = 1.5
_LATELY_S = 4.0


@dataclass(slots=True)
class KitchenSnapshot:
    """What the sensors show at one instant."""

    time_ns: int
    in_use: Set[str] = frozenset()
    activity: Activity | None = None
    """The model's latest decision."""
    camera: bool = False
    """Whether a camera sees the work surface."""
    unheard: Set[str] = frozenset()
    """The streams whose silence proves nothing just now."""
    values: Mapping[str, Channels] = field(default_factory=dict)
    reports: Sequence[tuple[str, Channels]] = ()
    """What streams have said since the last snapshot, apart from a broker's retained past."""
    sees_work: bool = False
    """Whether a camera sees movement."""


class KitchenSensors:
    """The sensors that recipes can draw on, what they show now, and how far each can be trusted."""

    def __init__(self, rig: Rig) -> None:
        self.utensils = rig.utensils
        self.sensors = {s.name: [c.name for c in s.channels] for s in rig.streams if s.kind == "values"}
        """The channels of each stream of values."""
        self._lists_all = rig.lists_all
        self.classes: Sequence[str] = ()
        """The model's classes; none if there is no model."""
        self.now = KitchenSnapshot(0)
        self.recent = defaultdict(float, dict.fromkeys(self.utensils, 0.0))
        """Each utensil's share of the last second or so in use."""
        self.lately = self.recent.copy()
        """Each utensil's share of the last few seconds in use."""
        self.busy: set[str] = set()
        self.suspect: Set[str] = frozenset()
        self.last_heard_ns: Mapping[str, int | None] = {}

    def update(self, now: KitchenSnapshot, span_s: float) -> None:
        """Take in a snapshot that held for `span_s`."""
        self.now = now
        for shares, memory_s in ((self.recent, _RECENT_S), (self.lately, _LATELY_S)):
            gain = -math.expm1(-span_s / memory_s)
            for name, share in shares.items():
                shares[name] += gain * ((name in now.in_use) - share)
        self.busy = {name for name, share in self.lately.items() if share > BUSY_SHARE}

    def stream(self, name: str, among: Iterable[str]) -> str | None:
        """A stream's name as the kitchen spells it. An imported recording omits those that never spoke."""
        return find(name, among) or (None if self._lists_all else name)

    def may_be_flat(self, name: str) -> bool:
        """Whether a sensor is suspect, or has not been heard for a day."""
        heard_ns = self.last_heard_ns.get(name)
        return name in self.suspect or heard_ns is None or self.now.time_ns - heard_ns > nanoseconds(DAY_S)


class Condition:
    """Rules, any one of which may hold, with their names spelt as the kitchen spells them."""

    def __init__(self, rules: Sequence[Rule], kitchen: KitchenSensors) -> None:
        self.faults: list[str] = []
        """What the rules name and the kitchen lacks."""
        self._kitchen = kitchen
        self._rules = [
            rule.model_copy(
                update={
                    "handled": self._known("utensil", rule.handled, kitchen.utensils),
                    "sensor": self._known("sensor", rule.sensor, kitchen.sensors),
                }
            )
            for rule in rules
        ]
        self.faults += [
            f"{sensor} has no channel {rule.channel!r}, only {', '.join(channels)}"
            for rule in self._rules
            for sensor in rule.sensor
            if rule.channel and (channels := kitchen.sensors.get(sensor)) and not find(rule.channel, channels)
        ]
        self.utensils = [name for rule in self._rules for name in rule.handled]
        self.sensors = [name for rule in self._rules for name in rule.sensor]

    def holds(self, *, held: bool) -> bool:
        """Whether it holds now. Unless it `held` already, an old value needs a fresh report to count."""
        now = self._kitchen.now
        for rule in self._rules:
            if not now.in_use >= set(rule.handled):
                continue
            readings = [channels for name, channels in now.reports if name in rule.sensor]
            if rule.tests_a_value and (held or rule.handled):
                readings += [now.values.get(name, {}) for name in rule.sensor]
            if not rule.sensor or any(_passes(rule, channels) for channels in readings):
                return True
        return False

    @property
    def lasts(self) -> bool:
        """Whether the sensors' latest values pass, whatever they were in between."""
        values = self._kitchen.now.values
        states = [rule for rule in self._rules if rule.tests_a_value]
        return any(_passes(rule, values.get(name, {})) for rule in states for name in rule.sensor)

    def _known(self, what: str, names: Sequence[str], among: Collection[str]) -> tuple[str, ...]:
        stream = self._kitchen.stream
        self.faults += [f"there is no {what} {name!r}" for name in names if not stream(name, among)]
        return tuple(find(name, among) or name for name in names)


def _passes(rule: Rule, channels: Channels) -> bool:
    wanted = key_of(rule.channel or "")
    values = [value for name, value in channels.items() if wanted in ("", key_of(name))]
    if rule.states:
        return any(state_key(value) in rule.states for value in values)
    if not rule.tests_a_value:
        return bool(values)
    number = next((value for value in values if not isinstance(value, str)), math.nan)
    return (rule.above is None or number > rule.above) and (rule.below is None or number < rule.below)


class StepSource:
    """Where the evidence for one step comes from in this kitchen."""

    def __init__(self, name: str, step: RecipeStep, kitchen: KitchenSensors) -> None:
        self._kitchen = kitchen
        self.condition = Condition(step.when, kitchen) if step.when else None
        self.label = None if step.when else find(name, kitchen.classes)
        """The model's class for the step."""
        named = [found for utensil in step.utensils if (found := kitchen.stream(utensil, kitchen.utensils))]
        self.utensils = self.condition.utensils if self.condition else named
        self.sensors = self.condition.sensors if self.condition else []
        self.own = [*self.utensils, *self.sensors]
        self.main = self.own if self.condition else self.utensils[:1]
        """The streams that are always heard when it is done."""
        self.streams = self.own or list(kitchen.utensils)
        """The streams whose failure would hide it. If it names none of this kitchen's, any may be the one."""
        self.by_utensils = bool(named) and not step.when and not kitchen.classes
        self.observable = (
            not self.condition.faults if self.condition else bool(self.label or self.by_utensils)
        )
        self.signature = frozenset(step.when) or key_of(name)
        """Equal for steps, of any recipes, that the sensors cannot tell apart."""

    @property
    def blind(self) -> bool:
        """Whether the step could be going on unseen."""
        now = self._kitchen.now
        undecided = self.label is not None and (now.activity is None or now.activity.label is None)
        return undecided or not now.unheard.isdisjoint(self.streams)

    @property
    def shaken(self) -> bool:
        """Whether so many other utensils are busy that a machine, not the cook, may be moving its own."""
        others = len(self._kitchen.busy.difference(self.utensils))
        return not self.sensors and others >= (SHAKEN_COUNT if self.utensils else SHAKEN_COUNT + 2)

    @property
    def vetoed(self) -> bool:
        """Whether its utensils lie still, with sensors that work, and no camera can say otherwise."""
        kitchen = self._kitchen
        if not self.utensils or kitchen.now.camera:
            return False
        return all(
            kitchen.lately[name] < IDLE_SHARE and not kitchen.may_be_flat(name) for name in self.utensils
        )


def match_utensils(
    steps: Mapping[str, Sequence[str]], kitchen: KitchenSensors, done: Collection[str], held: str | None
) -> str | None:
    """The step that the utensils in use suggest, for a kitchen that has no model.

    A step begins with its first utensil, given that one of its others, if it has any, was used just now. It
    is then `held` while any of them is in use. Of steps that fit alike, the first that is not `done` wins.
    """
    scores, in_use = {}, kitchen.now.in_use
    for place, (step, (main, *others)) in enumerate(steps.items()):
        partners = [kitchen.recent[name] for name in others]
        going = main in in_use or (step == held and not in_use.isdisjoint(others))
        if going and max(partners, default=1) > IDLE_SHARE:
            fit = kitchen.recent[main] + (sum(partners) - PARTNER_SHARE * bool(partners)) / 2
            order = DONE_LAST * place / len(steps) if step in done else NOT_YET_DONE
            scores[step] = fit + order + HELD * (step == held)
    return max(scores, key=scores.__getitem__, default=None)
