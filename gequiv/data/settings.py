"""The `[data]` and `[symmetry]` tables of a config."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from gequiv.errors import InputError

MAX_SAMPLES = 100_000_000


def to_plain(value: Any) -> Any:
    """What TOML would hold, from the tuples, arrays and paths that Python callers pass."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [to_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Section(BaseModel):
    """A table of a config: frozen, with no unknown keys, no NaN and no text read as a number."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _from_python(cls, values: Any) -> Any:
        return to_plain(values)

    def given(self, *keys: str) -> list[str]:
        """Those of `keys` that have a value."""
        return [key for key in keys if getattr(self, key) is not None]


def _share(value: Any) -> Any:
    if (type(value) is int and value >= 0) or (type(value) is float and 0 <= value < 1):
        return value
    raise ValueError("give a fraction below 1, such as 0.2, or a whole number of rows")


def _name(value: Any) -> Any:
    if type(value) is int:
        raise ValueError(f'column names go in quotes, as in "{value}"')
    return value


def _category(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return value
    raise ValueError("a category is a text or a number")


def _header(value: Any) -> Any:
    if isinstance(value, bool) or (isinstance(value, int) and value >= 1):
        return value
    raise ValueError("give true, false, or the number of the line that holds the names, from 1")


Share = Annotated[int | float, BeforeValidator(_share)]
Name = Annotated[str, BeforeValidator(_name)]
Category = Annotated[str | bool | int | float, BeforeValidator(_category)]


class Dialect(Section):
    """How a text table is written. What is left out is worked out from each file."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: Annotated[bool | int, BeforeValidator(_header)] | None = None

    @field_validator("separator")
    @classmethod
    def _one_character(cls, mark: str | None) -> str | None:
        if mark is not None and not re.fullmatch(r"[\t !#-~]", mark):
            raise ValueError('give one character, such as ";", "\\t" or " " (any run of spaces)')
        return mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError('name an encoding, such as "utf-8" or "cp1251"') from None
        return name


_SYNTHETIC = {"noise": 0.0, "samples": 1000, "test_samples": 10_000, "validation_samples": 1000}
_SYNTHETIC_ONLY = ("noise", "options", "test_samples", "validation_samples")
_TABLE_ONLY = (
    *("inputs", "targets", "ignore", "categorical", "drop_bad_rows", "split"),
    *("test", "test_path", "validation", "validation_path", *Dialect.model_fields),
)


class DataConfig(Dialect):
    """The `[data]` table. Defaults that depend on the source are None until `resolved`."""

    path: str | None = None
    target: str | None = None
    noise: float | None = Field(default=None, ge=0)
    options: dict[str, Any] | None = None
    inputs: list[Name] | None = Field(default=None, min_length=1)
    targets: list[Name] | None = Field(default=None, min_length=1)
    ignore: list[Name] | None = None
    categorical: list[Name] | None = None
    drop_bad_rows: bool | None = None
    task: Literal["regression", "classification"] = "regression"
    test: Share | None = None
    test_path: str | None = None
    validation: Share | None = None
    validation_path: str | None = None
    split: Literal["orbit", "tail"] | None = None
    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    test_samples: int | None = Field(default=None, ge=0, le=MAX_SAMPLES)
    validation_samples: int | None = Field(default=None, ge=0, le=MAX_SAMPLES)
    seed: int = Field(default=0, ge=0, lt=2**32)
    scale: Literal["standard", "unit", "none"] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.path is not None and self.target is not None:
            raise ValueError(
                "give path (a file) or target (a synthetic source), not both. The columns to "
                'predict go in targets = ["..."]'
            )
        for pair in (("test", "test_path"), ("validation", "validation_path")):
            if len(self.given(*pair)) == 2:
                raise ValueError(f"give {pair[0]} or {pair[1]}, not both")
        return self

    def resolved(self, *, synthetic: bool) -> Self:
        """A copy with the defaults of this kind of source; keys of the other kind are refused."""
        if stray := self.given(*(_TABLE_ONLY if synthetic else _SYNTHETIC_ONLY)):
            kind = "a synthetic source" if synthetic else "a table"
            sizes = "test_samples and validation_samples" if synthetic else "test and validation"
            advice = f" Its held-out rows are set by {sizes}." * stray[0].startswith(("te", "va"))
            raise InputError(f"data.{stray[0]} does not apply to {kind}. Remove it.{advice}")
        defaults: dict[str, Any]
        if synthetic:
            if self.task != "regression":
                raise InputError("Synthetic sources are for regression. Remove data.task.")
            defaults = {**_SYNTHETIC, "scale": "none"}
            if self.target is None:
                if own := self.given("noise", "options"):
                    raise InputError(f"data.{own[0]} is for a built-in target. Remove it.")
                del defaults["noise"]
        else:
            defaults = {"split": "orbit", "scale": "standard", "drop_bad_rows": False}
            defaults |= {} if self.test_path else {"test": 0.2}
            defaults |= {} if self.validation_path else {"validation": 0.1}
        return self.model_copy(update={k: v for k, v in defaults.items() if not self.given(k)})


class ValueCycles(Section):
    """Cycles of the category values of some columns."""

    columns: list[Name] = Field(min_length=1)
    cycles: list[list[Category]] = Field(min_length=1)


class GeneratorConfig(Section):
    """One `[[symmetry.generators]]` table."""

    cycles: list[list[Name]] | None = None
    negate: list[Name] | None = None
    values: list[ValueCycles] | None = None
    classes: list[list[Category]] | None = None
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
    columns: list[Name] | None = Field(default=None, min_length=1)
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
