"""Follows the selected recipe from meal to meal, and knows what the sensors could not have seen."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S
from worktop.service.config import Config
from worktop.service.messages import Activity, Event, Health, Progress
from worktop.service.recipes.meal import LIKELY, Meal, Tally, fitting
from worktop.service.recipes.recipe import Recipe, choose, find, key_of, read_recipes

MAX_STEP_S = 1.0
"""Nothing was seen in a longer gap between two results: the daemon was down, or the machine asleep."""


class Place(BaseModel):
    """What outlives a restart."""

    selected: str | None = None
    configured: str | None = None
    """What the configuration selected at the last start. A client's choice holds until that changes."""
    tally: Tally = Tally()
    seen_ns: int | None = None
    """When the sensors last gave a decision during a meal."""


class Guide:
    """Knows no clocks, so the same results give the same progress. It keeps `place` up to date."""

    def __init__(self, recipes: Mapping[str, Recipe], place: Place) -> None:
        self.recipes, self.place = recipes, place
        self._meal: Meal | None = None
        self._steps: dict[str, str] = {}
        """The step of each of the model's classes that has one."""
        self._classes: tuple[str, ...] = ()
        self._health: Health | None = None
        self._time_ns: int | None = None
        self._seen_ns = place.seen_ns
        self._still_since_ns: int | None = None
        self._doubted_ns = 0
        """When a step was last glimpsed or hidden before the meal began."""
        self._published: Progress | None = None
        self._open(find(place.selected or "", recipes), place.tally)

    def know(self, classes: Sequence[str]) -> None:
        """The activities that the model can tell."""
        self._classes = tuple(classes)
        steps = self._meal.recipe.steps if self._meal else {}
        self._steps = {label: step for label in classes if (step := find(label, steps))}

    @property
    def unrecognizable(self) -> list[str]:
        steps = self._meal.recipe.steps if self._meal else {}
        return [name for name in steps if name not in self._steps.values()]

    def select(self, name: str | None) -> None:
        """Selecting the present recipe again keeps its progress, so a prompter may do so at each start."""
        name = None if name is None else choose("recipe", name, self.recipes)
        if name != self.place.selected:
            self._open(name, Tally())

    def reset(self) -> None:
        self._open(self.place.selected, Tally())

    def confirm(self, step: str, time_ns: int) -> None:
        meal = self._selected()
        meal.confirm(choose("step", step, meal.recipe.steps), time_ns)
        meal.resume()
        self._still_since_ns = None

    def undo(self, step: str) -> None:
        meal = self._selected()
        meal.undo(choose("step", step, meal.recipe.steps))

    def see(self, activity: Activity) -> bool:
        """Whether it raised an alert."""
        place, now_ns = self.place, activity.time_ns
        span_s = 0 if self._time_ns is None else (now_ns - self._time_ns) / NS_PER_S
        seen_ns, self._time_ns = now_ns if self._seen_ns is None else self._seen_ns, now_ns
        self._seen_ns = seen_ns if activity.posterior is None else now_ns
        if place.seen_ns is None or place.tally.worked_ns is not None:  # an idle kitchen writes no file
            place.seen_ns = self._seen_ns
        if self._meal and (self._meal.over(now_ns) or self._doubts_are_old(self._meal, now_ns)):
            self.reset()
        if not (meal := self._meal):
            return False
        blind_s = abs(now_ns - seen_ns) / NS_PER_S
        if blind_s > MAX_STEP_S:
            meal.hide(name for name, step in meal.recipe.steps.items() if step.min_s <= blind_s)
            self._doubted_ns = now_ns
        step = self._steps.get(activity.label or "")
        posteriors = {self._steps[c]: p for c, p in (activity.posterior or {}).items() if c in self._steps}
        if activity.moving and max(posteriors.values(), default=0) > LIKELY:
            self._doubted_ns = now_ns
        meal.see(activity, step, posteriors, span_s if span_s <= MAX_STEP_S else 0)
        self._watch_for_stall(meal, activity, watched=activity.status == "ok" and blind_s <= MAX_STEP_S)
        return bool(meal.fresh_alerts)

    def hear(self, event: Event) -> None:
        if self._meal and event.kind == "ended" and event.label in self._steps:
            self._meal.end(self._steps[event.label], event)

    def check(self, health: Health) -> None:
        self._health = health
        self._hide_unsensed()

    def progress(self, time_ns: int) -> Progress:
        if not (meal := self._meal):
            return Progress(time_ns=time_ns, name=None)
        return Progress(
            time_ns=time_ns,
            name=self.place.selected,
            steps=meal.steps(),
            next=meal.next(),
            complete=meal.complete,
            alerts=meal.tally.alerts,
        )

    def news(self, time_ns: int) -> list[Progress]:
        """The progress, if it has changed. A kitchen that never selects a recipe has none."""
        if not self._meal and not self._published:
            return []
        now, before = self.progress(0), self._published
        raised, self._published = self._meal.fresh_alerts[:] if self._meal else [], now
        if self._meal:
            self._meal.fresh_alerts.clear()
        return [now.model_copy(update={"time_ns": time_ns, "raised": raised})] if now != before else []

    def _open(self, name: str | None, tally: Tally) -> None:
        self.place.selected, self.place.tally = name, tally
        self._meal = Meal(self.recipes[name], fitting(tally, self.recipes[name].steps)) if name else None
        self._still_since_ns, self._doubted_ns = None, self._time_ns or self.place.seen_ns or 0
        self.know(self._classes)
        self._hide_unsensed()

    def _selected(self) -> Meal:
        if not self._meal:
            raise WorktopError("no recipe is selected")
        return self._meal

    def _doubts_are_old(self, meal: Meal, now_ns: int) -> bool:
        """What was glimpsed or missed long before a meal began is no part of it."""
        return meal.tally.worked_ns is None and now_ns - self._doubted_ns > meal.recipe.stall_s * NS_PER_S

    def _hide_unsensed(self) -> None:
        if not (meal := self._meal) or not (health := self._health):
            return
        meal.hide(self.unrecognizable)
        # With the receiver out, the camera alone may well miss a step.
        deaf = health.receiver == "silent" and health.status != "unavailable"
        doubtful = {
            key_of(name): utensil.suspect or (deaf and meal.tally.worked_ns is not None)
            for name, utensil in health.utensils.items()
        }
        for name, step in meal.recipe.steps.items():
            its_own = [doubtful[key] for key in map(key_of, step.utensils) if key in doubtful]
            if any(its_own or doubtful.values()):  # if it names none of this kitchen's, any may be the one
                meal.hide([name])

    def _watch_for_stall(self, meal: Meal, activity: Activity, *, watched: bool) -> None:
        if activity.moving or not watched:
            self._still_since_ns = None
            meal.resume()
        elif self._still_since_ns is None:
            self._still_since_ns = activity.time_ns
        elif activity.time_ns - self._still_since_ns >= meal.recipe.stall_s * NS_PER_S:
            meal.stall(activity.time_ns)


def configured_guide(config: Config, place: Place, recipes: Mapping[str, Recipe] | None = None) -> Guide:
    recipes, wanted = recipes or read_recipes(config.recipes.offered, config.folder), config.recipes.selected
    if wanted and wanted.casefold().endswith(".toml"):
        wanted = Path(wanted).stem
    configured = choose("offered recipe", wanted, recipes) if wanted else None
    guide = Guide(recipes, place)
    if configured != place.configured:
        place.configured = configured
        guide.select(configured)
    return guide
