"""A daemon as the program in the foreground: it obeys signals and keeps systemd informed."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from worktop.service.supervisor.daemon import Daemon
from worktop.service.supervisor.logs import log
from worktop.service.supervisor.systemd import notify

TURN_S = 0.2
_NOTIFY_S = 1


@contextmanager
def caught(*numbers: signal.Signals) -> Iterator[set[int]]:
    """Inside the block these signals do nothing but appear in the set."""
    arrived: set[int] = set()
    before = {number: signal.signal(number, lambda got, _: arrived.add(got)) for number in numbers}
    try:
        yield arrived
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def serve(daemon: Daemon) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP loads the model again."""
    with caught(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals, daemon:
        ready, uptime_s, due_s = False, 0.0, 0.0
        while not daemon.wait(TURN_S) and not signals - {signal.SIGHUP}:
            if signal.SIGHUP in signals:
                signals.discard(signal.SIGHUP)
                daemon.reload()
            if ready and time.monotonic() < due_s:
                continue
            status, due_s = daemon.status(), time.monotonic() + _NOTIFY_S
            if status.ready and not ready:
                ready = True
                notify("READY=1")
                what = "results" if daemon.config.model else "utensils and health (no model is set)"
                log.info("publishing %s on %s", what, daemon.config.results.endpoint)
            if status.uptime_s > uptime_s:  # which grows only while the supervising thread turns
                uptime_s = status.uptime_s
                states = ", ".join(f"{name} {process.state}" for name, process in status.processes.items())
                notify(f"WATCHDOG=1\nSTATUS={states}")
        notify("STOPPING=1")
