"""The result plane: who may connect, and what happens when a subscriber falls behind."""

import ipaddress
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import zmq

from worktop.models.errors import WorktopError
from worktop.service.bus.keys import read_key
from worktop.service.bus.wire import MAX_HEADER_BYTES, encode
from worktop.service.config import ResultsConfig
from worktop.service.messages import End, Message

QUEUE_MESSAGES = 1000
"""For each subscriber, at either end."""

Keys = tuple[bytes, bytes]
"""The daemon's public key, and a client's secret one."""

_POLL_MS = 100
_LINGER_MS = 500
_END = End.topic.encode()


def is_private(endpoint: str) -> bool:
    """Whether only this machine can reach the endpoint."""
    scheme, _, address = endpoint.partition("://")
    host, _, port = address.rpartition(":")
    if scheme == "ipc" and address:
        return True
    if scheme != "tcp" or not host or not port.isdecimal() or not 0 < int(port) < 65536:
        raise WorktopError(f"{endpoint!r} is no endpoint; write tcp://HOST:PORT or ipc://PATH")
    return is_loopback(host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def new_socket(context: zmq.Context[zmq.Socket[bytes]], kind: int, endpoint: str) -> zmq.Socket[bytes]:
    """A socket with its limits set, which works only before it binds or connects."""
    made = context.socket(kind)
    made.hwm = QUEUE_MESSAGES
    made.linger = 0
    made.maxmsgsize = MAX_HEADER_BYTES
    made.ipv6 = endpoint.startswith("tcp://[")
    # A peer that loses power sends no goodbye.
    made.tcp_keepalive, made.tcp_keepalive_idle = 1, 10
    made.tcp_keepalive_intvl, made.tcp_keepalive_cnt = 2, 5
    return made


def present_keys(client: zmq.Socket[bytes], keys: Keys | None) -> None:
    if keys:
        client.curve_serverkey, client.curve_secretkey = keys
        client.curve_publickey = zmq.curve_public(keys[1])


def check_keys(endpoint: str, keys: Keys | None) -> None:
    if not is_private(endpoint) and not keys:
        raise WorktopError(f"{endpoint} is not loopback, so it needs a server key and a secret key")


def bind(server: zmq.Socket[bytes], endpoint: str, role: str = "") -> None:
    in_use = f"{endpoint}{role} is in use, perhaps by a running daemon or replay; choose another endpoint"
    if endpoint.startswith("ipc://"):  # ZeroMQ would take the path from its owner without a word
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            probe.connect(endpoint.removeprefix("ipc://"))
            raise WorktopError(in_use)
    try:
        server.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
    except zmq.ZMQError as error:
        cause = in_use if error.errno == zmq.EADDRINUSE else f"cannot listen on {endpoint}{role}: {error}"
        raise WorktopError(cause) from error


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
