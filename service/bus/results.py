"""The publisher of results: who may connect, and what happens when a subscriber falls behind."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import zmq

from worktop.models.errors import WorktopError
from worktop.service.bus.keys import read_key
from worktop.service.bus.sockets import bind, is_private, new_socket
from worktop.service.bus.wire import encode
from worktop.service.config import ResultsConfig
from worktop.service.messages import End, Message

_POLL_MS = 100
_LINGER_MS = 500
_END = End.topic.encode()


@dataclass(frozen=True)
class Keyring:
    """The daemon's secret key, and the public keys that it admits."""

    secret: bytes
    clients: frozenset[bytes]

    @classmethod
    def of(cls, config: ResultsConfig) -> Self | None:
        """None if results go unencrypted, which is refused unless they stay on this machine."""
        if is_private(config.endpoint) and not config.secret_key and not config.client_keys:
            return None
        if not config.secret_key or not config.client_keys:
            raise WorktopError(
                f"results on {config.endpoint} need both results.secret_key and results.client_keys; "
                "`worktop keys` makes them"
            )
        secret = read_key(config.secret_key, "secret")
        clients = [read_key(path, "public") for path in config.client_keys]
        return cls(secret, frozenset([*clients, zmq.curve_public(secret)]))  # its own, for `watch --config`

    def callback(self, domain: str, key: bytes) -> bool:
        """The question that pyzmq's authenticator asks of each handshake."""
        return key in self.clients


class Publisher:
    """Live, a subscriber that falls behind loses messages and delays nobody.

    When `lossless`, the slowest subscriber sets the pace instead. `keep_waiting` is then called ten
    times a second during any wait, and ends it by returning False.
    """

    def __init__(
        self, config: ResultsConfig, *, lossless: bool = False, keep_waiting: Callable[[], bool] = bool
    ) -> None:
        self._keyring = keyring = Keyring.of(config)
        self._keep_waiting = keep_waiting
        self._subscriptions: Counter[bytes] = Counter()
        self._ends_read = 0
        with ExitStack() as stack:
            self._context = context = stack.enter_context(zmq.Context())
            kind = zmq.XPUB if lossless else zmq.PUB
            self._socket = stack.enter_context(new_socket(context, kind, config.endpoint))
            self._socket.linger = _LINGER_MS
            if lossless:
                self._socket.xpub_nodrop = self._socket.xpub_verboser = 1
                self._socket.sndtimeo = _POLL_MS
            if keyring:
                from zmq.auth.thread import ThreadAuthenticator  # slow to import

                authenticator = ThreadAuthenticator(context)
                authenticator.start()
                stack.callback(authenticator.stop)
                authenticator.configure_curve_callback("*", keyring)
            self._secure(self._socket)
            bind(self._socket, config.endpoint)
            self._stack = stack.pop_all()

    def sibling(self, kind: int, endpoint: str, *, secure: bool) -> zmq.Socket[bytes]:
        """An unbound socket that closes with this one. If `secure`, it admits the same keys."""
        made = self._stack.enter_context(new_socket(self._context, kind, endpoint))
        if secure:
            self._secure(made)
        return made

    def close(self) -> None:
        self._stack.close()

    def send(self, message: Message) -> None:
        parts = encode(message)
        while True:
            try:
                self._socket.send_multipart(parts)
                return
            except zmq.Again:
                if not self._keep_waiting():
                    return

    def wait_for(self, subscribers: int) -> None:
        """Return once that many have connected and have named all their topics."""
        while subscribers and self._keep_waiting():
            quiet = not self._read_subscriptions()
            by_topic = max((count for topic, count in self._subscriptions.items() if topic), default=0)
            if quiet and by_topic + self._subscriptions[b""] >= subscribers:
                return

    def end(self, end: End) -> None:
        """Send a replay's last message, and wait until each subscriber to it has read it or left.

        Closing sooner would lose whatever a slow reader still has in its operating system's buffer.
        """
        self._read_subscriptions(timeout_ms=0)
        self._ends_read, readers = 0, self._subscriptions[_END]
        self.send(end)
        while self._ends_read < readers and self._keep_waiting():
            self._read_subscriptions()

    def _read_subscriptions(self, timeout_ms: int = _POLL_MS) -> bool:
        """Whether there were any."""
        heard = False
        while self._socket.poll(0 if heard else timeout_ms):
            heard, notice = True, self._socket.recv()
            joined, topic = notice[:1] == b"\x01", notice[1:]
            self._subscriptions[topic] += 1 if joined else -1
            self._ends_read += not joined and topic == _END
        return heard

    def _secure(self, server: zmq.Socket[bytes]) -> None:
        if self._keyring:
            server.curve_secretkey = self._keyring.secret
            server.curve_server = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
