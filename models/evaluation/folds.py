"""Which recordings are held out together."""

from collections.abc import Sequence

from worktop.models.errors import WorktopError
from worktop.models.training.example import Example

MADE_FOLDS = 5


def make_folds(examples: Sequence[Example], count: int = MADE_FOLDS) -> list[str]:
    """Each example's fold: subjects dealt in turn, or recordings if one cook made them all."""
    units = [example.subject for example in examples]
    if len(set(units)) < 2:
        units = [str(number) for number in range(len(examples))]
    if len(units) < 2:
        raise WorktopError("cross-validation needs two recordings or more; to score one, give --model")
    ranks = {unit: rank for rank, unit in enumerate(sorted(set(units)))}
    return [str(ranks[unit] % count + 1) for unit in units]


def check_folds(examples: Sequence[Example], folds: Sequence[str]) -> None:
    """A model that has seen the cook who tests it scores too well. With one cook there is no other way."""
    if len(set(folds)) < 2:
        raise WorktopError("the recordings are all in one fold, which leaves nothing to train on")
    if len({example.subject for example in examples}) == 1:
        return
    first: dict[str, tuple[str, str]] = {}
    for example, fold in zip(examples, folds, strict=True):
        name, its = first.setdefault(example.subject, (example.name, fold))
        if its != fold:
            raise WorktopError(
                f"subject {example.subject} is in fold {its} ({name}) and in fold {fold} ({example.name}); "
                "put each subject in one fold, or the model is tested on a cook it has seen"
            )
