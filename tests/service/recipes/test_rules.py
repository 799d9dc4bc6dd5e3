"""Steps by rule, waits, limits, reminders and the choice among recipes; and the recipe file."""

import pytest
from pydantic import TypeAdapter

from tests.support.scripted_cook import SALAD, TEA, Cook, S, recipe
from worktop.models.errors import WorktopError
from worktop.service.recipes.monitor import MonitorState
from worktop.service.recipes.recipe import SHIPPED, Recipe, read_recipe

HOB = recipe('[reminders.hob]\nwhen = {sensor = "hob", above = 50}\nfor_s = 60\nidle_s = 300')


def tea_maker(**recipes):
    return Cook({"tea": TEA, **recipes}, classes=(), selected=None)


def boil(cook, seconds=200):
    return cook.sets("kettle_plug", seconds, state="ON", power=2000.0).sets("kettle_plug", power=0.0)


def tea_bag(cook):
    return cook.sets("tea_caddy", 2, value="OPEN").sets("tea_caddy", value="CLOSED")


def test_tea_is_followed_with_no_model_and_no_prompt_while_it_boils_or_brews():
    cook = tea_maker().handles("kettle").sets("kettle_plug", 20, power=2000.0).handles("mug")
    tea_bag(cook).passes(300)
    assert (cook.state("boil_water"), cook.progress.next) == ("under_way", [])
    cook.sets("kettle_plug", 0.5, power=0.0).handles("kettle").handles("mug").passes(160)
    assert (cook.progress.next, cook.state("take_tea")) == ([], "waiting")
    assert cook.progress.steps["pour_water"].wait_until_ns // S == cook.time_ns // S + 2
    assert cook.passes(60).handles("mug").passes(130).meals == [("tea", "started"), ("tea", "complete")]
    assert cook.alerts == []


def test_fiddling_with_the_mug_is_a_stall_and_the_water_cools():
    cook = boil(tea_bag(tea_maker().handles("mug")))
    for _ in range(50):
        cook.handles("mug")
    assert cook.alerts == [("stall", "pour_water"), ("overdue", "pour_water")]
    assert [round(alert.time_ns / S - 217, -1) for alert in cook.raised] == [120, 300]


def test_a_forgotten_tea_bag_and_too_many_are_told():
    forgetful = boil(tea_maker().handles("mug")).handles("kettle")
    assert forgetful.alerts == [("out_of_order", "add_tea_bag")]
    cook = boil(tea_maker())
    assert [len(tea_bag(cook).alerts) for _ in range(4)] == [0, 0, 1, 1]
    assert cook.alerts == [("too_often", "add_tea_bag")]


def test_a_kettle_for_pasta_a_mug_and_an_old_value_are_no_tea():
    cook = boil(tea_maker().handles("kettle")).handles("kettle").passes(600).handles("mug", seconds=100)
    cook.values["tea_caddy"] = {"value": "OPEN"}
    assert cook.passes(600).news == []


def test_sips_of_finished_tea_and_a_kettle_for_pasta_are_no_second_tea_but_a_tea_bag_is():
    cook = boil(tea_bag(tea_maker())).handles("kettle").passes(200).handles("mug").passes(200)
    assert len(boil(cook.handles("mug")).handles("mug").meals) == 2
    assert (len(tea_bag(cook).meals), cook.alerts) == (3, [])


def test_steps_that_go_on_after_the_last_are_no_second_meal():
    wash = recipe('steps.a.when.handled = "mug"\nsteps.b.when.handled = "plate"\nsteps.c.when.sensor = "tap"')
    cook = Cook({"wash": wash}, selected=None).handles("mug")
    for _ in range(20):
        cook.handles("plate").sets("tap", value=1.0)
    assert (cook.passes(300).meals, cook.alerts) == ([("wash", "started"), ("wash", "complete")], [])


def test_a_pan_that_simmers_is_not_the_cook_being_there():
    stew = recipe("""
        steps.simmer = {when = {sensor = "hob", above = 50}, until_stopped = true}
        reminders.hob = {when = {sensor = "hob", above = 50}, idle_s = 600}
        """)
    assert Cook({"stew": stew}, selected=None).sets("hob", 610, value=900.0).alerts == [("left_on", "hob")]


def test_a_count_is_not_hidden_by_the_handling_of_its_earlier_bouts():
    twice = recipe('steps.cut = {utensils = "knife", count = 2}')
    cook = Cook({"twice": twice}, selected="twice").does("cut")
    assert cook.state("cut") == "waiting"
    assert cook.is_unseen(10).state("cut") == "unknown"


def test_a_rule_whose_sensor_cannot_be_heard_is_unknown():
    cook = boil(tea_maker().handles("mug")).passes(10, unheard=["tea_caddy"]).handles("kettle")
    assert (cook.state("add_tea_bag"), cook.alerts) == ("unknown", [])


def test_a_boil_goes_on_through_a_restart():
    before, form = tea_bag(tea_maker()).sets("kettle_plug", 30, power=2000.0), TypeAdapter(MonitorState)
    state = form.validate_json(form.dump_json(before.monitor.state))
    cook = Cook({"tea": TEA}, state, before.time_ns + 2 * S, classes=())
    cook.values["kettle_plug"] = {"power": 2000.0}
    assert cook.passes(30).sets("kettle_plug", power=0.0).progress.steps["boil_water"].times == 1


def test_rule_steps_mix_with_learned_ones_and_overlap_them():
    soup = recipe("""
        steps.cut.utensils = "knife"
        steps.rinse.when = [{sensor = "tap"}, {handled = ["bowl", "plate"]}]
        steps.rinse.min_s = 0
        steps.simmer = {when = {sensor = "hob", above = 50, below = 90}, max_s = 100}
        """)
    cook = Cook({"soup": soup}, selected="soup").sets("hob", value=95.0).handles("bowl")
    assert {step.state for step in cook.progress.steps.values()} == {"waiting"}
    cook.sets("hob", value=60.0).does("cut")
    assert [step.state for step in cook.progress.steps.values()] == ["done", "waiting", "done"]
    assert cook.passes(40).alerts == [("too_long", "simmer")]
    assert not cook.sets("hob", value=0.0).progress.alerts
    assert cook.sets("tap", value=0.1).handles("bowl", "plate").progress.steps["rinse"].times == 2


def test_the_recipe_that_is_cooked_is_chosen_among_like_ones():
    coffee = recipe(
        SHIPPED["tea"].read_text().replace("tea_caddy", "tap").replace("add_tea_bag", "add_coffee")
    )
    cook = boil(tea_maker(coffee=coffee, salad=SALAD).handles("mug"))
    assert cook.meals == []
    cook.sets("tap", value="open").handles("kettle").passes(200).handles("mug").passes(400)
    assert (cook.meals, cook.alerts) == ([("coffee", "started"), ("coffee", "complete")], [])


def test_a_forgotten_tea_does_not_keep_a_salad_from_being_followed():
    cook = boil(tea_bag(Cook({"tea": TEA, "salad": SALAD}, selected=None)))
    cook.does("add_oil", "peel_cucumber", "cut", "serve_salad")
    assert (cook.progress.name, cook.alerts) == ("salad", [("left_out", "add_pepper")])


def test_a_reminder_waits_until_the_cook_has_gone_and_is_raised_once_even_across_a_restart():
    cook = (
        Cook({"hob": HOB}, selected=None).sets("hob", value=900.0).handles("knife", seconds=400).passes(280)
    )
    assert not cook.alerts
    assert (cook.passes(900).alerts, cook.progress.alerts[0].prompt) == (
        [("left_on", "hob")],
        "check the hob",
    )
    again = Cook({"hob": HOB}, cook.monitor.state, cook.time_ns).passes(5).sets("hob", 400, value=900.0)
    assert (again.alerts, len(again.progress.alerts)) == ([], 1)
    assert (again.sets("hob", value=0.0).news[-1].alerts, again.meals) == ([], [])


def simmer(cook, cycles, pause_s=20):
    for _ in range(cycles):
        cook.sets("hob", 15, value=900.0).sets("hob", pause_s, value=0.0)
    return cook


def test_a_hob_that_its_thermostat_switches_is_one_reminder_which_ends_once_it_stays_off():
    cook = simmer(Cook({"hob": HOB}, selected=None), 8)
    assert not cook.alerts
    assert (simmer(cook, 20).alerts, len(cook.progress.alerts)) == ([("left_on", "hob")], 1)
    assert not cook.passes(12).progress.alerts


def test_a_hob_that_is_turned_off_ends_its_reminder_at_once_unless_it_may_be_pausing():
    steady = Cook({"hob": HOB}, selected=None).sets("hob", 400, value=900.0)
    assert steady.progress.alerts and not steady.sets("hob", 1, value=0.0).progress.alerts
    attended = simmer(Cook({"hob": HOB}, selected=None), 20).sets("hob", value=900.0)
    assert not attended.sets("hob", 1, value=0.0).passes(1, ["knife"]).progress.alerts


def test_long_pauses_and_doors_do_not_add_up():
    assert not simmer(Cook({"hob": HOB}, selected=None), 20, pause_s=100).alerts
    door = recipe('[reminders.tap]\nwhen = {sensor = "tap", is = "open"}\nfor_s = 60\nidle_s = 60')
    cook = Cook({"door": door}, selected=None)
    for _ in range(20):
        cook.sets("tap", 15, value="open").sets("tap", 5, value="closed")
    assert not cook.alerts and cook.sets("tap", 70, value="open").alerts


def test_two_recipes_may_share_a_reminder_but_not_just_its_name():
    assert len(Cook({"a": HOB, "b": HOB}).sets("hob", 400, value=900.0).alerts) == 1
    with pytest.raises(WorktopError, match="b: another recipe has a different reminder 'hob'"):
        Cook({"a": HOB, "b": recipe('reminders.hob.when = {sensor = "hob", above = 1}')})


def test_what_a_rule_names_and_the_kitchen_lacks_is_told():
    typos = recipe("""
        steps.a.when = {sensor = "Kettle Plug", channel = "watts", above = 1}
        steps.b.when = {handled = "mugg"}
        """)
    assert list(Cook({"typos": typos}, selected=None).monitor.faults()) == [
        "recipe typos: kettle_plug has no channel 'watts', only state, power",
        "recipe typos: there is no utensil 'mugg'",
    ]


def test_a_recipe_survives_the_copy_that_the_daemon_keeps():
    assert Recipe.model_validate_json(TEA.model_dump_json()).model_dump() == TEA.model_dump()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[steps.a]\nafter = "b"\n[steps.b]\nafter = ["A"]', "goes in a circle"),
        ('[steps.pour]\n[steps.b]\nafter = ["puor"]', "steps.b.after: there is no step 'puor'; did you mean"),
        ("[steps.a]\ncuont = 2", "steps.a.cuont: unknown key"),
        ("[steps.a]\n[steps.A]", "a different activity"),
        ("[steps.a]\noptional = true", "must not be optional"),
        ("version = 3\n[steps.a]", "version"),
        ("[steps.a", "line|end of document"),
        ("#" * 70_000, "64 KiB"),
        ("", "at least one"),
        ("steps.a.when = {above = 3}", "steps.a.when.0: name a `sensor`"),
        ('steps.a.when = {sensor = "s", above = 3, below = 2}', "no value is both"),
        ('steps.a = {when = {sensor = "s"}, min_s = 5}', "a report takes no time"),
        ("steps.a = {count = 3, max_count = 2}", "max_count is less"),
        ("begin.steps = 2\n[steps.a]", "begin.steps"),
        ("begin.work_s.b = 2\n[steps.a]", "begin.work_s: there is no step 'b'"),
        ('reminders.a.when = {handled = "mug"}', "reminders.a: a reminder's rule"),
    ],
    ids=range(16),
)
def test_a_bad_file_is_explained(tmp_path, text, cause):
    (tmp_path / "tea.toml").write_text(text)
    with pytest.raises(WorktopError, match=rf"tea\.toml: .*({cause})"):
        read_recipe(tmp_path / "tea.toml")
