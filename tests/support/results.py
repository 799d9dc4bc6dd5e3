"""Made-up results, and a publisher that a test controls."""

import time

from tests.support.supervision import free_port
from tests.support.waiting import until
from worktop.service.messages import Activity, Event, Health

DEADLINE_S = 120


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def activity(time_ns=None, label="cut", **envelope):
    time_ns = time.monotonic_ns() if time_ns is None else time_ns
    return Activity(time_ns=time_ns, label=label, posterior={label: 1}, status="ok", moving=True, **envelope)


def event(time_ns=0, **envelope):
    return Event(time_ns=time_ns, kind="started", label="cut", id="1", **envelope)


def health(time_ns=0, **envelope):
    return Health(time_ns=time_ns, status="ok", camera="ok", receiver="ok", utensils={}, **envelope)


def greet(publisher, subscriber, make=activity):
    """Publish until the subscriber hears something, which proves that it is connected."""
    return until(lambda: publisher.send(make()) or subscriber.receive(0.05))
