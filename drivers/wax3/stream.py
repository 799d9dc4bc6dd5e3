"""From a receiver's bytes to named, stamped samples. It knows no port and no clock."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from worktop.drivers.wax3.packet import COUNTS_PER_G, Packet, decode
from worktop.drivers.wax3.slip import Deframer
from worktop.drivers.wax3.transmitter import Transmitter
from worktop.models.inputs import Samples

MAX_BATCH_SAMPLES = 1024


class SampleStream:
    def __init__(self, utensils: Mapping[str, int]) -> None:
        """`utensils` maps each name to its device id."""
        self.counts: Counter[str] = Counter()
        self.transmitters = {name: Transmitter(self.counts) for name in utensils}
        self._names = {device_id: name for name, device_id in utensils.items()}
        self._deframer = Deframer()

    def reconnect(self) -> None:
        """Forget the frame that a lost connection cut short."""
        self._deframer = Deframer()

    def feed(self, data: bytes, arrival_ns: int) -> list[Samples]:
        """Each sample once. A utensil's stamps strictly increase, and none is later than `arrival_ns`."""
        batches = []
        for name, packets in self._packets_by_name(data).items():
            times_ns, counts = self.transmitters[name].hear(packets, arrival_ns)
            self.counts["samples"] += len(times_ns)
            xyz_g = (counts / COUNTS_PER_G).astype(np.float32)
            for start in range(0, len(times_ns), MAX_BATCH_SAMPLES):
                part = slice(start, start + MAX_BATCH_SAMPLES)
                batches.append(Samples(name, times_ns[part], xyz_g[part]))
        return batches

    def _packets_by_name(self, data: bytes) -> dict[str, list[Packet]]:
        heard = defaultdict(list)
        for packet in map(decode, self._deframer.feed(data)):
            if packet is None:
                self.counts["rejected_frames"] += 1
            elif packet.device_id not in self._names:
                self.counts["unknown_device_packets"] += 1
            else:
                self.counts["packets"] += 1
                heard[self._names[packet.device_id]].append(packet)
        return heard
