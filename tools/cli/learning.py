"""`train` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from worktop.models.errors import WorktopError
from worktop.tools.cli.options import ConfigOption, ForceOption, JsonOption, ModelOption, ProfileOption

if TYPE_CHECKING:
    from worktop.models.settings import Settings
    from worktop.service.config import Config

RecordingsArgument = Annotated[
    list[Path], typer.Argument(metavar="RECORDING...", help="Labelled recordings, or folders of them.")
]
FeaturesOption = Annotated[
    str | None, typer.Option(help="Comma-separated; by default the best that all recordings support.")
]
ClassifierOption = Annotated[str | None, typer.Option(help="`svm` by default.")]
JobsOption = Annotated[int, typer.Option(min=0, help="Processes to use; 0 is one for each core.")]


def register(app: typer.Typer) -> None:
    app.command()(train)
    app.command()(evaluate)


def train(
    recordings: RecordingsArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    config: ConfigOption = None,
    profile: ProfileOption = None,
    features: FeaturesOption = None,
    classifier: ClassifierOption = None,
    jobs: JobsOption = 0,
    force: ForceOption = False,
) -> None:
    """Train a model on labelled recordings."""
    from worktop.models.model_file import model_bytes
    from worktop.models.training.train import train
    from worktop.service.config import load_config
    from worktop.service.files import check_output, new_file
    from worktop.tools.learning.examples import load_examples
    from worktop.tools.learning.workshop import users_workshop

    check_output(output, force=force)
    kitchen = load_config(config)
    settings = _settings(kitchen, profile, features, classifier)
    with new_file(output, force=force) as partial:
        model = train(load_examples(recordings, kitchen), settings, users_workshop(jobs or -1))
        partial.write_bytes(model_bytes(model))
    print(f"{output}: {', '.join(model.classes)}; from {', '.join(model.settings.features.names)}")


def evaluate(
    recordings: RecordingsArgument,
    model: ModelOption = None,
    folds: Annotated[
        Path | None, typer.Option(help="A table of `sequence,fold`; by default, five by subject.")
    ] = None,
    config: ConfigOption = None,
    profile: ProfileOption = None,
    features: FeaturesOption = None,
    classifier: ClassifierOption = None,
    jobs: JobsOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Score a model on recordings, or with no model, cross-validate a method on them."""
    from worktop.models.evaluation.evaluate import cross_validate, score_model
    from worktop.models.evaluation.folds import make_folds
    from worktop.models.model_file import load_model
    from worktop.service.config import load_config
    from worktop.tools.learning.examples import load_examples, read_folds
    from worktop.tools.learning.summary import summary_text
    from worktop.tools.learning.workshop import users_workshop

    if model and (profile or features or classifier):
        raise WorktopError("a model brings its own method: drop --profile, --features and --classifier")
    kitchen = load_config(config)
    examples, workshop = load_examples(recordings, kitchen), users_workshop(jobs or -1)
    if model:
        evaluation = score_model(load_model(model), examples, workshop)
    else:
        dealt = read_folds(folds, examples) if folds else make_folds(examples)
        evaluation = cross_validate(
            examples, dealt, _settings(kitchen, profile, features, classifier), workshop
        )
    print(json.dumps(evaluation.summary()) if as_json else summary_text(evaluation.summary()))


def _settings(
    kitchen: "Config", profile: str | None, features: str | None, classifier: str | None
) -> "Settings":
    changes: dict[str, Any] = {}
    if features:
        changes["features"] = {"names": features.lower().replace(",", " ").split()}
    if classifier:
        changes["classifier"] = {"name": classifier.lower()}
    return kitchen.settings(profile, changes)
