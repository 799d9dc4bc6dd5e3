"""The result plane's endpoints, and what the sockets at both ends of them share."""

import ipaddress
import socket
from contextlib import suppress

import zmq

from worktop.models.errors import WorktopError
from worktop.service.bus.wire import MAX_HEADER_BYTES

QUEUE_MESSAGES = 1000
"""For each subscriber, at either end."""

Keys = tuple[bytes, bytes]
"""The daemon's public key, and a client's secret one."""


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
