"""The values that settle what is computed from them, so that they may stand for a program."""

import dataclasses
from types import FunctionType

import jax
import numpy as np

from gequiv.groups import Rep
from gequiv.ops.linear.masks import Mask

_PLAIN = str | int | float | None | np.dtype | jax.lax.Precision | jax.sharding.Mesh | Rep | Mask
_ScalarType = type(jax.numpy.float32)


def is_fixed(value: object) -> bool:
    """Whether it is made of plain values, and of gequiv's own functions and frozen classes, alone.

    A function, a module or any other object of a user's may compute otherwise by the next call.
    """
    if type(value) is tuple:
        return all(map(is_fixed, value))
    if isinstance(value, type):
        return isinstance(value, _ScalarType) or issubclass(value, np.number)
    if isinstance(value, FunctionType):
        holds_values = value.__closure__ or value.__defaults__ or value.__kwdefaults__
        return _is_ours(value.__globals__.get("__name__", "")) and not holds_values
    if dataclasses.is_dataclass(value):
        is_frozen = value.__dataclass_params__.frozen  # type: ignore[union-attr]
        parts = (getattr(value, field.name) for field in dataclasses.fields(value))
        return _is_ours(type(value).__module__) and is_frozen and all(map(is_fixed, parts))
    return isinstance(value, _PLAIN)


def _is_ours(module: str) -> bool:
    return module.startswith("gequiv.")
