from fnmatch import fnmatch

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.support.observations import observe, streams
from worktop.models.features.history import COLUMN_NAMES, COLUMNS, MEAL_END_S, History
from worktop.models.inertial import SampleTable
from worktop.models.inputs import nanoseconds
from worktop.models.rig import Stream
from worktop.models.settings import settings_for

SCALES_S = np.array([0.25, 1, 3, 10, 40, 160])


def shaken(start_s, end_s, utensil=0, rate_hz=5, spread_g=0.5):
    times_ns = nanoseconds(start_s) + (np.arange(0, end_s - start_s, 1 / rate_hz) * 1e9).round().astype(int)
    xyz_g = np.random.default_rng(utensil).normal((0, 0, 1), spread_g, (len(times_ns), 3)).astype("f")
    return SampleTable.of(np.full(len(times_ns), utensil), times_ns, xyz_g)


def joined(*parts):
    samples = SampleTable(*map(np.concatenate, zip(*parts, strict=True)))
    return samples.where(np.argsort(samples.times_ns, kind="stable"))


def at(samples, *times_s):
    ends_ns = np.array([nanoseconds(time_s) for time_s in times_s])
    return History(settings_for(), streams("ab")).replay(samples, ends_ns).reshape(len(times_s), 2, COLUMNS)


def named(vector, pattern):
    return vector[[fnmatch(name, pattern) for name in COLUMN_NAMES]]


def test_means_and_clocks_match_their_closed_forms():
    samples = shaken(0, 10)
    [[used, unused]] = at(samples, 12)
    ages_s = 12 - samples.times_ns / 1e9
    weights = (1 - np.exp(-0.2 / SCALES_S))[:, None] * np.exp(-ages_s / SCALES_S[:, None])
    steps_g = np.abs(np.diff(samples.xyz_g, axis=0, prepend=samples.xyz_g[:1])).sum(axis=1)
    np.testing.assert_allclose(
        named(used, "jerk_[0-9]*")[:4], np.log1p(weights[:4] @ steps_g / 0.05), rtol=0.02
    )
    np.testing.assert_allclose(named(used, "awake_*"), np.sqrt(weights[:4].sum(axis=1)), rtol=1e-4)
    np.testing.assert_allclose(named(used, "z_mean_*"), weights[:3] @ samples.xyz_g[:, 2], rtol=1e-4)
    assert named(used, "sending_*") == pytest.approx(
        [np.log(300.5 / 2.7), 0, np.log1p(9.8) * np.exp(-0.22)], rel=1e-4
    )
    assert not unused[: COLUMN_NAMES.index("sending_recency")].any()
    assert named(unused, "sending_lag") == pytest.approx(np.log(2.7 / 300.5))


def test_handling_is_the_pose_and_spread_in_use_whatever_the_rest_between():
    samples = shaken(0, 200, spread_g=1)
    lying = shaken(200, 203, spread_g=0)
    [[used, _]] = at(joined(samples, lying._replace(xyz_g=lying.xyz_g[:, ::-1])), 203)
    np.testing.assert_allclose(named(used, "handled_pose_?_160s"), samples.xyz_g.mean(axis=0), atol=0.05)
    assert (named(used, "handled_spread_?_1s") < named(used, "handled_spread_?_3s")).all()  # it fades first


def test_earlier_readings_are_a_tick_apart_at_any_rate():
    for rate_hz in (5, 50):
        ramp = shaken(0, 4.01, rate_hz=rate_hz, spread_g=0)
        ramp.xyz_g[:, 0] = ramp.times_ns / 1e9
        [[used, _]] = at(ramp, 4)
        assert named(used, "earlier_x") - named(used, "earliest_x") == pytest.approx(0.2, abs=0.01)


def test_the_last_columns_are_the_same_however_the_sensor_is_mounted():
    samples = shaken(0, 5, rate_hz=50)
    turned = samples._replace(xyz_g=Rotation.from_rotvec((1, 2, 0)).apply(samples.xyz_g).astype("f"))
    straight, askew = at(samples, 5)[0, 0], at(turned, 5)[0, 0]
    np.testing.assert_allclose(straight[-15:], askew[-15:], atol=1e-3)
    assert straight[-15:].all()
    assert not np.allclose(straight[:-15], askew[:-15], atol=0.1)


def test_stirring_one_way_differs_from_the_other_by_the_sign_of_the_swirl():
    circling = shaken(0, 20, spread_g=0)
    angles = 0.5 * np.arange(1, len(circling.xyz_g))
    circling.xyz_g[1:, :2] = 0.2 * np.column_stack((np.cos(angles), np.sin(angles)))
    mirrored = circling._replace(xyz_g=circling.xyz_g * np.array([1, -1, 1], "f"))
    swirls = [named(at(samples, 19.8)[0, 0], "swirl_0.25s")[0] for samples in (circling, mirrored)]
    assert swirls == pytest.approx(np.tanh(10 * 0.2**2 * np.sin([-0.5, 0.5]) / 1.05), rel=0.03)


def test_a_gyroscope_adds_its_rates_and_a_sensor_without_one_adds_zeros():
    samples = joined(shaken(0, 20, spread_g=0), shaken(0, 20, 1, spread_g=0))
    samples = samples._replace(gyro_dps=np.tile(np.float32([0, 0, -50]), (200, 1)))
    history = History(settings_for(), (Stream.motion("a", gyroscope=True), Stream.motion("b")))
    found = dict(zip(history.columns, history.replay(samples, samples.times_ns[-1:])[0], strict=True))
    wanted = {"rate_z": np.tanh(-1), "spin_z": np.log(6), "speed": np.log(6), "yaw": np.tanh(-1)}
    assert {name: found[f"a.gyro_{name}_1s"] for name in wanted} == pytest.approx(wanted, abs=1e-3)
    assert not any(value for name, value in found.items() if name.startswith("b.gyro"))


def with_gyroscope(xyz_g, rates_dps):
    """The columns after readings at 100 Hz."""
    samples = shaken(0, len(xyz_g) / 100, rate_hz=100)
    samples = samples._replace(xyz_g=xyz_g.astype("f"), gyro_dps=np.float32([rates_dps] * len(xyz_g)))
    history = History(settings_for(), [Stream.motion("a", gyroscope=True)])
    found = history.replay(samples, samples.times_ns[-1:])[0]
    return {name.removeprefix("a.gyro_"): value for name, value in zip(history.columns, found, strict=True)}


@pytest.mark.parametrize("rates_dps", [(60, 0, 0), (0, -60, 0), (30, 40, -20)])
def test_a_sensor_that_only_turns_is_not_pushed_and_its_vertical_keeps_up(rates_dps):
    poses = Rotation.from_rotvec(np.arange(0, 10, 0.01)[:, None] * rates_dps, degrees=True)
    found = with_gyroscope(poses.inv().apply([0, 0, 1]), rates_dps)
    assert found["shoving_1s"] < 0.05 and found["lifting_1s"] < 0.05
    for axis in "xyz":
        assert found[f"vertical_{axis}_0.25s"] == pytest.approx(found[f"a.{axis}_mean_0.25s"], abs=0.01)


def test_speed_is_the_norm_of_the_rates_and_yaw_their_part_about_the_vertical():
    rates_dps = (0, 30, -40)
    poses = Rotation.from_rotvec(np.arange(0, 20, 0.01)[:, None] * rates_dps, degrees=True)
    found = with_gyroscope(poses.inv().apply([0, 0, 1]), rates_dps)
    wanted = {"rate_y": np.tanh(0.6), "spin_z": np.log(5), "speed": np.log(6), "yaw": np.tanh(-0.8)}
    assert {name: found[f"{name}_1s"] for name in wanted} == pytest.approx(wanted, abs=1e-3)


def test_a_push_across_gravity_is_told_from_a_lift():
    pushes_g = 0.2 * np.sign(np.sin(np.arange(0, 100, 0.1)))[:, None]
    across, upward = (with_gyroscope([0, 0, 1] + pushes_g * way, (0, 0, 0)) for way in np.eye(3)[[0, 2]])
    assert [across["shoving_1s"], upward["lifting_1s"]] == pytest.approx([np.log1p(0.2 / 0.04)] * 2, abs=0.05)
    assert max(across["lifting_1s"], upward["shoving_1s"]) < 0.2


def test_a_meal_looks_the_same_whatever_came_before():
    alone = at(joined(shaken(1000, 1005), shaken(1003, 1008, 1)), 1000, 1004, 1020)
    later = at(joined(shaken(0, 60, 1), shaken(1000, 1005), shaken(1003, 1008, 1)), 1000, 1004, 1020)
    np.testing.assert_array_equal(alone, later)


def test_a_meal_ends_even_if_a_sensor_never_sleeps():
    lying = shaken(10, 400, spread_g=0.01)
    paused, ended = at(joined(shaken(0, 10), lying), MEAL_END_S, MEAL_END_S + 11)
    assert paused.any() and not ended.any()


def test_time_awake_does_not_depend_on_the_rate():
    slow, fast = (named(at(shaken(0, 20, rate_hz=rate_hz), 20)[0, 0], "awake_*")[2:] for rate_hz in (5, 50))
    np.testing.assert_allclose(slow, fast, atol=0.04)


def test_replay_gives_what_observations_give():
    samples, history = (
        joined(shaken(0, 4, rate_hz=50), shaken(2, 6, 1, rate_hz=50)),
        History(settings_for(), streams("ab")),
    )
    for end_ns in range(0, nanoseconds(5) + 1, nanoseconds(0.1)):
        new = samples.where((end_ns - nanoseconds(0.1) < samples.times_ns) & (samples.times_ns <= end_ns))
        history.update(observe(end_ns, samples=new))
    np.testing.assert_allclose(history.vector(end_ns), at(samples, 5).ravel(), atol=1e-5)
