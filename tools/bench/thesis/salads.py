"""Features and classifiers on the real accelerometers of 50 Salads."""

from collections.abc import Iterator
from pathlib import Path

from worktop.models.training.example import Example
from worktop.service.config import Config
from worktop.tools.bench.thesis.comparison import FIXED_FOREST, Bench, Comparison, minutes, section
from worktop.tools.bench.thesis.published import STATS, SVMS, USE, forest_f
from worktop.tools.importers.files import import_files
from worktop.tools.learning.examples import load_examples, read_folds


def sections(bench: Bench) -> Iterator[str]:
    examples, folds = salads(bench)
    comparison = Comparison(examples, folds, (USE, STATS), {}, bench.workshop)
    rows = []
    for name in (USE, STATS):
        rows.append((name, "SVM", *comparison.cells([name]), f"{SVMS[name,]:.2f}"))
        rows.append((name, "forest", *comparison.cells([name], name="forest"), forest_f((name,), "early")))
    for fusion in ("early", "sum", "product"):
        cells = comparison.cells((USE, STATS), **FIXED_FOREST, fusion=fusion)
        rows.append(("both", f"forest, {fusion} fusion", *cells, forest_f((USE, STATS), fusion)))
    yield section(
        "Real salads: features and classifiers (Tables 7.3 and 7.4)",
        f"{len(examples)} salads, {minutes(examples)}, in {len(set(folds))} folds by cook. Forests of one "
        "feature choose their parameters on inner folds; fused ones have depth 12 and try a third of the "
        "columns.",
        ("Features", "Classifier", "Precision", "Recall", "f", "Thesis f"),
        rows,
    )


def salads(bench: Bench) -> tuple[list[Example], list[str]]:
    """The recordings, imported if they have not been, and their folds."""
    folder, source = bench.scratch / "salads", bench.data / "50salads"
    if not folder.exists():
        files = sorted(source.glob("5hz/*.accel.csv"))
        bench.workshop.map("importing salads", _import, [(file, folder) for file in files])
    examples = load_examples([folder], Config())
    return examples, read_folds(source / "folds.csv", examples)


def _import(accel: Path, folder: Path) -> None:
    name = accel.name.removesuffix(".accel.csv")
    labels = accel.with_name(f"{name}.labels.csv")
    import_files(folder / f"{name}.mcap", accel=accel, labels=labels, subject=name.partition("-")[0])
