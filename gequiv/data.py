"""Prepare data for a symmetric model, and test whether the data have the symmetry.

`Scaling` standardises inputs and targets without breaking the symmetry. `check_symmetry` gives a
`Verdict` on each generator of a declared symmetry, and `find_symmetry` searches a table for one.
`make_target` gives a built-in function from which to draw synthetic data. Each name loads on first
use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gequiv.datasets.scaling import Scaling
    from gequiv.datasets.synthetic.catalogue import make_target
    from gequiv.symmetry.check import Verdict, check_symmetry
    from gequiv.symmetry.search.found import FoundSymmetry, NearSymmetry
    from gequiv.symmetry.search.tables import find_symmetry

__all__ = [
    "FoundSymmetry",
    "NearSymmetry",
    "Scaling",
    "Verdict",
    "check_symmetry",
    "find_symmetry",
    "make_target",
]

_HOMES = {
    "FoundSymmetry": "symmetry.search.found",
    "NearSymmetry": "symmetry.search.found",
    "Scaling": "datasets.scaling",
    "Verdict": "symmetry.check",
    "check_symmetry": "symmetry.check",
    "find_symmetry": "symmetry.search.tables",
    "make_target": "datasets.synthetic.catalogue",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gequiv.data' has no attribute {name!r}")
    return getattr(importlib.import_module(f"gequiv.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
