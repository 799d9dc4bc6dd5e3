import numpy as np
import pytest

from worktop.drivers.kinect.pairing import Image, Pairer

MS = 1_000_000
FRAME_NS = 33_366_000
WRAP_NS = 2**32 * 1000 // 60


def paired(colour_clock=int, depth_clock=int, *, colours=range(200), depths=range(200), lag_ms=0):
    """Frames as (time, colour's number, depth's number). Images take 20 ms and a little more to arrive."""
    random, events = np.random.default_rng(0), []
    for is_depth, numbers, clock in ((False, colours, colour_clock), (True, depths, depth_clock)):
        for number in numbers:
            taken_ns = number * FRAME_NS + is_depth * lag_ms * MS
            arrival_ns = taken_ns + 20 * MS + int(random.uniform(0, 6 * MS))
            events.append((arrival_ns, Image(is_depth, clock(taken_ns), np.array(number))))
    pairer, frames = Pairer(), []
    for arrival_ns, image in [*sorted(events, key=lambda event: event[0]), (10**12, None)]:
        for frame in pairer.add(image, arrival_ns):
            assert frame.time_ns <= arrival_ns
            frames.append(
                (frame.time_ns, int(frame.picture), None if frame.depth_mm is None else int(frame.depth_mm))
            )
    assert (np.diff([frame[0] for frame in frames]) > 0).all()
    return frames


def wraps(time_ns):
    return (time_ns - 3 * 10**9) % WRAP_NS


def resets(time_ns):
    return time_ns + 10**12 if time_ns < 3 * 10**9 else time_ns - 3 * 10**9


def raw_ticks(time_ns):
    return wraps(time_ns) * 60


@pytest.mark.parametrize("lag_ms", [-6, 0, 6])
@pytest.mark.parametrize(
    "clocks",
    [(int, int), (wraps, wraps), (resets, resets), (int, lambda ns: ns + WRAP_NS), (raw_ticks, raw_ticks)],
    ids=["plain", "wrap", "reset", "one side wrapped", "old libfreenect"],
)
def test_each_colour_gets_its_own_depth_and_time(clocks, lag_ms):
    frames = paired(*clocks, lag_ms=lag_ms)
    assert [frame[1:] for frame in frames] == [(number, number) for number in range(200)]
    assert all(20 * MS <= time_ns - number * FRAME_NS <= 26 * MS for time_ns, number, _ in frames)


def test_stamps_have_the_cameras_spacing_not_the_hosts_jitter():
    assert np.abs(np.diff([frame[0] for frame in paired()[60:]]) - FRAME_NS).max() < MS / 2


def test_dropped_frames_on_either_side_pair_nothing_wrongly():
    colours, depths = [n for n in range(200) if n % 7], [n for n in range(150) if n % 3]
    frames = paired(colours=colours, depths=depths, lag_ms=5)
    assert [frame[1:] for frame in frames] == [(n, n if n in depths else None) for n in colours]
