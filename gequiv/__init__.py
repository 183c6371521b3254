"""Neural networks in JAX that obey a finite symmetry exactly."""

import importlib
from typing import Any

from gequiv import groups
from gequiv.errors import InputError, LimitError
from gequiv.groups import Group, Rep, intertwiner_dim

__all__ = ["Group", "InputError", "LimitError", "Rep", "groups", "intertwiner_dim"]


def __getattr__(name: str) -> Any:
    if name in ("data", "theory", "nn", "linen", "pure"):
        return importlib.import_module(f"gequiv.{name}")
    raise AttributeError(f"module 'gequiv' has no attribute {name!r}")
