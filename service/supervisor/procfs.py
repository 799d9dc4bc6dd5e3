"""What the kernel says of a process."""

import os
from pathlib import Path


def is_working(pid: int) -> bool:
    """Whether any thread is computing, or waiting for a core or the disk: not blocked, not frozen."""
    try:
        threads = [(task / "stat").read_bytes() for task in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return False
    return any(stat.rpartition(b")")[2].split()[0] in (b"R", b"D") for stat in threads)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    try:
        return int(Path(f"/proc/{pid}/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0
