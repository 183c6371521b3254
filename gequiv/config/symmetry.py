"""The `[symmetry]` table of a config."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from gequiv.config.section import Section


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

    @property
    def is_declared(self) -> bool:
        return self.group is not None or self.generators is not None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.group is not None and self.generators is not None:
            raise ValueError(
                "give group or generators, not both. To say which columns a named group moves, "
                "use [[symmetry.actions]]"
            )
        if self.actions is not None and self.group is None:
            raise ValueError('actions need a named group, such as group = "S3"')
        if self.order not in (None, 1) and not self.is_declared:
            raise ValueError("order only checks a declared group. Add generators or group")
        return self
