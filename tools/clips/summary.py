"""An evaluation of clips as text."""

from collections.abc import Mapping
from typing import Any

from worktop.tools.bench.table import markdown_table


def summary_text(summary: dict[str, Any]) -> str:
    rows = [
        (name, *(f"{100 * count / max(sum(row), 1):.0f}" for count in row))
        for name, row in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    return (
        f"{summary['clips']} clips; {summary['classifier']} on {', '.join(summary['features'])}\n"
        f"accuracy {summary['accuracy']:.1%}; deviation {summary['accuracy_deviation']:.1%} "
        f"over {summary['splits']} splits\n\n"
        + markdown_table(("% of true class", *summary["classes"]), rows)
        + weights_text(summary["weights"])
    ).rstrip()


def weights_text(weights: Mapping[str, float]) -> str:
    """Heaviest first, on a line of its own; nothing for a classifier that learns none."""
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{name} {weight:.2f}" for name, weight in ranked if weight >= 0.005)
    return shown and f"\nweights: {shown}"
