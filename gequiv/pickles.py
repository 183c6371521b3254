"""A pickle names each class by its module, so the modules that a release pickled keep a name."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

_MOVED = {
    "data.scaling": "datasets.scaling",
    "data.synthetic": "datasets.synthetic",
    "data.synthetic.barron": "datasets.synthetic.barron",
    "data.synthetic.catalogue": "datasets.synthetic.catalogue",
    "data.synthetic.domains": "datasets.synthetic.domains",
    "data.synthetic.target": "datasets.synthetic.target",
    "groups.intertwiners": "groups.bases.intertwiners",
    "groups.listing": "groups.enumerating.listing",
    "groups.pairs": "groups.bases.pairs",
    "groups.rep": "groups.group",
    "groups.search": "groups.enumerating.search",
    "groups.windows": "groups.structure.windows",
    "store.runs": "store.run_directory.runs",
    "theory.expressivity.frame": "theory.expressivity.geometry.frame",
    "theory.expressivity.layerwise": "theory.expressivity.neurons",
    "train.events": "train.records.events",
    "train.work": "train.fitting.result",
}
_RENAMED = {"Frame": "OrthogonalFrame", "Neurons": "PermutedNeurons"}


def _look_up(home: str, name: str) -> object:
    """Tools ask every module for `__file__` and its like, which must load nothing."""
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module(f"gequiv.{home}"), _RENAMED.get(name, name))


def keep_released_paths() -> None:
    for old, home in _MOVED.items():
        sys.modules[f"gequiv.{old}"] = stand_in = ModuleType(f"gequiv.{old}")
        vars(stand_in)["__getattr__"] = partial(_look_up, home)
