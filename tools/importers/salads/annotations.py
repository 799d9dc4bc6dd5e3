"""The three labellings that one annotation file gives."""

import re
from pathlib import Path

from worktop.models.errors import WorktopError
from worktop.models.labels import NULL, Interval
from worktop.service.tables import read_lines

_STAGES = ("cut_and_mix_ingredients", "prepare_dressing", "serve_salad")
_INGREDIENTS = ("cucumber", "tomato", "cheese", "lettuce")
_TEN_CLASSES = {  # of the 17 activities: thesis table 6.1
    "add_oil": "add_oil",
    "add_vinegar": NULL,
    "add_salt": NULL,
    "add_pepper": "add_pepper",
    "mix_dressing": "mix_dressing",
    "peel_cucumber": "peel_cucumber",
    **{f"cut_{ingredient}": "cut" for ingredient in _INGREDIENTS},
    **{f"place_{ingredient}_into_bowl": "place" for ingredient in _INGREDIENTS},
    "mix_ingredients": "mix_ingredients",
    "serve_salad_onto_plate": "serve_salad",
    "add_dressing": "add_dressing",
}
LABELLINGS = {
    "10": _TEN_CLASSES,
    "17": {activity: activity for activity in _TEN_CLASSES},
    "stages": {stage: stage for stage in _STAGES},
}

_LINE = re.compile(r"\s*(\d{1,15})\s+(\d{1,15})\s+(\w+?)(?:_prep|_core|_post)?\s*")


def read_annotations(path: Path, labelling: str) -> list[Interval]:
    """In the file's order, so that the later line wins an overlap. Phases are not told apart."""
    classes = LABELLINGS[labelling]
    labels: list[Interval] = []
    times_us: list[int] = []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line)):
            raise WorktopError(f"{path}, line {number}: expected `start_us end_us activity`")
        start_us, end_us, name = int(match[1]), int(match[2]), match[3]
        if name not in _TEN_CLASSES and name not in _STAGES:
            raise WorktopError(f"{path}, line {number}: {name!r} is no activity or stage of 50 Salads")
        times_us += start_us, end_us
        if name in classes and end_us > start_us:
            labels.append(Interval(start_us * 1000, end_us * 1000, classes[name]))
    # A stage can outlast its activities. That time was annotated too, so it is `NULL`, not unknown.
    return [Interval(min(times_us) * 1000, max(times_us) * 1000, NULL), *labels] if labels else []
