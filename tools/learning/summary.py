"""An evaluation as a few lines of text."""

from collections.abc import Iterator
from typing import Any

from worktop.models.evaluation.trial import ARMS


def summary_text(summary: dict[str, Any]) -> str:
    if "sweep" in summary:
        return "\n".join((headline(summary), *_sweep_lines(summary["sweep"])))
    lines = [
        headline(summary),
        "f {f:.3f}  precision {precision:.3f}  recall {recall:.3f}  accuracy {accuracy:.3f}".format(
            **summary
        ),
        "edit {edit:.1f}  F1@10/25/50 {f1_at_10:.1f}/{f1_at_25:.1f}/{f1_at_50:.1f}  "
        "calibration error {calibration_error:.3f}".format(**summary),
    ]
    if summary["delay_median_s"] is not None:
        lines.append(
            "detection delay: median {delay_median_s:.1f} s, 90% within {delay_p90_s:.1f} s".format(**summary)
        )
    if summary["localization"]:
        lines.append(
            "localization error in use: mean {error_px:.1f} px, median {median_error_px:.1f} px; "
            "located {located_share:.0%} of that time".format(**summary["localization"])
        )
    if "adaptation" in summary:
        lines += _trial_lines(summary["adaptation"])
    return "\n".join(lines)


def headline(summary: dict[str, Any]) -> str:
    ahead = f"; looks {summary['look_ahead_s']:g} s ahead" if summary["look_ahead_s"] else ""
    return (
        f"{recordings_text(summary['recordings'], summary['simulated'])}; {summary['classifier']} on "
        f"{', '.join(summary['features'])}; {summary['profile']} profile{ahead}"
    )


def recordings_text(count: int, simulated: bool) -> str:
    return f"{count} {'simulated ' * simulated}recording{'s' * (count != 1)}"


def adaptation_text(found: dict[str, Any]) -> str:
    """What `adapt` reports."""
    lines = [f"adapted by {found['method']}, weight {found['weight']:g}"]
    if found["unseen"]:
        lines.append(
            f"not in these recordings, so known from other cooks alone: {', '.join(found['unseen'])}"
        )
    if not found["before"]:
        return "\n".join((*lines, "no score: one recording leaves none to hold out"))
    lines += [
        "{}, held out: f {f:.3f}  accuracy {accuracy:.3f}  edit {edit:.1f}".format(when, **found[when])
        for when in ("before", "after")
    ]
    if found["after"]["f"] < found["before"]["f"]:
        lines.append("adapting lowered f on these recordings; the original model may serve this cook better")
    return "\n".join(lines)


def _sweep_lines(sweep: dict[str, Any]) -> Iterator[str]:
    for point in sweep["points"]:
        located = point["localization"]
        yield (
            "{}={value}  f {f:.3f}  precision {precision:.3f}  recall {recall:.3f}  edit {edit:.1f}".format(
                sweep["setting"], **point
            )
            + (f"  localization {located['error_px']:.1f} px" if located else "")
        )


def _trial_lines(trial: dict[str, Any]) -> Iterator[str]:
    yield f"adapted by {trial['method']}, weight {trial['weight']:g}, on one recording of"
    for arm in ARMS:
        gains = trial[arm]["subjects"].values()
        yield (
            f"  {arm.replace('_', ' ')}: f {trial[arm]['f']:.3f} ({trial[arm]['gain']:+.3f}); "
            f"better for {sum(gain > 0 for gain in gains)} of {len(gains)} cooks"
        )
