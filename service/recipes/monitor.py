"""Watches for the offered recipes, chooses the one that is being cooked, and says what has changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.models.labels import NULL
from worktop.models.rig import Rig
from worktop.service.config import Config
from worktop.service.messages import Alert, MealEvent, Progress, UtensilHealth
from worktop.service.recipes.evidence import Condition, KitchenSensors, KitchenSnapshot
from worktop.service.recipes.meal import Cause, MealState, MealTracker
from worktop.service.recipes.recipe import Recipe, choose, find, read_recipes, reminders_of
from worktop.service.recipes.reminders import ReminderWatch

MAX_GAP_S = 1.5
"""Nothing was seen in a longer gap between two snapshots: the daemon was down, or the machine asleep."""
RESTORE_S = 600
"""How long a meal that a client has ended can be restored."""
_BUSY_PERIOD_S = 0.19
_STILL_PERIOD_S = 1.0


@dataclass
class MonitorState:
    """What a `RecipeMonitor` keeps across a restart."""

    selected: str | None = None
    off: bool = False
    """A client has selected no recipe at all."""
    configured: str | None = None
    """What the configuration selected at the last start. A client's choice holds until that changes."""
    seen_ns: int | None = None
    """The time of the latest snapshot, kept only while there is something to remember."""
    meals: dict[str, MealState] = field(default_factory=dict)
    reminders: dict[str, Alert] = field(default_factory=dict)
    """The alerts of the reminders that are raised now."""
    visit_ns: tuple[int, int] | None = None
    """While someone else is cooking, from when and until when."""


class RecipeMonitor:
    """Snapshots and commands in, `recipe` and `meal` messages out. Its only clock is the snapshots'."""

    def __init__(self, recipes: Mapping[str, Recipe], rig: Rig, state: MonitorState | None = None) -> None:
        if rig.simulated:
            recipes = {name: recipe.for_simulation() for name, recipe in recipes.items()}
        self.recipes, self.state = recipes, state or MonitorState()
        self.on_missed: Callable[[list[str]], None] = lambda _: None
        """Called with the sensors that seem to have missed a step."""
        self._kitchen = kitchen = KitchenSensors(rig)
        state = self.state
        state.selected = find(state.selected or "", recipes)
        state.meals = {name: state.meals.get(name) or MealState() for name in recipes}
        self._trackers = {
            name: MealTracker(name, recipes[name], kitchen, state.meals[name]) for name in recipes
        }
        reminders = reminders_of(recipes)
        self._reminders = {name: ReminderWatch(name, one, kitchen) for name, one in reminders.items()}
        state.reminders = {name: alert for name, alert in state.reminders.items() if name in reminders}
        self._attended_ns: int | None = None
        self._time_ns, self._span_s = state.seen_ns, 0.0
        self._state_lost = False
        self._missed: set[str] = set()
        self._ended: tuple[int, MonitorState] | None = None
        """When a client last ended a meal, and the state before that."""
        self._meals: list[MealEvent] = []
        self._fresh_reminders: list[Alert] = []
        self._published: object = (None, False, [], None)
        """A digest of the latest `Progress`. Merely watching for the offered recipes is no news."""

    def set_classes(self, classes: Sequence[str]) -> None:
        """Set the activities that the model can tell; none if there is no model."""
        self._kitchen.classes = classes
        for tracker in self._trackers.values():
            tracker.steps.bind()

    def on_health(self, streams: Mapping[str, UtensilHealth]) -> None:
        """Take note of when each stream was last heard, and of which are suspect."""
        self._kitchen.last_heard_ns = {name: stream.last_heard_ns for name, stream in streams.items()}
        absent = {name for name in self._missed if name not in streams}  # from an imported recording
        self._kitchen.suspect = absent | {name for name, stream in streams.items() if stream.suspect}

    def _report_missed(self, sensors: list[str]) -> None:
        self._missed.update(sensors)
        self.on_missed(sensors)

    def on_state_lost(self, published: Progress | None) -> None:
        """The saved state is gone or out of date, so any step may have been done."""
        if published:
            self.state.selected = find(published.selected or "", self.recipes)
            self.state.off = not published.selected and not published.watching and not published.meal
        for tracker in self._trackers.values():
            tracker.drop()
            tracker.steps.doubt(tracker.recipe.steps, lasting=True)
        self._state_lost = True

    # Snapshots

    def update(self, now: KitchenSnapshot) -> list[Progress | MealEvent]:
        """Take in the next snapshot, and return what has changed."""
        elapsed_s = 0 if self._time_ns is None else abs(now.time_ns - self._time_ns) / NS_PER_S
        gap_s, self._time_ns = elapsed_s if elapsed_s > MAX_GAP_S else 0, now.time_ns
        self._span_s += elapsed_s - gap_s
        moving = bool(now.in_use or (now.activity and now.activity.moving))
        if (
            now.in_use or now.sees_work or self._attended_ns is None
        ):  # a hob's power changes with nobody there
            self._attended_ns = now.time_ns
        period_s = _BUSY_PERIOD_S if moving or self._kitchen.now.in_use else _STILL_PERIOD_S
        if self._span_s < period_s and elapsed_s and not (gap_s or now.reports):
            return []
        # A still kitchen is looked at seldom, and that stillness is no part of the movement that ends it.
        span_s = min(self._span_s, elapsed_s + _BUSY_PERIOD_S) if moving else self._span_s
        self._span_s = 0
        self._kitchen.update(now, span_s)
        if self._state_lost:  # only now is the time known
            self._state_lost = False
            for tracker in self._trackers.values():
                doubted = [
                    name for name, record in tracker.state.steps.items() if record.doubt_ns is not None
                ]
                tracker.steps.doubt(doubted)
        self._follow(span_s, gap_s)
        self._remind()
        idle = not any(t.state.started or t.worked_ns is not None for t in self._trackers.values())
        if self.state.seen_ns is None or not idle:
            self.state.seen_ns = now.time_ns  # an idle kitchen writes no file
        return self.news(now.time_ns)

    def _follow(self, span_s: float, gap_s: float) -> None:
        now_ns, trackers = self._kitchen.now.time_ns, self._trackers.values()
        for tracker in trackers:  # all of them, so that steps count whenever a recipe is selected
            tracker.update(span_s, gap_s)
            if not all(tracker.recipe.steps[name].until_stopped for name in tracker.steps.working):
                self._attended_ns = now_ns
        for tracker in self._watched:
            if tracker.is_evident and self._is_best(tracker):
                self._meals.append(tracker.begin(now_ns, "sensors"))
        for tracker in self._cooking:
            if tracker.is_over:
                self._end(tracker, now_ns, "sensors")
            else:
                tracker.check(max(other.state.progress_ns for other in self._cooking))

    def _is_best(self, tracker: MealTracker) -> bool:
        """Whether no other recipe explains what has been seen as well as this one does."""
        seen, shortfall = tracker.evidence, tracker.shortfall
        for other in {*self._watched, *self._cooking} - {tracker}:
            if seen < other.evidence:
                return False
            if seen == other.evidence:  # alike so far, so wait for a last step, and see which lacks less
                theirs = other.shortfall
                if other.state.started or shortfall is None or (theirs is not None and theirs < shortfall):
                    return False
        return True

    def _end(self, tracker: MealTracker, time_ns: int, by: Cause) -> None:
        if not (started := tracker.state.started):
            return
        if by == "sensors":
            self._report_missed(tracker.unanswered)
        spent = tracker.evidence
        self._meals.append(tracker.end(started, time_ns, by))
        for other in self._trackers.values():
            if other is not tracker and not other.state.started:
                other.steps.clear(
                    name for name, source in other.steps.sources.items() if source.signature in spent
                )

    def _remind(self) -> None:
        standing = self.state.reminders
        for name, watch in self._reminders.items():
            before = standing.get(name)
            if self.state.off:
                watch.reset()
            alert = None if self.state.off else watch.update(before, self._attended_ns or 0)
            if not alert:
                standing.pop(name, None)
            elif not before:
                standing[name] = alert
                self._fresh_reminders.append(alert)

    def finish(self, time_ns: int) -> list[Progress | MealEvent]:
        """At shutdown, or at a recording's end: end the meals that are cooked. Others can be taken up."""
        for tracker in self._cooking:
            if tracker.seems_complete:
                self._end(tracker, time_ns, "sensors")
        meals, self._meals = self._meals, []
        return [*meals]

    # Commands

    def select(self, name: str | None, time_ns: int, *, off: bool = False) -> None:
        """Watch for this recipe alone; given None, for all that are offered, or for none if `off`."""
        name = None if name is None else choose("recipe", name, self.recipes)
        if (name, off) != (self.state.selected, self.state.off):
            dropped = [tracker for tracker in self._cooking if off or name not in (None, tracker.name)]
            self._end_for_client(dropped, time_ns)
            self.state.selected, self.state.off = name, off

    def start_meal(self, name: str | None, time_ns: int) -> None:
        """Begin a meal of this recipe, or of the current one, unless it has begun."""
        tracker = self._trackers[choose("recipe", name, self.recipes)] if name else self._chosen()
        if not tracker.state.started:
            # An outage that no cooking has followed came before the meal.
            records = tracker.steps.records
            tracker.steps.clear(
                n
                for n, r in records.items()
                if r.last_ns is None and r.touched and not (r.doubt_lasts or r.only_handled)
            )
            self._meals.append(tracker.begin(time_ns, "client"))

    def end_meal(self, name: str | None, time_ns: int) -> None:
        """End the meal of this recipe, or every meal."""
        name = name and choose("recipe", name, self.recipes)
        self._end_for_client([tracker for tracker in self._cooking if name in (None, tracker.name)], time_ns)

    def _end_for_client(self, trackers: Sequence[MealTracker], time_ns: int) -> None:
        if trackers:
            self._ended = time_ns, deepcopy(self.state)
        for tracker in trackers:
            self._end(tracker, time_ns, "client")

    def can_restore(self, time_ns: int) -> bool:
        """Whether a client has lately ended a meal, and none is under way."""
        return bool(self._ended and time_ns - self._ended[0] < nanoseconds(RESTORE_S) and not self._cooking)

    def restore_meal(self, time_ns: int) -> None:
        """Bring back the meal that a client last ended, and the selection, if that can be done."""
        if self._ended and self.can_restore(time_ns):
            (_, before), self._ended = self._ended, None
            self.state.selected, self.state.off = before.selected, before.off
            for name, meal in before.meals.items():
                if meal.started:
                    self._meals.append(self._trackers[name].resume(meal, meal.started, time_ns))

    def reset(self, time_ns: int) -> None:
        """End every meal, and forget all that was seen."""
        self.end_meal(None, time_ns)
        for tracker in self._trackers.values():
            tracker.steps.clear(tracker.recipe.steps)

    def confirm(
        self, step: str, time_ns: int, *, self_reported: bool = False, recipe: str | None = None
    ) -> None:
        """Make a step of this recipe or the current one done. The cook's own word makes no sensor suspect."""
        tracker = self._trackers.get(recipe or "") or self._chosen()
        step = choose("step", step, tracker.recipe.steps)
        if not tracker.state.started:
            self._meals.append(tracker.begin(time_ns, "client"))
        missed = tracker.confirm(step, time_ns, "cook" if self_reported else "carer")
        if not self_reported:
            self._report_missed(missed)

    def undo(self, step: str, time_ns: int) -> None:
        """Make a step of the current recipe waiting."""
        tracker = self._chosen()
        tracker.undo(choose("step", step, tracker.recipe.steps), time_ns)

    def expect_visitor(self, for_ns: int, time_ns: int) -> None:
        """Take any meal that is begun or worked on in this time for someone else's."""
        for tracker in self._cooking:
            if for_ns and tracker.complete:  # or the visitor's work would be added to it
                self._end(tracker, time_ns, "sensors")
        self.state.visit_ns = time_ns, time_ns + for_ns

    def _follow_visit(self, time_ns: int) -> None:
        if not self.state.visit_ns:
            return
        start_ns, end_ns = self.state.visit_ns
        for meal in self.state.meals.values():
            if meal.started and not meal.started.visitor and start_ns <= meal.progress_ns < end_ns:
                unmarked, meal.started = meal.started, meal.started.model_copy(update={"visitor": True})
                self._meals = [meal.started if event is unmarked else event for event in self._meals]
                self._published = None
        if time_ns >= end_ns:
            self.state.visit_ns = None

    def _chosen(self) -> MealTracker:
        if tracker := self._current or (self._watched[0] if len(self._watched) == 1 else None):
            return tracker
        raise WorktopError(f"no recipe is selected; choose from: {', '.join(self.recipes) or '(none)'}")

    # Reports

    @property
    def _watched(self) -> list[MealTracker]:
        selected = self.state.selected
        return [t for t in self._trackers.values() if not self.state.off and selected in (None, t.name)]

    @property
    def _cooking(self) -> list[MealTracker]:
        return [tracker for tracker in self._trackers.values() if tracker.state.started]

    @property
    def _current(self) -> MealTracker | None:
        """The meal with the latest progress or alert, or else the selected recipe."""
        latest = max(self._cooking, key=lambda tracker: tracker.news_ns, default=None)
        return latest or self._trackers.get(self.state.selected or "")

    @property
    def meal_ids(self) -> set[str]:
        """The ids of the meals that are under way."""
        return {started.id for meal in self.state.meals.values() if (started := meal.started)}

    def posterior(self) -> dict[str, float]:
        """For a kitchen with no model: 1 for the step that is going on or for `null`, and 0 for the others.

        It is empty unless a recipe is selected, or is being cooked and has rules or a client behind it.
        """
        tracker = self._current
        if not tracker or not any(source.observable for source in tracker.steps.sources.values()):
            return {}
        started, steps = tracker.state.started, tracker.recipe.steps
        if self.state.selected or (started and started.by == "client") or any(s.when for s in steps.values()):
            return dict.fromkeys((NULL, *steps), 0.0) | {tracker.steps.label or NULL: 1.0}
        return {}

    def faults(self) -> Iterator[str]:
        """A sentence for each thing that a recipe needs and the kitchen lacks."""
        current = self._current
        if current and (
            steps := [n for n, s in current.steps.sources.items() if not (s.observable or s.condition)]
        ):
            yield f"no model recognizes these steps of the recipe: {', '.join(steps)}"
        yield from self.rule_faults()

    def rule_faults(self) -> Iterator[str]:
        """A sentence for each sensor, channel or utensil that a rule names and the kitchen lacks."""
        conditions: Iterable[tuple[str, Condition | None]] = [
            *(
                (f"recipe {t.name}", source.condition)
                for t in self._watched
                for source in t.steps.sources.values()
            ),
            *((f"reminder {name}", watch.condition) for name, watch in self._reminders.items()),
        ]
        yield from dict.fromkeys(
            f"{what}: {fault}" for what, one in conditions if one for fault in one.faults
        )

    def progress(
        self, time_ns: int, tracker: MealTracker | None = None, raised: Sequence[Alert] = ()
    ) -> Progress:
        """How things stand with this recipe, or with the current one."""
        tracker = tracker or self._current
        return Progress(
            time_ns=time_ns,
            name=tracker.name if tracker else None,
            steps=tracker.steps.progress() if tracker else {},
            next=tracker.steps.next() if tracker else [],
            complete=bool(tracker and tracker.complete),
            alerts=[*(tracker.state.alerts if tracker else ()), *self.state.reminders.values()],
            raised=list(raised),
            meal=tracker.state.started.id if tracker and tracker.state.started else None,
            selected=self.state.selected,
            watching=[watched.name for watched in self._watched],
            visitor_until_ns=self.state.visit_ns[1] if self.state.visit_ns else None,
            visitor=bool(tracker and tracker.state.started and tracker.state.started.visitor),
        )

    def news(self, time_ns: int) -> list[Progress | MealEvent]:
        """What has changed since this was last called."""
        self._follow_visit(time_ns)
        news: list[Progress | MealEvent] = [*self._meals]
        current, raised = self._current, self._fresh_reminders
        self._meals, self._fresh_reminders = [], []
        for tracker in self._cooking:
            fresh, tracker.fresh_alerts = tracker.fresh_alerts, []
            if tracker is current:
                raised += fresh
            elif fresh:
                news.append(self.progress(time_ns, tracker, fresh))
        choice = self.state.selected or self.state.off
        digest = current and current.digest(), choice, list(self.state.reminders), self.state.visit_ns
        if news or raised or digest != self._published:
            news.append(self.progress(time_ns, current, raised))
        self._published = digest
        return news


def configured_monitor(
    config: Config, rig: Rig, state: MonitorState | None = None, recipes: Mapping[str, Recipe] | None = None
) -> RecipeMonitor:
    """A monitor of the recipes that the configuration offers, with its selection if that has changed."""
    recipes, wanted = recipes or read_recipes(config.recipes.offered, config.folder), config.recipes.selected
    if wanted and wanted.casefold().endswith(".toml"):
        wanted = Path(wanted).stem
    configured = choose("offered recipe", wanted, recipes) if wanted else None
    monitor = RecipeMonitor(recipes, rig, state)
    if configured != monitor.state.configured:
        monitor.state.configured = configured
        monitor.select(configured, monitor.state.seen_ns or 0)
    return monitor
