"""The `[symmetry]` table of a config."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from gequiv.config.section import Section
from gequiv.groups import Group, Rep, named


def _category(value: object) -> object:
    if isinstance(value, str | int | float) and str(value).strip():
        return value
    raise ValueError("give a number, or a text that is not empty")


Category = Annotated[str | bool | int | float, BeforeValidator(_category)]
CategoryCycle = Annotated[list[Category], Field(min_length=2)]


class ValueCycles(Section):
    """Cycles of the category values of some columns."""

    columns: list[str] = Field(min_length=1)
    cycles: list[CategoryCycle] = Field(min_length=1)


class GeneratorConfig(Section):
    """One `[[symmetry.generators]]` table."""

    cycles: list[Annotated[list[str], Field(min_length=2)]] | None = None
    negate: list[str] | None = None
    values: list[ValueCycles] | None = None
    classes: list[CategoryCycle] | None = None
    perm: list[int] | None = None
    sign: list[float] | None = None
    matrix: list[list[float]] | None = None
    output_perm: list[int] | None = None
    output_sign: list[float] | None = None
    output_matrix: list[list[float]] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.given(*type(self).model_fields):
            raise ValueError("the generator is empty. Give cycles, negate, values, perm or matrix")
        for side in ("", "output_"):
            others = self.given(f"{side}perm", f"{side}sign")
            if others and self.given(f"{side}matrix"):
                raise ValueError(f"give {side}matrix or {others[0]}, not both")
        return self


class ActionConfig(Section):
    """One `[[symmetry.actions]]` table: something on which a catalogue group acts."""

    factor: int | None = Field(default=None, ge=0)
    columns: list[str] | None = Field(default=None, min_length=1)
    values: list[Category] | None = Field(default=None, min_length=1)
    classes: list[Category] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        forms = (["columns"], ["columns", "values"], ["classes"])
        if self.given("columns", "values", "classes") not in forms:
            raise ValueError("give columns, or columns and their values, or classes")
        return self


class SymmetryConfig(Section):
    """The `[symmetry]` table. Empty, it declares the trivial group."""

    group: str | None = None
    actions: list[ActionConfig] | None = Field(default=None, min_length=1)
    generators: list[GeneratorConfig] | None = Field(default=None, min_length=1)
    order: int | None = Field(default=None, ge=1)
    rep: str | None = None
    output_rep: str | None = None
    """These two are `Rep`s that came from Python, as their `to_json` writes them."""
    name: str | None = Field(default=None, min_length=1)

    @property
    def is_declared(self) -> bool:
        return bool(self.given("group", "generators", "rep"))

    @property
    def is_name(self) -> bool:
        """Whether it says no more than the name of a group in the catalogue."""
        return self.model_dump(exclude_none=True).keys() == {"group"}

    @property
    def known_group(self) -> Group | None:
        """None if it takes the data's columns to build it."""
        if self.rep is not None:
            return Rep.from_json(self.rep).group
        return None if self.group is None else named(self.group)

    @property
    def known_order(self) -> int | None:
        return group.order if (group := self.known_group) else self.order

    @property
    def keeps_lengths(self) -> bool:
        """Whether it moves the inputs by orthogonal matrices, as the catalogue's groups do."""
        if self.rep is not None:
            return Rep.from_json(self.rep).is_orthogonal
        matrices = [generator.matrix for generator in self.generators or () if generator.matrix]
        with suppress(ValueError):  # ragged rows are refused later
            return all(np.allclose(np.inner(m, m), np.eye(len(m))) for m in matrices)
        return False

    @property
    def label(self) -> str | None:
        """What it is called among the groups of a sweep."""
        if (name := self.name or self.group) or (group := self.known_group) is None:
            return name
        return group.name or f"order {group.order}"

    @model_validator(mode="before")
    @classmethod
    def _from_short_forms(cls, given: object) -> object:
        """A name, a `Group`, a `Rep` or a pair of them, alone or under the key `group`."""
        table = dict(given) if isinstance(given, Mapping) else {"group": given}
        match table.get("group"):
            case Group() as group:
                reps = [group.natural()]
            case Rep() as rep:
                reps = [rep]
            case [Rep(), Rep()] as pair:
                reps = list(pair)
            case str():
                return table
            case int() if not isinstance(given, Mapping):
                raise ValueError('give a name, such as "C4", or a table of keys')
            case _:
                return given
        del table["group"]
        return table | dict(zip(("rep", "output_rep"), map(Rep.to_json, reps), strict=False))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(ways := self.given("group", "generators", "rep")) > 1:
            raise ValueError(
                f"give {ways[0]} or {ways[1]}, not both. To say which columns a named group moves, "
                "use [[symmetry.actions]]"
            )
        if self.output_rep is not None and Rep.from_json(self.output_rep).group != self.known_group:
            raise ValueError("the inputs' and the outputs' Rep must be of one group")
        if self.actions is not None and self.group is None:
            raise ValueError('actions need a named group, such as group = "S3"')
        if self.order not in (None, 1) and not self.is_declared:
            raise ValueError("order only checks a declared group. Add generators or group")
        return self
