import pytest

from worktop.models.errors import WorktopError
from worktop.service.config import Config
from worktop.service.fusion.events import Events
from worktop.service.messages import Activity, Health, UtensilHealth
from worktop.service.recipes.guide import Guide, Place, configured_guide
from worktop.service.recipes.recipe import SHIPPED, read_recipe

SALAD = read_recipe(SHIPPED["salad"])
SALAD.steps["cut"] = SALAD.steps["cut"].model_copy(update={"count": 2})
CLASSES = ("null", *SALAD.steps)
PREPARED = ("add_oil", "add_pepper", "peel_cucumber", "cut", "place", "cut", "mix_ingredients")
TICK_NS = 500_000_000


class Cook:
    """Feeds a guide as fusion does."""

    def __init__(self, place=None, time_ns=0, classes=CLASSES):
        self.guide = Guide({"salad": SALAD}, place or Place(selected="salad"))
        self.guide.know(classes)
        self.events, self.time_ns, self.alerts, self.suspect = Events(), time_ns, [], False

    def does(self, *labels, seconds=10, status="ok", moving=True, posterior=None):
        for label in labels:
            for _ in range(round(seconds * 1e9 / TICK_NS)):
                self.time_ns += TICK_NS
                now = {"time_ns": self.time_ns, "status": status}
                bottle = {"oil_bottle": UtensilHealth(last_heard_ns=None, suspect=self.suspect)}
                bottle["pepper_dispenser"] = UtensilHealth(last_heard_ns=0)
                self.guide.check(Health(camera="unused", receiver="ok", utensils=bottle, **now))
                for event in self.events.update(self.time_ns, label):
                    self.guide.hear(event)
                shares = label and {**dict.fromkeys(CLASSES, 0), label: 1, **(posterior or {})}
                self.guide.see(Activity(label=label, posterior=shares, moving=moving, **now))
                news = self.guide.news(self.time_ns)
                self.alerts += [(alert.kind, alert.step) for progress in news for alert in progress.raised]
        return self

    def rests(self, seconds, **options):
        return self.does("null", seconds=seconds, moving=False, **options)

    def is_unseen(self, seconds):
        return self.does(None, seconds=seconds, status="unavailable", moving=False)

    @property
    def progress(self):
        return self.guide.progress(0)

    def state(self, step):
        return self.progress.steps[step].state


def but(step):
    return [name for name in PREPARED if name != step]


@pytest.mark.parametrize(
    "order",
    [
        (*PREPARED, "add_dressing", "serve_salad"),
        (*PREPARED, "serve_salad", "add_dressing"),
        (*PREPARED[2:], "add_pepper", "add_oil", "mix_dressing", "serve_salad"),
    ],
)
def test_real_orders_complete_with_no_alert_and_the_next_meal_starts_afresh(order):
    cook = Cook().does(*order, "null")
    assert cook.progress.complete
    assert not cook.rests(200).alerts
    assert {step.state for step in cook.progress.steps.values()} == {"waiting"}


def test_steps_are_under_way_then_done_and_open_the_next():
    cook = Cook().does("add_oil")
    assert (cook.state("add_oil"), cook.progress.next) == (
        "under_way",
        ["add_pepper", "peel_cucumber", "cut", "place"],
    )
    assert "mix_dressing" in cook.does("null").progress.next
    assert cook.state("add_oil") == "done"


def test_a_step_left_out_is_reported_once_and_withdrawn_when_it_is_done():
    cook = Cook().does(*but("add_pepper"), "serve_salad", "null", "serve_salad", "null")
    assert cook.alerts == [("left_out", "add_pepper")]
    assert (cook.progress.alerts[0].during, cook.progress.complete) == ("serve_salad", False)
    assert (cook.does("add_pepper", "null").progress.alerts, cook.progress.complete) == ([], True)


def test_a_step_out_of_order_names_the_one_that_should_come_first():
    assert Cook().does("mix_dressing").alerts == [("out_of_order", "add_oil")]


def test_a_flicker_neither_completes_a_step_nor_counts_twice_nor_raises_an_alert():
    cook = (
        Cook().does("add_oil", seconds=1).does("serve_salad", seconds=0.5).does("cut").does("null", seconds=1)
    )
    cook.does("cut", "null")
    assert (cook.state("add_oil"), cook.progress.steps["cut"].times, cook.alerts) == ("waiting", 1, [])
    assert ("left_out", "cut") in cook.does("serve_salad").alerts


def test_what_could_not_be_seen_is_unknown_and_never_left_out():
    lost = Cook().does("add_oil").is_unseen(0.5)
    blind = Cook().does("add_pepper").is_unseen(20)
    glimpsed = Cook().does("add_pepper").does("null", posterior={"null": 0.55, "add_oil": 0.45})
    untaught = Cook(classes=[name for name in CLASSES if name != "add_oil"])
    flat = Cook()
    flat.suspect = True
    for cook in (lost, blind, glimpsed, untaught, flat):
        cook.does(*but("add_oil"), "serve_salad")
        assert (cook.state("add_oil"), cook.alerts) == ("unknown", [])


def test_an_outage_long_before_the_meal_hides_nothing():
    cook = Cook().is_unseen(60).rests(200).does(*but("add_oil"), "serve_salad")
    assert cook.alerts == [("left_out", "add_oil")]


def test_a_stall_needs_a_meal_a_still_kitchen_and_healthy_sensors():
    cook = Cook().rests(200).does("add_oil").does("null", seconds=200).rests(200, status="degraded")
    assert not cook.rests(110).alerts
    assert cook.rests(200).alerts == [("stall", "add_pepper")]
    assert not cook.does("null", seconds=1).progress.alerts


def test_progress_survives_a_restart_but_not_the_night():
    before = Cook().does("add_oil", "null")
    saved = before.guide.place.model_dump_json()
    soon = Cook(Place.model_validate_json(saved), before.time_ns + 60 * 10**9).does("null")
    assert (soon.state("add_oil"), soon.state("add_pepper")) == ("done", "unknown")
    morning = Cook(Place.model_validate_json(saved), before.time_ns + 8 * 3600 * 10**9).rests(130)
    assert morning.state("add_oil") == morning.state("add_pepper") == "waiting"


def test_a_person_can_overrule_what_was_seen():
    cook = Cook().does(*but("add_oil"), "null")
    cook.guide.confirm("Add Oil", cook.time_ns)
    cook.guide.undo("add_pepper")
    cook.guide.select("salad")
    assert cook.does("serve_salad").alerts == [("left_out", "add_pepper")]
    with pytest.raises(WorktopError, match="choose from: salad"):
        cook.guide.select(str(SHIPPED["salad"]))


def test_a_clients_choice_holds_until_the_configuration_changes():
    place, config = Place(), Config(recipes={"selected": "salad"})
    configured_guide(config, place).select(None)
    assert configured_guide(config, place).place.selected is None
    configured_guide(Config(), place)
    assert configured_guide(config, place).place.selected == "salad"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[steps.a]\nafter = "b"\n[steps.b]\nafter = ["A"]', "goes in a circle"),
        ('[steps.pour]\n[steps.b]\nafter = ["puor"]', "steps.b.after: there is no step 'puor'; did you mean"),
        ("[steps.a]\ncuont = 2", "steps.a.cuont: unknown key"),
        ("[steps.a]\n[steps.A]", "a different activity"),
        ("[steps.a]\noptional = true", "must not be optional"),
        ("version = 2\n[steps.a]", "version"),
        ("[steps.a", "line|end of document"),
        ("#" * 70_000, "64 KiB"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_explained(tmp_path, text, cause):
    (tmp_path / "tea.toml").write_text(text)
    with pytest.raises(WorktopError, match=rf"tea\.toml: .*({cause})"):
        read_recipe(tmp_path / "tea.toml")
