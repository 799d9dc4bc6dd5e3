"""Readiness and the watchdog, by systemd's notification protocol."""

import contextlib
import os
import socket


def notify(text: str) -> None:
    """Does nothing outside systemd, and never blocks."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            abstract = address.startswith("@")
            sender.sendto(text.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if abstract else address)
