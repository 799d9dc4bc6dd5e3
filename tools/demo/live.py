"""Runs the daemon on a simulated meal, and shows what it recognizes beside what is true."""

import socket
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from worktop.drivers.simulator import Meal
from worktop.models.inputs import NS_PER_S, nanoseconds
from worktop.service import Activity, Result, subscribe
from worktop.service.clock import Clock
from worktop.service.config import DEFAULT_ENDPOINT, ReceiverConfig, ResultsConfig
from worktop.service.supervisor.daemon import Daemon
from worktop.service.supervisor.runtime import fresh_directory
from worktop.tools.demo import MODEL
from worktop.tools.simulation import KITCHEN
from worktop.tools.view import Board

_DRIVERS = {"camera": "worktop.drivers.simulator", "receiver": "worktop.drivers.wax3"}
_START_UP_S = 2
_REDRAW_S = 0.1


@dataclass
class Comparison:
    """The latest decision beside the truth, and how often they have agreed."""

    meal: Meal
    start_ns: int
    elapsed_s: float = 0
    true: str = ""
    recognized: str = ""
    agreed: int = 0
    total: int = 0

    def add(self, activity: Activity) -> None:
        elapsed_ns = activity.time_ns - self.start_ns
        true = next((i.label for i in self.meal.labels if i.start_ns <= elapsed_ns < i.end_ns), None)
        if true and activity.label:
            self.elapsed_s, self.true, self.recognized = elapsed_ns / NS_PER_S, true, activity.label
            self.agreed += true == activity.label
            self.total += 1

    def line(self) -> Text:
        style = "green" if self.true == self.recognized else "yellow"
        return Text.assemble(
            f"{self.elapsed_s:5.1f} s  true {self.true:<16} recognized ", (self.recognized, style)
        )


def run_demo(cook: int, take: int, seconds: float | None) -> None:
    console = Console(highlight=False, soft_wrap=True)
    endpoint = _free_endpoint()
    console.print(f"Simulated cook {cook}. Results are on {endpoint}; Ctrl-C stops.")
    console.print("The first start takes a few seconds longer, to compile.", style="dim")
    comparison = Comparison(Meal(cook, take), Clock().now_ns() + nanoseconds(_START_UP_S))
    results = _results(comparison, cook, take, endpoint, seconds)
    try:
        (_draw if console.is_terminal else _log)(results, comparison, console)
    except KeyboardInterrupt:
        results.close()
    if comparison.total:
        share = comparison.agreed / comparison.total
        console.print(f"The label was right in {share:.0%} of {comparison.total} simulated frames.")


def _results(
    comparison: Comparison, cook: int, take: int, endpoint: str, seconds: float | None
) -> Generator[Result]:
    with fresh_directory() as directory, subscribe(endpoint=endpoint, origins=["simulated"]) as results:
        receiver = ReceiverConfig(port=str(directory / "receiver"))
        config = KITCHEN.model_copy(
            update={"model": MODEL, "receiver": receiver, "results": ResultsConfig(endpoint=endpoint)}
        )
        arguments = {"cook": cook, "take": take, "start_ns": comparison.start_ns}
        end_ns = comparison.start_ns + nanoseconds(comparison.meal.duration_s)
        with Daemon(
            config, drivers=_DRIVERS, origin="simulated", arguments=arguments, private=True
        ) as daemon:
            while not daemon.wait(0) and daemon.clock.now_ns() < end_ns:
                if result := results.receive(_REDRAW_S):
                    if isinstance(result, Activity):
                        comparison.add(result)
                    if comparison.total and seconds is not None:  # counted from the first result
                        end_ns = min(end_ns, result.time_ns + nanoseconds(seconds))
                    yield result


def _draw(results: Iterator[Result], comparison: Comparison, console: Console) -> None:
    board, drawn_s = Board(), 0.0
    with Live(console=console, auto_refresh=False) as live:
        for result in results:
            board.add(result)
            if comparison.total and time.monotonic() - drawn_s >= _REDRAW_S:
                drawn_s = time.monotonic()
                live.update(Group("", comparison.line(), "", board), refresh=True)


def _log(results: Iterator[Result], comparison: Comparison, console: Console) -> None:
    shown = ("", "")
    for _ in results:
        if shown != (shown := (comparison.true, comparison.recognized)):
            console.print(comparison.line())


def _free_endpoint() -> str:
    """The usual one, unless a daemon has it."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", int(DEFAULT_ENDPOINT.rpartition(":")[2])))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
