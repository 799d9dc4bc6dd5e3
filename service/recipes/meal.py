"""One meal's progress through a recipe, and the alerts that it raises.

A step is done only on firm evidence, and is missing only if there is hardly any. Between the two it is
unknown, because to prompt for a step that was done is worse than to say nothing.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.service.messages import Activity, Alert, AlertKind, Event, StepProgress, StepState
from worktop.service.recipes.recipe import Recipe

JOIN_NS = nanoseconds(3)
"""An activity that resumes within this long is the same bout."""
LIKELY = 0.2
"""Evidence for a step grows while its posterior is above this, and shrinks below (a cumulative sum test)."""
ENOUGH = 0.5
"""The evidence that shows a step, as a share of its `min_s`."""


class Tally(BaseModel):
    """What outlives a restart."""

    worked_ns: int | None = None
    """When a step was last worked on; None until the meal begins."""
    times: dict[str, int] = {}
    glimpsed: list[str] = []
    """Steps for which there has been evidence."""
    hidden: list[str] = []
    """Steps that could have been done unseen."""
    alerts: list[Alert] = []
    raised: list[tuple[AlertKind, str]] = []


@dataclass
class _Bout:
    last_ns: int
    seen_s: float = 0
    counted: bool = False


class Meal:
    def __init__(self, recipe: Recipe, tally: Tally) -> None:
        self.recipe, self.tally = recipe, tally
        self.fresh_alerts: list[Alert] = []
        """Raised, and not yet published."""
        self._needs = recipe.needs()
        required = [name for name, step in recipe.steps.items() if not step.optional]
        self._last_steps = set(required).difference(*(self._needs[name] for name in required))
        self._bouts: dict[str, _Bout] = {}
        self._evidence_s: dict[str, float] = {}
        self._under_way: str | None = None

    def see(self, activity: Activity, step: str | None, posteriors: dict[str, float], span_s: float) -> None:
        """`step` is that of the steady label, `posteriors` are by step, and both held for `span_s`."""
        self._under_way = None
        if step:
            bout = self._bouts.get(step)
            if bout is None or activity.time_ns - bout.last_ns > JOIN_NS:
                bout = self._bouts[step] = _Bout(activity.time_ns)
            bout.last_ns = activity.time_ns
            bout.seen_s += span_s * activity.moving  # a label that lingers in a still kitchen is no work
            if bout.seen_s >= self.recipe.steps[step].min_s:
                self._under_way = step
                if activity.moving:
                    self.tally.worked_ns = activity.time_ns
        # The steady label is slow to tell similar activities apart, and a prompt cannot wait for it.
        for name, posterior in posteriors.items():
            gain_s = (posterior * activity.moving - LIKELY) * span_s
            enough_s = ENOUGH * self.recipe.steps[name].min_s
            self._evidence_s[name] = min(max(0, self._evidence_s.get(name, 0) + gain_s), enough_s)
            if gain_s > 0 and self._evidence_s[name] == enough_s:
                self._glimpse(name, activity.time_ns)

    def end(self, step: str, ended: Event) -> None:
        bout = self._bouts.get(step)
        if bout and not bout.counted and bout.seen_s >= self.recipe.steps[step].min_s:
            if ended.reason == "finished":
                bout.counted = True
                self._set_times(step, self.tally.times.get(step, 0) + 1)
            else:
                self.hide([step])

    def hide(self, steps: Iterable[str]) -> None:
        self.tally.hidden += [step for step in steps if step not in self.tally.hidden]

    def confirm(self, step: str, time_ns: int) -> None:
        self._set_times(step, max(self.tally.times.get(step, 0), self.recipe.steps[step].count))
        self.tally.worked_ns = time_ns

    def undo(self, step: str) -> None:
        """It has not been done, whatever was seen."""
        tally = self.tally
        for record in (tally.times, self._evidence_s, self._bouts):
            record.pop(step, None)
        tally.glimpsed = [name for name in tally.glimpsed if name != step]
        tally.hidden = [name for name in tally.hidden if name != step]
        tally.raised = [(kind, name) for kind, name in tally.raised if name != step]

    def stall(self, time_ns: int) -> None:
        unfinished = self.tally.worked_ns is not None and not self.complete
        if unfinished and not any(alert.kind == "stall" for alert in self.tally.alerts):
            required_first = sorted(self.next(), key=lambda name: self.recipe.steps[name].optional)
            self._raise("stall", next(iter(required_first), None), time_ns)

    def resume(self) -> None:
        self.tally.alerts = [alert for alert in self.tally.alerts if alert.kind != "stall"]

    def state(self, name: str) -> StepState:
        step, times = self.recipe.steps[name], self.tally.times.get(name, 0)
        if times >= step.count:
            return "done"
        glimpsed = not times and name in self.tally.glimpsed
        return "unknown" if name in self.tally.hidden or glimpsed else "waiting"

    def next(self) -> list[str]:
        return [
            name
            for name in self.recipe.steps
            if self._shown_state(name) == "waiting"
            and not self._missing_for(name)
            and not (self._under_way in self._needs[name] and self.state(self._under_way) != "done")
        ]

    @property
    def complete(self) -> bool:
        """The last steps are done, and no required one is known to be missing."""
        return all(self.state(name) == "done" and not self._missing_for(name) for name in self._last_steps)

    def over(self, time_ns: int) -> bool:
        if self.tally.worked_ns is None:
            return False
        idle_s = abs(time_ns - self.tally.worked_ns) / NS_PER_S
        return idle_s >= (self.recipe.stall_s if self.complete else self.recipe.reset_s)

    def steps(self) -> dict[str, StepProgress]:
        return {
            name: StepProgress(
                prompt=self._prompt(name),
                state=self._shown_state(name),
                times=self.tally.times.get(name, 0),
                count=step.count,
                optional=step.optional,
            )
            for name, step in self.recipe.steps.items()
        }

    def _glimpse(self, step: str, time_ns: int) -> None:
        if step not in self.tally.glimpsed:
            self.tally.glimpsed.append(step)
        kind: AlertKind = "left_out" if step in self._last_steps else "out_of_order"
        for missing in self._missing_for(step):
            if (kind, missing) not in self.tally.raised:
                self.tally.raised.append((kind, missing))
                self._raise(kind, missing, time_ns, during=step)

    def _missing_for(self, step: str) -> list[str]:
        """Cutting and placing alternate, so only a last step waits for the whole of a count."""
        waiting = [name for name in self._needs[step] if self.state(name) == "waiting"]
        return [name for name in waiting if step in self._last_steps or not self.tally.times.get(name)]

    def _shown_state(self, name: str) -> StepState:
        return "under_way" if name == self._under_way and self.state(name) != "done" else self.state(name)

    def _prompt(self, name: str) -> str:
        return self.recipe.steps[name].prompt or name.replace("_", " ")

    def _set_times(self, step: str, times: int) -> None:
        self.tally.times[step] = times
        if self.state(step) == "done":
            self.tally.alerts = [alert for alert in self.tally.alerts if alert.step != step]

    def _raise(self, kind: AlertKind, step: str | None, time_ns: int, during: str | None = None) -> None:
        prompt = self._prompt(step) if step else None
        alert = Alert(kind=kind, step=step, prompt=prompt, during=during, time_ns=time_ns)
        self.tally.alerts = [
            *(old for old in self.tally.alerts if kind == "stall" or old.step != step),
            alert,
        ]
        self.fresh_alerts.append(alert)


def fitting(tally: Tally, steps: Collection[str]) -> Tally:
    """Without the alerts of steps that have since been edited out of the recipe."""
    tally.alerts = [alert for alert in tally.alerts if alert.step is None or alert.step in steps]
    return tally
