"""The recipe file: steps in partial order."""

import difflib
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from worktop.models.errors import WorktopError
from worktop.models.labels import NULL
from worktop.models.rig import Name, Positive, Table
from worktop.service.toml_file import ONE_OR_MORE, read_toml

MAX_STEPS = 32
SHIPPED = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}


def key_of(name: str) -> str:
    """Names that differ only in letter case, or in spaces for underscores, are one."""
    return "_".join(name.casefold().split())


class Step(Table):
    prompt: Name | None = None
    """What to ask of the cook. The default is the step's name."""
    after: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()
    count: int = Field(default=1, ge=1, le=100)
    optional: bool = False
    utensils: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()
    min_s: float = Field(default=3, ge=0, le=3600)
    """Anything shorter is taken for a slip of the recognizer."""


class Recipe(Table):
    version: Literal[1] = 1
    stall_s: Positive = 120
    reset_s: Positive = 1800
    """This long with no work on any step ends the meal."""
    steps: dict[Name, Step] = Field(min_length=1, max_length=MAX_STEPS)
    """Each is named after the activity that performs it."""

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        names = {key_of(name): name for name in self.steps}
        if len(names) < len(self.steps) or NULL in names:
            raise ValueError(f"steps: each needs the name of a different activity, and not {NULL!r}")
        for name, step in self.steps.items():
            if unknown := [other for other in step.after if key_of(other) not in names]:
                near = difflib.get_close_matches(unknown[0], self.steps, 1)
                hint = f"; did you mean {near[0]!r}?" if near else ""
                raise ValueError(f"steps.{name}.after: there is no step {unknown[0]!r}{hint}")
        if all(step.optional for step in self.steps.values()):
            raise ValueError("steps: at least one must not be optional")
        if self.reset_s <= self.stall_s:
            raise ValueError("reset_s must be longer than stall_s, or no stall could be reported")
        try:
            self.needs()
        except CycleError as error:
            raise ValueError(f"steps: `after` goes in a circle: {', '.join(error.args[1])}") from error
        return self

    def needs(self) -> dict[str, list[str]]:
        """For each step, all the required steps that come before it, directly or through others."""
        names = {key_of(name): name for name in self.steps}
        direct = {name: [names[key_of(other)] for other in step.after] for name, step in self.steps.items()}
        before: dict[str, set[str]] = {}
        for name in TopologicalSorter(direct).static_order():
            before[name] = set(direct[name]).union(*(before[other] for other in direct[name]))
        required = [name for name, step in self.steps.items() if not step.optional]
        return {name: [other for other in required if other in before[name]] for name in self.steps}


def read_recipe(path: Path) -> Recipe:
    if_absent = f"no such recipe file; the shipped recipes are {_list(SHIPPED)}"
    return read_toml(path, Recipe.model_validate, if_absent=if_absent)


def read_recipes(sources: Iterable[str], folder: Path) -> dict[str, Recipe]:
    """By name. A source is a shipped recipe's name, or a file, whose name less `.toml` is the recipe's."""
    recipes: dict[str, Recipe] = {}
    for source in sources:
        path = SHIPPED.get(source.casefold()) or folder / Path(source).expanduser()
        if find(path.stem, recipes):
            raise WorktopError(f"{path}: another recipe is also called {path.stem!r}; rename the file")
        recipes[path.stem] = read_recipe(path)
    return recipes


def find(name: str, among: Iterable[str]) -> str | None:
    """The name as it is spelt there."""
    return next((other for other in among if key_of(other) == key_of(name)), None)


def choose(what: str, name: str, among: Mapping[str, object]) -> str:
    if found := find(name, among):
        return found
    raise WorktopError(f"there is no {what} {name!r}; choose from: {_list(among)}")


def _list(names: Iterable[str]) -> str:
    return ", ".join(names) or "(none)"
