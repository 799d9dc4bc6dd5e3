"""Runs a replay's two processes. Neither is ever restarted: that could not be done without loss."""

import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from worktop.models.errors import WorktopError
from worktop.service.bus.results import Keyring
from worktop.service.bus.sensors import Endpoints
from worktop.service.bus.subscriber import Subscriber
from worktop.service.client import subscribe_beside
from worktop.service.clock import Clock
from worktop.service.config import Config, ResultsConfig
from worktop.service.messages import Result
from worktop.service.recordings import Recording
from worktop.service.supervisor.launch import Launch
from worktop.service.supervisor.runtime import fresh_directory

_MODULES = {"fusion": "worktop.service.fusion", "replay": "worktop.drivers.replay"}
_POLL_S = 0.05
_EXIT_S = 3


class Replay:
    """Starts once `subscribers` have connected. A `private` one publishes where only `subscribe` finds it."""

    def __init__(
        self,
        path: Path,
        config: Config,
        *,
        profile: str | None = None,
        speed: float | None = None,
        subscribers: int = 0,
        private: bool = False,
    ) -> None:
        rig = config.adjust(Recording(path).rig)
        self._over = threading.Event()
        self._error: WorktopError | None = None
        self._subscribers: list[Subscriber[Result]] = []
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        with ExitStack() as stack:
            self._directory = stack.enter_context(fresh_directory())
            self.results = (
                ResultsConfig(endpoint=f"ipc://{self._directory}/results") if private else config.results
            )
            Keyring.of(self.results)
            launch_file = Launch(
                config=config.model_copy(update={"results": self.results}),
                rig=rig,
                origin="replay",
                boot_ns=Clock().boot_ns,
                endpoints=Endpoints.inside(self._directory),
                arguments={
                    "recording": str(path.absolute()),
                    "profile": profile,
                    "speed": speed,
                    "subscribers": subscribers,
                },
            ).save(self._directory)
            stack.callback(self._stop)
            for name, module in _MODULES.items():
                with (self._directory / f"{name}.log").open("wb") as log:
                    command = [sys.executable, "-P", "-m", module, str(launch_file), name]
                    self._processes[name] = subprocess.Popen(command, stderr=log, start_new_session=True)
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(self._over.set)
            self.close = stack.pop_all().close

    def subscribe(self, topics: Iterable[str] = ()) -> Subscriber[Result]:
        """Its iteration ends with the recording, or raises if the replay fails."""
        subscriber = subscribe_beside(self.results, topics, ["replay"], until_end=True)
        self._subscribers.append(subscriber)
        if self._error:
            subscriber.fail(self._error)
        return subscriber

    def wait(self) -> None:
        self._over.wait()
        if self._error:
            raise self._error

    def _watch(self) -> None:
        while not self._over.wait(_POLL_S):
            for name, process in self._processes.items():
                if process.poll() is not None:
                    # Fusion leaves when the last result is out; the driver stays until it is stopped.
                    if name != "fusion" or process.returncode:
                        self._error = WorktopError(self._last_words(name, process.returncode))
                        for subscriber in self._subscribers:
                            subscriber.fail(self._error)
                    self._over.set()
                    return

    def _last_words(self, name: str, code: int) -> str:
        last = (self._directory / f"{name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
        if last.startswith("CRITICAL "):
            return last.removeprefix("CRITICAL ")
        return f"the {name} process ended with code {code} before the recording did. {last}".strip()

    def _stop(self) -> None:
        for subscriber in self._subscribers:
            subscriber.close()
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            try:
                process.wait(_EXIT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
