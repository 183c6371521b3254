"""What every table of a config has in common."""

import os
from collections.abc import Hashable, Mapping
from types import NoneType, UnionType
from typing import Annotated, Union, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator


def to_plain(value: object) -> object:
    """What TOML would hold, from the tuples, arrays and paths that Python callers pass."""
    if type(value) in (int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [to_plain(entry) for entry in value]
    if isinstance(value, Mapping):
        return {key: to_plain(entry) for key, entry in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def hashable(value: object) -> Hashable:
    """A validated value as the member of a set."""
    return value if isinstance(value, Hashable) else repr(value)


def _types(annotation: object) -> set[object]:
    """Those that a field may have, other than None."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin not in (Annotated, Union, UnionType):
        return {annotation} - {NoneType}
    return set().union(*map(_types, parts[:1] if origin is Annotated else parts))


class Section(BaseModel):
    """A table of a config: frozen, with no unknown keys, no NaN and no text read as a number."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _from_python(cls, values: object) -> object:
        if not isinstance(plain := to_plain(values), dict):
            return plain
        for key in plain.keys() & cls.model_fields:
            is_whole = type(plain[key]) is float and plain[key].is_integer()
            if is_whole and _types(cls.model_fields[key].annotation) == {int}:
                plain[key] = int(plain[key])  # a count may be TOML's float 1e4
        return plain

    def given(self, *keys: str) -> list[str]:
        """Those of `keys` that have a value."""
        return [key for key in keys if getattr(self, key) is not None]
