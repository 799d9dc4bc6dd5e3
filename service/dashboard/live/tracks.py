"""The localizer's tracks, cut down to what is worth drawing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from worktop.service.messages import Tracks

_STILL_PX = 3
_MAX_PATHS, _MAX_POINTS = 400, 8


def drawable(tracks: Tracks, utensils: Sequence[str]) -> dict[str, Any]:
    """The paths that move, where every track is now, and each one's similarity in per cent."""
    trails_px = np.frombuffer(tracks.trails_px, "<f4").reshape(tracks.trails_shape)
    similarity = np.frombuffer(tracks.similarity, "<f4").reshape(tracks.similarity_shape)
    if not trails_px.size:
        return {"paths": [], "heads": [], "similarity": {}}
    trails_px = trails_px[:, ::-1]  # newest first
    heads_px = trails_px[:, :1]
    present = np.isfinite(heads_px).all(axis=(1, 2))
    # A young track has no points from before its birth.
    thinned_px = trails_px[:, :: -(-trails_px.shape[1] // _MAX_POINTS)]
    moving = thinned_px[(np.abs(thinned_px - heads_px) > _STILL_PX).any(axis=(1, 2))]
    paths = (path[np.isfinite(path).all(axis=1)] for path in moving[:: len(moving) // _MAX_PATHS + 1])
    return {
        "paths": [_whole(path) for path in paths],
        "heads": _whole(heads_px[present, 0]),
        "similarity": dict(zip(utensils, _whole(100 * similarity[:, present]), strict=False)),
    }


def _whole(values: Any) -> Any:
    return np.nan_to_num(values).round().astype(int).tolist()
