"""Made-up results, and a publisher that a test controls."""

import socket
import time

from worktop.service.messages import Activity, Event, Health

DEADLINE_S = 120


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def activity(time_ns=None, label="cut", **envelope):
    time_ns = time.monotonic_ns() if time_ns is None else time_ns
    return Activity(time_ns=time_ns, label=label, posterior={label: 1}, status="ok", moving=True, **envelope)


def event(time_ns=0, **envelope):
    return Event(time_ns=time_ns, kind="started", label="cut", id="1", **envelope)


def health(time_ns=0, **envelope):
    return Health(time_ns=time_ns, status="ok", camera="ok", receiver="ok", utensils={}, **envelope)


def eventually(attempt):
    """The first true value that `attempt` returns."""
    deadline = time.monotonic() + DEADLINE_S
    while not (value := attempt()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def greet(publisher, subscriber, make=activity):
    """Publish until the subscriber hears something, which proves that it is connected."""
    return eventually(lambda: publisher.send(make()) or subscriber.receive(0.05))
