"""Trackers, scorers, depth and re-initialization on simulated cooks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from worktop.models.arrays import Floats
from worktop.models.evaluation.locations import location_errors, location_scores
from worktop.models.settings import settings_for
from worktop.models.settings.sensing import LocalizationSettings
from worktop.models.training.example import Example
from worktop.models.training.train import perceive
from worktop.tools.bench.thesis.comparison import Bench, minutes, section
from worktop.tools.bench.thesis.meals import FLOW_WIDTH_PX, WIDTH_PX, meals
from worktop.tools.bench.thesis.published import ERRORS_PX, PLACES
from worktop.tools.report.plots import error_plot

_SURFACE = (0.0, 0.2, 1.0, 1.0)  # leaves out the cook's body, as the thesis does
_RADII_PX = (25, 50, 100)


def sections(bench: Bench) -> Iterator[str]:
    examples = meals(bench, bench.cooks // 3, depth=True)
    rows = []
    for (tracker, scorer, depth, cropped), published in ERRORS_PX.items():
        found = location_scores(_errors(bench, examples, tracker, cropped, scorer=scorer, depth=depth))
        cells = (
            "{error_px:.0f} {median_error_px:.0f} {located_share:.0%}".format(**found).split()
            if found
            else "---"
        )
        rows.append((tracker, scorer, depth, "on" if cropped else "off", *cells, published))
    yield section(
        "Simulated: localization (Table 7.2)",
        f"Error in pixels of a frame 640 wide while a utensil is in use, over {minutes(examples)} of whole "
        f"simulated meals. The thesis profile, but with dense flow (`grid`) on frames {FLOW_WIDTH_PX} px "
        f"wide and KLT on frames {WIDTH_PX} px wide.",
        ("Tracker", "Scorer", "Depth", "Region", "Mean", "Median", "Located", "Thesis mean"),
        rows,
    )

    restarts = get_args(LocalizationSettings.model_fields["restart"].annotation)
    errors = {r: np.concatenate(_errors(bench, examples, "grid", True, restart=r))[:, 0] for r in restarts}
    (bench.output / "restarts.png").write_bytes(error_plot(errors, "simulated: re-initialization"))
    yield section(
        "Simulated: re-initialization (Figure 7.4)",
        "Share of all moments, in use or not, at which a utensil is placed within each distance. In the "
        "thesis, nearest is slightly ahead of cold, and both are ahead of none and KDE within 25 px.",
        ("Restart", *(f"{radius} px" for radius in _RADII_PX)),
        [(name, *(f"{np.mean(px <= radius):.3f}" for radius in _RADII_PX)) for name, px in errors.items()],
    )


def _errors(
    bench: Bench, examples: Sequence[Example], tracker: str, cropped: bool, **localization: str
) -> list[Floats]:
    flow = {"width_px": WIDTH_PX if tracker == "klt" else FLOW_WIDTH_PX}
    settings = settings_for(
        "thesis", {"flow": flow, "tracking": {"method": tracker}, "localization": localization}
    )
    framed = [_framed(example, _SURFACE if cropped else (0.0, 0.0, 1.0, 1.0)) for example in examples]
    traces = perceive(framed, settings, [PLACES], bench.workshop)
    return bench.workshop.map("checking locations", location_errors, [(trace,) for trace in traces])


def _framed(example: Example, region: tuple[float, ...]) -> Example:
    camera = example.rig.camera and example.rig.camera.model_copy(update={"region": region})
    return replace(example, rig=example.rig.model_copy(update={"camera": camera}))
