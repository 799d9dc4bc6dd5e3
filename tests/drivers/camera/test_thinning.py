import numpy as np
import pytest

from worktop.drivers.camera.thinning import Thinning

MS = 1_000_000


def kept_ms(times_ms):
    thinning = Thinning()
    return [time_ms for time_ms in times_ms if thinning.keeps(int(time_ms * MS))]


def test_the_last_frame_of_each_tenth_is_kept():
    assert kept_ms(range(10, 400, 33)) == [10, 76, 175, 274, 373]


def test_a_slow_camera_keeps_every_frame():
    assert kept_ms(range(0, 1000, 110)) == list(range(0, 1000, 110))


@pytest.mark.parametrize("jitter_ms", [1, 15])
def test_uneven_stamps_leave_no_long_gap(jitter_ms):
    times_ms = np.arange(9000) * 100 / 3 + np.random.default_rng(0).uniform(-jitter_ms, jitter_ms, 9000)
    gaps_ms = np.diff(kept_ms(times_ms))
    assert gaps_ms.max() < 220
    assert 80 < gaps_ms.mean() < 130
