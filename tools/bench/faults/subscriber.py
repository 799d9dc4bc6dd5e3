"""What a frozen subscriber costs the others, and the daemon's memory at full frame size."""

import signal
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np

from worktop.models.inputs import NS_PER_S
from worktop.tools.bench.faults.finding import Finding
from worktop.tools.bench.faults.kitchen import Kitchen, running_kitchen

MEMORY_LIMIT_MB = 600

# Says when it is connected, and then how many results its first gap lost.
_VICTIM = """
import sys, msgpack, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"")
socket.connect(sys.argv[1])
last = None
while True:
    topic, header = socket.recv_multipart()
    if topic == b"activity":
        seq = msgpack.unpackb(header)["seq"]
        if last is None or seq > last + 1:
            print(0 if last is None else seq - last - 1, flush=True)
        last = seq
"""


class _Spell(NamedTuple):
    rate_hz: float
    delay_ms: float
    missed: int
    fusion_mb: float
    peak_mb: float


def _watch(kitchen: Kitchen, seconds: float) -> _Spell:
    first, end_s, peak_bytes = len(kitchen.heard) - 1, time.monotonic() + seconds, 0
    while time.monotonic() < end_s:
        time.sleep(0.5)
        peak_bytes = max(peak_bytes, kitchen.memory_bytes())
    heard = kitchen.heard[first:]
    return _Spell(
        rate_hz=(len(heard) - 1) * NS_PER_S / max(1, kitchen.clock.now_ns() - heard[0].arrival_ns),
        delay_ms=float(np.percentile([h.arrival_ns - h.activity.time_ns for h in heard], 95)) / 1e6,
        missed=heard[-1].activity.seq - heard[0].activity.seq + 1 - len(heard),
        fusion_mb=kitchen.status().processes["fusion"].memory_bytes / 1e6,
        peak_mb=peak_bytes / 1e6,
    )


def measure(frozen_s: float) -> list[Finding]:
    with running_kitchen(recording=True) as kitchen:
        command = [sys.executable, "-P", "-c", _VICTIM, kitchen.endpoint]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as victim:
            try:
                assert victim.stdout
                victim.stdout.readline()
                before = _watch(kitchen, frozen_s / 3)
                victim.send_signal(signal.SIGSTOP)
                during = _watch(kitchen, frozen_s)
                victim.send_signal(signal.SIGCONT)
                time.sleep(1)
            finally:
                victim.kill()
            shed = sum(map(int, victim.stdout))
    return [
        Finding("posteriors a second, before the freeze", before.rate_hz, "Hz"),
        Finding("posteriors a second, during it", during.rate_hz, "Hz"),
        Finding("95th percentile of delay, before", before.delay_ms, "ms"),
        Finding("95th percentile of delay, during", during.delay_ms, "ms", round(before.delay_ms + 33)),
        Finding("posteriors that the other subscriber missed", during.missed, limit=0),
        Finding("posteriors shed for the frozen one", shed),
        Finding("growth of fusion's memory", during.fusion_mb - before.fusion_mb, "MB", 10),
        Finding(
            "all processes, recorder too, at 640×480",
            max(before.peak_mb, during.peak_mb),
            "MB",
            MEMORY_LIMIT_MB,
        ),
    ]
