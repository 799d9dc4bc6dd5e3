"""A connection to the result plane."""

import threading
import time
from collections.abc import Iterable
from typing import Generic, Self, TypeVar, cast, get_args

import zmq

from worktop.models.errors import WorktopError
from worktop.service.bus.catch_up import CatchUp
from worktop.service.bus.inbox import Inbox
from worktop.service.bus.sockets import Keys, check_keys, new_socket, present_keys
from worktop.service.bus.wire import Malformed, decode
from worktop.service.messages import TOPICS, Connection, End, Health, Kept, Message, Origin, Result

RESULT_TOPICS = tuple(name for name, topic in TOPICS.items() if topic.plane == "result")
KEPT_TOPICS = tuple(name for name in RESULT_TOPICS if issubclass(TOPICS[name].message, Kept))
ORIGINS: tuple[Origin, ...] = get_args(Origin)

_Result = TypeVar("_Result", bound=Result, covariant=True)
_POLL_S = 0.1
DEAD_S = 3.0
"""A daemon that sends `health` every second has gone after this long without a word."""


class Subscriber(Generic[_Result]):
    """Made by `subscribe`. A thread keeps the socket drained, however slowly the results are read."""

    def __init__(
        self,
        endpoint: str,
        topics: Iterable[str],
        origins: Iterable[str],
        keys: Keys | None = None,
        until_end: bool = False,
        after: str | None = None,
    ) -> None:
        check_keys(endpoint, keys)
        self.alive = False
        """Whether the daemon has been heard in the last few seconds."""
        self.endpoint = endpoint
        self.malformed = 0
        """Messages that could not be understood."""
        self.reached_end = False
        """With `until_end`, whether a replay's last result has arrived."""
        self._topics = _chosen("topic", topics, (*RESULT_TOPICS, Connection.topic)) or set(RESULT_TOPICS)
        self._catch_up = CatchUp(endpoint, keys, self._topics.intersection(KEPT_TOPICS), after)
        self._heard: tuple[float, Message] | None = None
        self._origins = _chosen("origin", origins, ORIGINS)
        self._until_end = until_end
        self._inbox = Inbox()
        self._changed = threading.Condition()
        self._closed = False
        self._error: WorktopError | None = None
        self._context = zmq.Context()
        self._socket = new_socket(self._context, zmq.SUB, endpoint)
        present_keys(self._socket, keys)
        # Positions count all kept topics, so a reader of one must hear the others to see that none is lost.
        unread = KEPT_TOPICS if self._catch_up.topics else ()
        for topic in {*self._topics, *unread, Health.topic, End.topic} - {Connection.topic}:
            self._socket.subscribe(topic)
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
        try:
            self._socket.connect(endpoint)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise WorktopError(f"cannot connect to {endpoint}: {error}") from error
        self._thread = threading.Thread(target=self._listen, name="worktop-subscriber", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        """Results that were skipped as stale, or lost on the way."""
        return self._inbox.dropped

    @property
    def gaps(self) -> int:
        """How often messages were missed that the daemon could not supply."""
        return self._catch_up.gaps

    @property
    def ended(self) -> bool:
        """Whether no more results will come: it is closed, or has read to the end of a replay."""
        with self._changed:
            return self._closed or (self.reached_end and not self._inbox)

    def receive(self, timeout_s: float | None = None) -> _Result | None:
        """The next result; None if there is none in time, or if the subscriber has `ended`."""
        deadline_s = _deadline_s(timeout_s)
        while (result := self._take()) is None and not self.ended and time.monotonic() < deadline_s:
            self._wait(deadline_s)
        return result

    async def receive_async(self, timeout_s: float | None = None) -> _Result | None:
        """Like `receive`. Cancelling it loses nothing."""
        import asyncio  # slow to import

        deadline_s = _deadline_s(timeout_s)
        await asyncio.sleep(0)  # a flat-out replay must not starve other tasks
        while (result := self._take()) is None and not self.ended and time.monotonic() < deadline_s:
            await asyncio.to_thread(self._wait, deadline_s)
        return result

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _Result:
        if (result := self.receive()) is None:
            raise StopIteration
        return result

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _Result:
        if (result := await self.receive_async()) is None:
            raise StopAsyncIteration
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def fail(self, error: WorktopError) -> None:
        """Make the reader raise `error` once it has read what is waiting. Safe from any thread."""
        with self._changed:
            self._error = error
            self._changed.notify_all()

    def _take(self) -> _Result | None:
        with self._changed:
            result = None if self._closed else self._inbox.take(time.monotonic())
            if result is None and self._error and not self.ended:
                raise self._error
            self._changed.notify_all()
            return cast(_Result | None, result)

    def _wait(self, deadline_s: float) -> None:
        with self._changed:
            timeout_s = min(_POLL_S, deadline_s - time.monotonic())
            self._changed.wait_for(lambda: self._inbox or self.ended or self._error, timeout_s)

    def _listen(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._monitor, zmq.POLLIN)
        try:
            while not self._closed and not self.reached_end:
                readable = poller.poll(round(_POLL_S * 1000))
                if not readable and self._heard and time.monotonic() - self._heard[0] > DEAD_S:
                    self._set_alive(False, self._heard[1])
                for ready, _ in readable:
                    if ready is self._socket:
                        self._accept(self._socket.recv_multipart())
                    else:
                        self._monitor.recv_multipart()
                        self.fail(WorktopError(f"{self.endpoint} does not list this key in client_keys"))
        finally:
            self._context.destroy(linger=0)

    def _accept(self, parts: list[bytes]) -> None:
        try:
            message = decode(parts)
        except Malformed:
            self.malformed += 1
            return
        if isinstance(message, End):
            with self._changed:
                self.reached_end = self._until_end
                self._socket.unsubscribe(End.topic)  # tells the replay that everything arrived
                self._socket.subscribe(End.topic)
                self._changed.notify_all()
        elif message.origin in self._origins:
            self._set_alive(True, message)
            for result in self._catch_up.with_missed(message):
                self._deliver(result)
            self._heard = time.monotonic(), message
        elif self._heard and time.monotonic() - self._heard[0] > DEAD_S:  # a replay has taken its place
            self._set_alive(False, self._heard[1])

    def _set_alive(self, alive: bool, last: Message) -> None:
        if alive != self.alive:
            self.alive = alive
            self._deliver(Connection(time_ns=last.time_ns, run=last.run, origin=last.origin, alive=alive))

    def _deliver(self, message: Message) -> None:
        if message.topic in self._topics and message.origin in self._origins:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or not self._inbox.full)
                self._inbox.add(cast(Result, message), time.monotonic())
                self._changed.notify_all()


def _deadline_s(timeout_s: float | None) -> float:
    return float("inf") if timeout_s is None else time.monotonic() + timeout_s


def _chosen(what: str, names: Iterable[str], known: tuple[str, ...]) -> set[str]:
    chosen = {names} if isinstance(names, str) else set(names)
    if unknown := chosen.difference(known):
        raise WorktopError(f"unknown {what} {unknown.pop()!r}; choose from {', '.join(known)}")
    return chosen
