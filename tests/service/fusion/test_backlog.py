"""What fusion sheds when it is behind, and what it says meanwhile."""

import os
import signal
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import zmq

from tests.support.live import driving, first_on, kitchen_config
from tests.support.results import DEADLINE_S, activity, event
from tests.support.two_utensils import frame, shake
from tests.support.waiting import until
from worktop.service import subscribe
from worktop.service.bus import sensors
from worktop.service.bus.wire import decode, encode
from worktop.service.fusion.node import MAX_CATCH_UP_NS, MAX_LAG_NS, BacklogFilter, InputQueue
from worktop.service.messages import Heartbeat
from worktop.service.supervisor.daemon import Daemon

S = 10**9
NOW = 100 * S


@contextmanager
def queued(messages, clock, counts):
    """Fusion's input queue, with these messages waiting. Each arrived at its own time."""
    with zmq.Context() as context, context.socket(zmq.PULL) as pull, context.socket(zmq.PUSH) as push:
        pull.bind("inproc://hub")
        push.connect("inproc://hub")
        for message in messages:
            push.send_multipart(
                sensors.encode_tap(sensors.Delivery(encode(message), message.time_ns, {}, []))
            )
        yield InputQueue(pull, sensors.GapCounter(), clock, counts)


def test_the_oldest_frames_go_and_no_samples_and_the_order_stays():
    recent = [one for age in range(10, 0, -1) for one in (frame(NOW - age), shake("knife", NOW - age))]
    sent = [shake("knife", NOW - 61 * S), frame(NOW - S), shake("knife", NOW - S), *recent]
    with queued(sent, SimpleNamespace(now_ns=lambda: NOW), counts := Counter()) as inputs:
        taken = [message for _ in range(8) for message in inputs.take()]
    assert taken == [sent[2], *recent[1:-14:2], *recent[-14:]]
    assert inputs.losses == {("frame", "overload"): 4, ("accel", "overload"): 1}
    assert counts == {"dropped_frames": 4, "dropped_messages": 1}


def test_what_is_dropped_at_the_start_is_counted_apart_from_losses():
    sent = [shake("knife", NOW - 61 * S), frame(NOW - S), frame(NOW), frame(NOW + S)]
    with queued(sent, clock := SimpleNamespace(now_ns=lambda: NOW), counts := Counter()) as inputs:
        inputs.catch_up(recorded=False)
        assert (inputs.take(), counts, inputs.losses) == ([sent[2]], {"skipped_at_start": 2}, {})
        clock.now_ns = lambda: NOW + MAX_CATCH_UP_NS
        assert (inputs.take(), counts) == ([], {"skipped_at_start": 2, "dropped_frames": 1})


def test_late_results_are_always_withheld_but_counted_only_once_fusion_has_started():
    backlog = BacklogFilter(clock := SimpleNamespace(), counts := Counter())

    def published(time_s, now_s):
        clock.now_ns = lambda: now_s * S
        backlog.update(Heartbeat(time_ns=time_s * S, source="receiver"))
        return [
            (one.topic, getattr(one, "caught_up", False)) for one in backlog.filter([activity(), event()])
        ]

    assert (published(1, now_s=9), published(9, now_s=9), counts) == (*[[("event", True)]] * 2, {})
    assert published(9, now_s=9) == [("activity", False), ("event", False)]
    assert (published(10, now_s=20), counts) == ([("event", True)], {"withheld_results": 1})


@pytest.mark.slow
@pytest.mark.parametrize("restarted", [True, False], ids=["restarted", "thawed"])
def test_what_was_done_while_fusion_was_away_comes_as_history(model, tmp_path, restarted):
    config = kitchen_config(tmp_path, model)
    with (
        subscribe(endpoint=config.results.endpoint) as results,
        Daemon(config, drivers={}, private=True) as daemon,
        zmq.Context() as context,
        context.socket(zmq.SUB) as plain,  # which skips nothing
    ):
        plain.subscribe("")
        plain.rcvtimeo, plain.reconnect_ivl = DEADLINE_S * 1000, 5
        plain.connect(config.results.endpoint)
        with driving(daemon):
            first_on(results, "activity", lambda activity: activity.status == "ok")
            pid = daemon.status().processes["fusion"].pid
            if restarted:
                os.kill(killed := pid, signal.SIGKILL)
                pid = until(lambda: (new := daemon.status().processes["fusion"].pid) != killed and new)
            os.kill(pid, signal.SIGSTOP)  # so that it is away for long enough, however quickly it starts
        away_ns = daemon.clock.now_ns()
        with driving(daemon, "spoon"):
            until(lambda: daemon.clock.now_ns() > away_ns + 4 * S)
            os.kill(pid, signal.SIGCONT)
            back_ns = daemon.clock.now_ns()
            assert first_on(results, "event", lambda event: event.label == "stir").caught_up
            while (result := decode(plain.recv_multipart())).time_ns < back_ns:
                if away_ns < result.time_ns < back_ns - MAX_LAG_NS - S // 2:
                    assert result.topic not in ("activity", "utensils", "health") and result.caught_up
            first_on(results, "activity", lambda now: now.time_ns > back_ns and now.label == "stir")
