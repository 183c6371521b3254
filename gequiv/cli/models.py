"""`--models package.module:NAME`, the one place where gequiv imports a user's code."""

import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gequiv.errors import InputError, suggest

if TYPE_CHECKING:
    from gequiv.models.architectures.base import Factory


def imported_models(references: Sequence[str] | None) -> dict[str, "Factory"]:
    """NAME is a dict of factories, or one factory, whose kind is then NAME."""
    models: dict[str, Factory] = {}
    for reference in references or ():
        match = re.fullmatch(r"(\w+(?:\.\w+)*)(?<!\.py):(\w+)", reference)
        if not match:
            raise InputError(
                f"--models takes package.module:NAME, as in nets:MODELS for the file nets.py in "
                f"this folder; got {reference!r}."
            )
        names = vars(_module(match[1]))
        if match[2] not in names:
            public = [name for name in names if not name.startswith("_")]
            raise InputError(f"{match[1]} has no {match[2]}. {suggest(match[2], public)}")
        value = names[match[2]]
        factories = value if isinstance(value, Mapping) else {match[2]: value}
        for name, factory in factories.items():
            if models.setdefault(name, factory) is not factory:
                raise InputError(f"--models gives two models called {name!r}. Rename one.")
    return models


def _module(name: str) -> object:
    if (here := str(Path.cwd())) not in sys.path:  # as under `python -m`
        sys.path.insert(0, here)
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"--models cannot import {name}: {error}. Install it, run the command in its folder, "
            "or add that folder to PYTHONPATH."
        ) from None
