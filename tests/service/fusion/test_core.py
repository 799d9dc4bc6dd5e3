from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.pictures import inputs, wander
from tests.support.scripted_cook import recipe
from tests.support.two_utensils import RIG, cooking, save_model
from worktop.models.errors import WorktopError
from worktop.models.inputs import Values
from worktop.models.rig import Camera, Rig, Stream
from worktop.service.bus.wire import Stamper
from worktop.service.config import Config
from worktop.service.fusion.core import Fusion
from worktop.service.fusion.events import ActivityEvents
from worktop.service.fusion.health import HealthTracker
from worktop.service.fusion.predict import load_pipeline
from worktop.service.fusion.state import StateFile
from worktop.service.messages import Accel, Heartbeat
from worktop.service.recipes.monitor import RecipeMonitor

S = 10**9


def fusion_with(model, batteries=None):
    recognizer = load_pipeline(RIG, Config(), model, None)
    return Fusion(RIG, recognizer, Stamper("live"), batteries or HealthTracker(RIG.streams, 5))


def feed(fusion, messages):
    return [result for item in filter(None, map(fusion.input_of, messages)) for result in fusion.push(item)]


def on(topic, results):
    return [result for result in results if result.topic == topic]


def story(results):
    return [(event.kind, event.label, event.reason) for event in on("event", results)]


def test_a_meal_gives_events_health_each_second_and_unbroken_sequences(model):
    fusion = fusion_with(model)
    results = feed(fusion, cooking(11)) + fusion.finish()
    assert story(results) == [
        ("started", "cut", None),
        ("ended", "cut", "finished"),
        ("started", "stir", None),
        ("ended", "stir", "shutdown"),
    ]
    ids = [event.id for event in on("event", results)]
    assert ids[0] == ids[1] != ids[2] == ids[3]
    for topic in ("activity", "utensils", "event", "health"):
        assert [result.seq for result in on(topic, results)] == list(range(len(on(topic, results))))
    health = on("health", results)
    assert [report.time_ns for report in health] == [second * S for second in range(11)]
    heard = [report.utensils["knife"].last_heard_ns for report in health]
    assert heard[2:8] == [None, 3 * S, 4 * S, 5 * S, 5_900_000_000, 5_900_000_000]


def test_losing_the_receiver_ends_the_activity_as_lost(model):
    silence = [Heartbeat(time_ns=tenth * S // 10, source="clock") for tenth in range(50, 70)]
    results = feed(fusion_with(model), [*cooking(5), *silence])
    assert story(results) == [("started", "cut", None), ("ended", "cut", "lost")]
    last = on("activity", results)[-1]
    assert (last.status, last.label, last.posterior) == ("unavailable", None, None)
    assert on("utensils", results)[-1].status == on("health", results)[-1].status == "unavailable"


def test_an_activity_does_not_span_a_gap_in_time():
    events = ActivityEvents()
    events.update(0, "cut")
    assert [(e.kind, e.reason, e.time_ns) for e in events.update(3600 * S, "cut")] == [
        ("ended", "lost", 0),
        ("started", None, 3600 * S),
    ]


def test_without_a_model_there_are_utensils_and_health_and_bad_buffers_are_counted():
    bad = Accel(time_ns=0, utensil="knife", times_ns=b"odd", xyz_g=b"")
    results = feed(fusion_with(None), [bad, *cooking(5)])
    assert {result.topic for result in results} == {"utensils", "handling", "health"}
    knife = on("utensils", results)[-1].utensils["knife"]
    assert (knife.in_use, knife.x_px) == (True, None)
    assert on("health", results)[-1].counts == {"malformed_messages": 1}


@pytest.mark.parametrize("step", [1, -1], ids=["longer look-ahead", "shorter look-ahead"])
def test_a_new_model_takes_over_with_no_gap_and_no_repeat(model, other_model, step):
    (old, old_name), (new, new_name) = [(model, "cut"), (other_model, "chop")][::step]
    fusion = fusion_with(old)
    results = feed(fusion, cooking(4))
    fusion.swap_in(load_pipeline(RIG, Config(), new, None))
    results += feed(fusion, cooking(4, start_s=4))
    for topic in ("activity", "utensils"):
        assert {b.time_ns - a.time_ns for a, b in pairwise(on(topic, results))} == {S // 10}
    # Its window of 1 s begins with the moments that were still waiting for radio packets.
    assert next(a.time_ns for a in on("activity", results) if new_name in a.posterior) >= 4.8 * S
    assert story(results)[:3] == [
        ("started", old_name, None),
        ("ended", old_name, "lost"),
        ("started", new_name, None),
    ]


@pytest.mark.slow
def test_loading_the_same_model_again_in_mid_meal_changes_no_result(tmp_path):
    """The knife was last used before the reload, so only its place and its history tell of it."""
    rig = Rig.of(camera=Camera(), others=RIG.streams)
    path = save_model(tmp_path / "history.model", feature="history")
    knife = wander((320, 240), seed=1, end_s=4)
    items = inputs(9, [knife], {"knife": knife}, rate_hz=15)

    def results(reload_s):
        fusion = Fusion(
            rig, load_pipeline(rig, Config(), path, None), Stamper("live", "1"), HealthTracker(rig.streams, 5)
        )
        told = []
        for number, item in enumerate(items):
            if number == len(items) * reload_s // 9:
                fusion.swap_in(load_pipeline(rig, Config(), path, None))
            told += fusion.push(item)
        return fusion.counts["model_changes"], on("utensils", told), on("activity", told)

    changes, utensils, activities = results(reload_s=6)
    assert changes == 1
    assert utensils[-1].utensils["knife"].x_px is not None
    assert (0, utensils, activities) == results(reload_s=9)


def test_a_model_that_tracks_otherwise_takes_over_too(model, tmp_path):
    fusion = fusion_with(model)
    results = feed(fusion, cooking(4))
    other = save_model(tmp_path / "klt.model", names=("chop", "mix"), tracking={"method": "klt"})
    fusion.swap_in(load_pipeline(RIG, Config(), other, None))
    results += feed(fusion, cooking(4, start_s=4))
    assert {b.time_ns - a.time_ns for a, b in pairwise(on("activity", results))} == {S // 10}
    assert ("started", "chop", None) in story(results)


def test_a_profile_that_contradicts_the_model_is_refused(model):
    with pytest.raises(WorktopError, match="trained with the fast profile, not thesis"):
        load_pipeline(RIG, Config(), model, "thesis")


def health_at(tracker, second, heard=()):
    states, in_use = dict.fromkeys(RIG.utensils, "ok"), np.array([bool(heard)])
    last_heard_ns = dict.fromkeys(heard, second * S)
    return tracker.update(
        SimpleNamespace(
            time_ns=second * S,
            states=states,
            in_use=in_use,
            last_heard_ns=last_heard_ns,
            batteries={},
            rates_hz={},
        )
    )


def cook(tracker, hour, utensils, use_s=120):
    """Use the utensils, and return their health an hour later."""
    for second in range(hour * 3600, hour * 3600 + use_s):
        health_at(tracker, second, utensils)
    return health_at(tracker, (hour + 1) * 3600)


def test_a_utensil_is_suspect_after_silent_meals_across_restarts_until_it_is_heard(tmp_path):
    suspect = []
    for hour, used, use_s in [
        (0, RIG.utensils, 120),
        (5, ["knife"], 120),
        (7, ["knife"], 5),
        (9, ["knife"], 120),
    ]:
        state = StateFile(tmp_path / "state.json", tmp_path)
        batteries = HealthTracker(RIG.streams, 2, state.saved)
        health = cook(batteries, hour, used, use_s)
        suspect.append([name for name in health if health[name].suspect])
        state.close()
        state._worker.shutdown()
    assert suspect == [[], [], [], ["spoon"]]
    assert health["spoon"].last_heard_ns == 119 * S

    reports = on("health", feed(fusion_with(None, batteries), cooking(12, start_s=12 * 3600)))
    assert "spoon has been silent" in reports[0].alerts[0]
    assert reports[-1].alerts == []


@pytest.mark.parametrize(("in_view", "reminded"), [(False, True), (True, False)])
def test_a_hob_whose_power_swings_is_unattended_unless_the_camera_sees_work(model, in_view, reminded):
    rig = Rig.of(camera=Camera(), others=[*RIG.streams, Stream(name="hob", kind="values")])
    hob = recipe('[reminders.hob]\nwhen = {sensor = "hob", above = 50}\nfor_s = 1\nidle_s = 4')
    monitor = RecipeMonitor({"hob": hob}, rig)
    fusion = Fusion(
        rig,
        load_pipeline(rig, Config(), model, None),
        Stamper("live"),
        HealthTracker(rig.streams, 5),
        monitor,
    )
    results = []
    for item in inputs(7, [wander((300, 240), 1)] * in_view, {}, 10):
        results += fusion.push(item)
        results += fusion.push(Values("hob", item.time_ns, {"power": 800 + 1200 * (item.time_ns // S % 2)}))
    assert on("activity", results)[-1].moving
    assert any(progress.alerts for progress in on("recipe", results)) == reminded


def test_days_of_an_empty_kitchen_make_nothing_suspect():
    batteries = HealthTracker(RIG.streams, 1)
    cook(batteries, 0, RIG.utensils)
    for hour in range(2, 200):
        assert not any(utensil.suspect for utensil in health_at(batteries, hour * 3600).values())
