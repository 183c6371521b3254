"""Sources of data, and a check of data against a symmetry. Each name loads on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gequiv.data.barron import BarronMeasure, BarronTarget
    from gequiv.data.check import Verdict, check_symmetry
    from gequiv.data.domains import Domain
    from gequiv.data.scaling import Scaling
    from gequiv.data.synthetic import make_target
    from gequiv.data.target import Target

__all__ = [
    "BarronMeasure",
    "BarronTarget",
    "Domain",
    "Scaling",
    "Target",
    "Verdict",
    "check_symmetry",
    "make_target",
]

_MODULES = {
    "BarronMeasure": "barron",
    "BarronTarget": "barron",
    "Domain": "domains",
    "Scaling": "scaling",
    "Target": "target",
    "Verdict": "check",
    "check_symmetry": "check",
    "make_target": "synthetic",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gequiv.data' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gequiv.data.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
