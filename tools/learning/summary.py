"""An evaluation as a few lines of text."""

from typing import Any


def summary_text(summary: dict[str, Any]) -> str:
    kind = "simulated recordings" if summary["simulated"] else "recordings"
    lines = [
        f"{summary['recordings']} {kind}; {summary['classifier']} on {', '.join(summary['features'])}; "
        f"{summary['profile']} profile",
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
    return "\n".join(lines)
