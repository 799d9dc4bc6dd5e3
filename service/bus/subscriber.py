"""A connection to the result plane."""

import threading
import time
from collections.abc import Iterable
from typing import Generic, Self, TypeVar, cast, get_args

import zmq

from worktop.models.errors import WorktopError
from worktop.service.bus.inbox import Inbox
from worktop.service.bus.results import is_private, new_socket
from worktop.service.bus.wire import Malformed, decode
from worktop.service.messages import TOPICS, End, Origin, Result

RESULT_TOPICS = tuple(name for name, topic in TOPICS.items() if topic.plane == "result")
ORIGINS: tuple[Origin, ...] = get_args(Origin)

_Result = TypeVar("_Result", bound=Result, covariant=True)
_POLL_S = 0.1


class Subscriber(Generic[_Result]):
    """Made by `subscribe`. A thread keeps the socket drained, however slowly the results are read."""

    def __init__(
        self,
        endpoint: str,
        topics: Iterable[str],
        origins: Iterable[str],
        keys: tuple[bytes, bytes] | None = None,
        until_end: bool = False,
    ) -> None:
        """`keys` are the daemon's public key and this subscriber's secret one."""
        if not is_private(endpoint) and not keys:
            raise WorktopError(f"{endpoint} is not loopback, so it needs a server key and a secret key")
        self.endpoint = endpoint
        self.malformed = 0
        """Messages that could not be understood."""
        self.reached_end = False
        """With `until_end`, whether a replay's last result has arrived."""
        self._topics = _chosen("topic", topics, RESULT_TOPICS) or set(RESULT_TOPICS)
        self._origins = _chosen("origin", origins, ORIGINS)
        self._until_end = until_end
        self._inbox = Inbox()
        self._changed = threading.Condition()
        self._closed = False
        self._error: WorktopError | None = None
        self._context = zmq.Context()
        self._socket = new_socket(self._context, zmq.SUB, endpoint)
        if keys:
            self._socket.curve_serverkey, self._socket.curve_secretkey = keys
            self._socket.curve_publickey = zmq.curve_public(keys[1])
        for topic in (*self._topics, End.topic):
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
                for ready, _ in poller.poll(round(_POLL_S * 1000)):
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
        with self._changed:
            if isinstance(message, End):
                self.reached_end = self._until_end
                self._socket.unsubscribe(End.topic)  # tells the replay that everything arrived
                self._socket.subscribe(End.topic)
            elif message.topic in self._topics and message.origin in self._origins:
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
