"""The `[data]` table of a config."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gequiv.config.section import Section
from gequiv.errors import InputError
from gequiv.store.files import Json

MAX_SAMPLES = 100_000_000


def _share(value: object) -> object:
    if (type(value) is int and value >= 0) or (type(value) is float and 0 <= value < 1):
        return value
    raise ValueError("give a fraction below 1, such as 0.2, or a whole number of rows")


def _header(value: object) -> object:
    if isinstance(value, bool) or (isinstance(value, int) and value >= 1):
        return value
    raise ValueError("give true, false, or the number of the line that holds the names, from 1")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Share = Annotated[int | float, BeforeValidator(_share)]


class Dialect(Section):
    """How a table's file is written. What is left out is worked out from each file."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: Annotated[bool | int, BeforeValidator(_header)] | None = None
    comments: bool | None = None
    sheet: str | None = None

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


_SYNTHETIC_DEFAULTS = {
    "noise": 0.0,
    "samples": 1000,
    "test_samples": 10_000,
    "validation_samples": 1000,
    "scale": "none",
}
_SYNTHETIC_ONLY = ("noise", "options", "test_samples", "validation_samples")
_FOR_ANY_SOURCE = ("path", "target", "task", "samples", "seed", "scale")


class DataConfig(Dialect):
    """The `[data]` table. Defaults that depend on the source are None until `resolved`."""

    path: str | None = None
    target: str | None = None
    noise: float | None = Field(default=None, ge=0)
    options: Json | None = None
    inputs: list[str] | None = Field(default=None, min_length=1)
    targets: list[str] | None = Field(default=None, min_length=1)
    gradients: Annotated[list[str], BeforeValidator(_listed)] | None = None
    weight: str | None = None
    ignore: list[str] | None = None
    categorical: list[str] | None = None
    drop_bad_rows: bool | None = None
    task: Literal["regression", "classification"] = "regression"
    test: Share | None = None
    test_path: str | None = None
    validation: Share | None = None
    validation_path: str | None = None
    split: Literal["auto", "orbit", "stretches", "tail", "shuffle"] | None = None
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
        if self.gradients and self.task != "regression":
            raise ValueError("classes have no gradients. Remove gradients, or task")
        return self

    def resolved(self, *, synthetic: bool) -> Self:
        """A copy with the defaults of this kind of source; keys of the other kind are refused."""
        allowed = (*_FOR_ANY_SOURCE, *_SYNTHETIC_ONLY)
        table_only = [key for key in DataConfig.model_fields if key not in allowed]
        if stray := self.given(*(table_only if synthetic else _SYNTHETIC_ONLY)):
            kind = "a synthetic source" if synthetic else "a table"
            raise InputError(
                f"data.{stray[0]} does not apply to {kind}. Remove it. A table holds out rows by "
                "test and validation, a synthetic source by test_samples and validation_samples."
            )
        defaults: Json
        if synthetic:
            if self.task != "regression":
                raise InputError("Synthetic sources are for regression. Remove data.task.")
            defaults = dict(_SYNTHETIC_DEFAULTS)
            if self.target is None:
                if self.options is not None:
                    raise InputError("data.options is for a built-in target. Remove it.")
                del defaults["noise"]
        else:
            defaults = {"split": "auto", "scale": "standard", "drop_bad_rows": False}
            if not self.test_path:
                defaults["test"] = 0.2
            if not self.validation_path:
                defaults["validation"] = 0.1
        return self.model_copy(update={k: v for k, v in defaults.items() if not self.given(k)})
