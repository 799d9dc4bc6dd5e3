"""The UTD-MHAD data set (Chen, Jafari and Kehtarnavaz, 2015): a real accelerometer on a filmed wrist."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from worktop.models.errors import WorktopError
from worktop.models.inputs import Samples
from worktop.models.rig import Camera
from worktop.tools.importers.readings import read_accel_csv

CAMERA = Camera(depth_m=2.8, up=(0, -1, 0))
VIDEO_LATE_S = 0.22
SKELETON_LATE_S = 0.04


def rivals(folder: Path, pattern: str) -> list[list[Path]]:
    """Files grouped by gesture and trial, so that each group has every subject doing the same thing."""
    groups = defaultdict(list)
    for path in sorted(folder.glob(pattern)):
        gesture, _, trial = path.stem.split("_")
        groups[gesture, trial].append(path)
    if not groups:
        raise WorktopError(f"{folder}: no {pattern} here; give --data, or another --part")
    return list(groups.values())


def samples_beside(path: Path) -> Samples:
    """The accelerometer that goes with a video or a skeleton."""
    (samples,) = read_accel_csv(path.parents[1] / "accel" / f"{path.stem}.csv")
    return Samples("wrist", samples.times_ns, samples.xyz_g.astype(np.float32))
