"""Learns which transmitter is in a utensil by having it shaken."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping

import numpy as np

from worktop.drivers.wax3.packet import COUNTS_PER_G, Packet, decode
from worktop.drivers.wax3.port import Port
from worktop.drivers.wax3.slip import Deframer

_SHAKE_G = 0.5
"""Root mean square about the mean. Picking a utensil up, or a knock on the surface, gives less."""
_PACKETS = 7
"""About a second's worth."""


def find_shaken(
    port: Port, named: Mapping[str, int], timeout_s: float, say: Callable[[str], None]
) -> Packet | None:
    """A packet of the one unnamed transmitter that is shaken from now on, or None if time runs out."""
    while port.read(0):
        pass
    names = {device_id: name for name, device_id in named.items()}
    recent: dict[int, deque[tuple[float, Packet]]] = defaultdict(lambda: deque(maxlen=_PACKETS))
    deframer, said = Deframer(), set[str]()
    deadline = time.monotonic() + timeout_s
    while (now := time.monotonic()) < deadline:
        for packet in filter(None, map(decode, deframer.feed(port.read(0.1)))):
            recent[packet.device_id].append((now, packet))
        shaken = {
            device_id: [packet for _, packet in heard]
            for device_id, heard in recent.items()
            if now - heard[-1][0] < 1 and _vigour_g([packet for _, packet in heard]) > _SHAKE_G
        }
        new = [packets for device_id, packets in shaken.items() if device_id not in names]
        if len(new) == 1 and len(new[0]) == _PACKETS:
            return new[0][-1]
        remarks = {f"That is {names[device_id]}'s sensor." for device_id in shaken.keys() & names.keys()}
        if len(new) > 1:
            remarks.add("Several sensors are moving; shake only one.")
        for remark in remarks - said:
            say(remark)
        said |= remarks
    return None


def _vigour_g(packets: list[Packet]) -> float:
    counts = np.vstack([packet.counts for packet in packets])
    return float(np.sqrt(counts.var(axis=0).sum())) / COUNTS_PER_G
