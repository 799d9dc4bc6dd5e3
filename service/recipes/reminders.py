"""Decides whether something has been left on."""

from worktop.models.inputs import nanoseconds
from worktop.service.messages import Alert
from worktop.service.recipes.evidence import Condition, KitchenSensors
from worktop.service.recipes.recipe import Reminder

_LONGEST_PAUSE_NS = nanoseconds(90)
_PAUSE_MARGIN = 1.5


class ReminderWatch:
    """Follows one reminder's rule.

    A thermostat switches a hob off and on by itself. So for a reminder that waits until the cook has gone, a
    number that comes back soon, with nobody seen meanwhile, has been on all along.
    """

    def __init__(self, name: str, reminder: Reminder, kitchen: KitchenSensors) -> None:
        self.condition = Condition(reminder.when, kitchen)
        self._name, self._reminder, self._kitchen = name, reminder, kitchen
        self._may_pause = bool(reminder.idle_s) and not any(rule.states for rule in reminder.when)
        self.reset()

    def reset(self) -> None:
        """Forget how long it has been on."""
        self._on_since_ns: int | None = None
        self._off_since_ns: int | None = None
        self._longest_pause_ns = 0

    def update(self, standing: Alert | None, attended_ns: int) -> Alert | None:
        """The alert that stands now, given the one before, and when someone was last seen at work."""
        now, reminder = self._kitchen.now, self._reminder
        is_on = self.condition.lasts
        if not is_on and self._off_since_ns is None:
            self._off_since_ns = now.time_ns
        if (off_since_ns := self._off_since_ns) is not None:
            pause_ns = now.time_ns - off_since_ns
            if not self._may_pause or pause_ns > _LONGEST_PAUSE_NS or attended_ns >= off_since_ns:
                self._on_since_ns, self._longest_pause_ns = None, 0
            if not is_on:
                is_known = any(
                    now.values.get(sensor) for sensor in self.condition.sensors
                )  # not at a restart
                return None if is_known and pause_ns >= _PAUSE_MARGIN * self._longest_pause_ns else standing
            if self._on_since_ns is not None:
                self._longest_pause_ns = max(self._longest_pause_ns, pause_ns)
            self._off_since_ns = None
        if self._on_since_ns is None:
            self._on_since_ns = now.time_ns
        has_lasted = now.time_ns - self._on_since_ns >= nanoseconds(reminder.for_s)
        is_left = now.time_ns - attended_ns >= nanoseconds(reminder.idle_s)
        return standing or (self._alert() if has_lasted and is_left else None)

    def _alert(self) -> Alert:
        name, now = self._name, self._kitchen.now
        return Alert(
            kind="left_on",
            step=None,
            prompt=self._reminder.prompt or f"check the {name.replace('_', ' ')}",
            during=None,
            time_ns=now.time_ns,
            id=f"{name}.left_on@{now.time_ns}",
            uncertain=any(s in now.unheard or self._kitchen.may_be_flat(s) for s in self.condition.sensors),
            reminder=name,
        )
