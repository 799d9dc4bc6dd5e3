"""A daemon's status as plain text."""

from collections.abc import Sequence
from datetime import timedelta

from worktop.service.messages import UtensilHealth
from worktop.service.supervisor.logs import printable
from worktop.service.supervisor.status import DaemonStatus, ProcessStatus


def summarize(status: DaemonStatus) -> str:
    health = status.health
    verdict = health.status if health else "unavailable"
    lines = [f"{status.name}: {verdict}, up {_span(status.uptime_s)} (pid {status.pid})", ""]
    heading = ("process", "state", "pid", "restarts", "dropped", "memory", "per second")
    lines += _table([heading, *(_process_row(name, process) for name, process in status.processes.items())])
    if health:
        sensors = [("camera", health.camera), ("receiver", health.receiver)]
        sensors += [(name, _heard(utensil, health.time_ns)) for name, utensil in health.utensils.items()]
        lines += ["", *_table([("sensor", "state"), *sensors])]
    notes = [f"alert: {alert}" for alert in health.alerts] if health else []
    for name, process in status.processes.items():
        if process.detail:
            notes.append(f"{name}: {process.detail}")
        if process.last_error:
            notes += [f"last error: {process.last_error}", *(f"    {line}" for line in process.last_lines)]
    return "\n".join(map(printable, [*lines, "", *notes])).rstrip()


def _process_row(name: str, process: ProcessStatus) -> Sequence[str]:
    rates = [f"{rate:.1f} {event}" for event, rate in sorted(process.rates_hz.items()) if rate]
    numbers = (process.pid or "-", process.restarts, process.dropped, f"{process.memory_bytes / 1e6:.0f} MB")
    return (name, process.state, *map(str, numbers), ", ".join(rates))


def _heard(utensil: UtensilHealth, now_ns: int) -> str:
    last_ns = utensil.last_heard_ns
    when = "not heard yet" if last_ns is None else f"heard {_span((now_ns - last_ns) / 1e9)} ago"
    return f"suspect, {when}" if utensil.suspect else when


def _span(seconds: float) -> str:
    return str(timedelta(seconds=max(0, round(seconds))))


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
