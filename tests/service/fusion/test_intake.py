from collections import Counter

import pytest
import zmq

from tests.support.results import activity
from tests.support.two_utensils import frame, shake
from worktop.service.bus.wire import MAX_HEADER_BYTES, Stamper, encode
from worktop.service.fusion.intake import Intake
from worktop.service.messages import Heartbeat

S = 10**9
NOW = 100 * S


class Bench:
    """An intake whose clock stands still, behind in-process sockets that deliver at once."""

    def __init__(self, context):
        self.time_ns, self.counts = NOW, Counter()
        self.pulls, self.pushes = [], {}
        for name in ("video", "data"):
            self.pulls.append(context.socket(zmq.PULL))
            self.pulls[-1].bind(f"inproc://{name}")
            self.pushes[name] = context.socket(zmq.PUSH)
            self.pushes[name].connect(f"inproc://{name}")
        self.intake = Intake(self.pulls, self, Stamper("live"), self.counts)

    def now_ns(self):
        return self.time_ns

    def send(self, *messages):
        for message in messages:
            self.pushes["video" if message.topic == "frame" else "data"].send_multipart(encode(message))

    def take(self):
        return [arrival.message for arrival in self.intake.take()]


@pytest.fixture
def bench():
    context = zmq.Context()
    yield Bench(context)
    context.destroy(linger=0)


def test_a_backlog_loses_its_oldest_frames_and_no_samples_and_comes_in_order(bench):
    frames = [frame(NOW - age * S // 10) for age in range(20, 0, -1)]
    samples = [shake("knife", NOW - age * S // 10 - 1) for age in range(20, -1, -1)]
    bench.send(*frames, *samples)
    taken = [message for _ in range(4) for message in bench.take()]
    assert taken == sorted([*frames[-3:], *samples], key=lambda message: message.time_ns)
    assert bench.counts == Counter(dropped_frames=17)


def test_wild_stamps_and_malformed_messages_are_counted_and_dropped(bench):
    good = shake("knife", NOW)
    bench.send(shake("knife", NOW + 3600 * S), frame(NOW + S), frame(NOW - 60 * S), activity(NOW))
    for parts in ([b"accel"], [b"heartbeat", b"\xc1"], [b"heartbeat", bytes(MAX_HEADER_BYTES + 1)]):
        bench.pushes["data"].send_multipart(parts)
    bench.send(good)
    assert bench.take() == [good]
    assert bench.counts == Counter(refused_stamps=3, malformed_messages=4)


def test_the_clock_carries_time_only_when_nothing_else_does(bench):
    assert bench.take() == []
    bench.time_ns += S
    assert [(beat.source, beat.time_ns) for beat in bench.take()] == [("clock", NOW + S)]
    bench.send(Heartbeat(time_ns=NOW + S, source="receiver"))
    assert [beat.source for beat in bench.take() + bench.take()] == ["receiver"]
