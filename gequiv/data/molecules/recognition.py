"""Which arrays of a file are a molecule's positions, energies, forces and elements, if any are."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gequiv.data.elements import SYMBOLS, symbol
from gequiv.data.io.table import name_key
from gequiv.data.molecules.exchanges import sampled_distances
from gequiv.data.molecules.geometries import MAX_ATOMS

_POSITIONS = ("positions", "r", "coords", "coordinates", "pos", "xyz", "geometries", "coord")
_ENERGIES = ("energy", "e", "energies")
_FORCES = ("forces", "f", "force")
_GRADIENTS = ("gradients", "g", "gradient", "grad", "grads")
_ELEMENTS = ("elements", "z", "nuclearcharges", "numbers", "atomicnumbers", "species", "symbols")


class Recognised(NamedTuple):
    """The names of arrays."""

    positions: str
    energy: str | None
    vectors: str | None
    elements: str | None

    @property
    def are_gradients(self) -> bool:
        """As far as the name of the `vectors` tells."""
        return _named([self.vectors or ""], _GRADIENTS) is not None


def recognise(arrays: Mapping[str, np.ndarray]) -> Recognised | None:
    """Points in space alone make no molecule: that takes elements, forces or the usual names."""
    floats = {name: own for name, own in arrays.items() if own.dtype.kind == "f"}
    triples = [
        name
        for name, own in floats.items()
        if own.ndim == 3 and own.shape[2] == 3 and 1 < own.shape[1] <= MAX_ATOMS and len(own)
    ]
    if not triples:
        return None
    named = _named(triples, _POSITIONS)
    positions = named or max(triples, key=lambda name: _spacing(arrays[name]))
    rows, atoms, _ = shape = arrays[positions].shape
    scalars = [name for name, own in floats.items() if own.shape in ((rows,), (rows, 1))]
    others = [name for name in triples if name != positions and arrays[name].shape == shape]
    kinds = [name for name, own in arrays.items() if _are_elements(name, own, rows, atoms)]
    energy, vectors = _named(scalars, _ENERGIES), _named(others, _FORCES + _GRADIENTS)
    if not (kinds or (energy and (named or vectors)) or (named and vectors)):
        return None
    return Recognised(
        positions,
        energy or next((name for name in scalars if np.ptp(arrays[name])), None),
        vectors or next(iter(others), None),
        _named(kinds, _ELEMENTS) or next(iter(kinds), None),
    )


def _named(names: Iterable[str], usual: tuple[str, ...]) -> str | None:
    """One that is a usual name, or else holds a long one, as "REF_energy" does."""
    keys = {name_key(name): name for name in names}
    exact = (keys[key] for key in usual if key in keys)
    within = (keys[key] for own in usual if len(own) > 4 for key in keys if own in key)
    return next(exact, None) or next(within, None)


def _spacing(array: np.ndarray) -> float:
    """Atoms keep their distance from each other, and the tips of their forces do not."""
    nearest = sampled_distances(np.nan_to_num(array)).min(axis=(1, 2))
    return float(nearest.min() / (nearest.mean() or 1))


def _are_elements(name: str, array: np.ndarray, rows: int, atoms: int) -> bool:
    if array.shape not in ((atoms,), (rows, atoms)) or array.dtype.kind not in "iufUS":
        return False
    table = np.atleast_2d(array)
    is_plausible = (table == table[0]).all() and {*map(symbol, table[0])} <= {*SYMBOLS}
    return bool(is_plausible) or name_key(name) in _ELEMENTS
