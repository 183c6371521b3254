"""Which arrays of a file are a molecule's positions, energies, forces and elements, if any are."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gequiv.datasets.io.elements import SYMBOLS, symbol
from gequiv.datasets.io.table import name_key
from gequiv.datasets.io.xyz_frames import counts_frames
from gequiv.datasets.molecules.geometries import MAX_ATOMS, elements_array
from gequiv.datasets.molecules.pairs import sampled_distances

_POSITIONS = ("positions", "r", "coords", "coordinates", "pos", "xyz", "geometries", "coord")
_ENERGIES = ("energy", "e", "energies", "epot", "potential", "etot")
_FORCES = ("forces", "f", "force")
_GRADIENTS = ("gradients", "g", "gradient", "grad", "grads")


class MoleculeArrays(NamedTuple):
    """The names of arrays."""

    positions: str
    energy: str | None
    vectors: str | None
    elements: str | None
    guessed: set[str | None]
    """Those that have the right shape, but no usual name."""
    alternatives: list[str]
    """The other energies and forces, as of a second method."""

    @property
    def are_gradients(self) -> bool:
        """As far as the name of the `vectors` tells."""
        return bool(_methods([self.vectors or ""], _GRADIENTS))


def recognise(arrays: Mapping[str, np.ndarray]) -> MoleculeArrays | None:
    """Points in space alone make no molecule: that takes elements, or the usual names."""
    shapes = {name: array.shape for name, array in arrays.items() if array.dtype.kind == "f"}
    triples = [
        name
        for name, shape in shapes.items()
        if len(shape) == 3 and shape[0] and 1 < shape[1] <= MAX_ATOMS and shape[2] == 3
    ]
    if not triples:
        return None
    named = _named(triples, _POSITIONS)
    positions = named or max(triples, key=lambda name: _spacing(arrays[name]))
    rows, atoms, _ = shapes[positions]
    scalars = [name for name, shape in shapes.items() if shape in ((rows,), (rows, 1))]
    others = [name for name in triples if name != positions and shapes[name] == shapes[positions]]
    elements = elements_array(arrays, atoms) or next(
        (name for name, array in arrays.items() if _are_symbols(array, atoms)), None
    )
    energies = _methods([name for name in scalars if "kin" not in name.lower()], _ENERGIES)
    vectors = _methods(others, _FORCES + _GRADIENTS)
    usual_energy = _named(energies, _ENERGIES)
    usual_vector = _named(vectors, _FORCES + _GRADIENTS)
    if not (elements or (usual_energy and (named or usual_vector))):
        return None
    varying = (n for n in scalars if np.ptp(arrays[n]) and not counts_frames(arrays[n].ravel()))
    unmatched = (
        next(iter(energies), None) or next(varying, None),
        next(iter(vectors or others), None),
    )
    matched = ((e, v) for e in energies for v in vectors if energies[e] == vectors[v])
    pair = next(matched, None)
    energy, vector = pair or unmatched
    alternatives = [name for name in (*energies, *vectors) if name not in (energy, vector)]
    guessed = set() if pair else {energy, vector} - {usual_energy, usual_vector}
    return MoleculeArrays(positions, energy, vector, elements, guessed, alternatives)


def _methods(names: Iterable[str], usual: tuple[str, ...]) -> dict[str, str]:
    """What else each name says, if it holds a usual one. The plainest names come first.

    >>> _methods(["E_cc", "step", "DFT_energy", "E"], _ENERGIES)
    {'E': '', 'DFT_energy': 'dft', 'E_cc': 'cc'}
    """
    words = {name: re.split(r"[\W_]+", name.casefold()) for name in names}
    keys = {name: "".join(words[name]) for name in words}
    methods = {name: "" for term in usual for name in keys if keys[name] == term}
    for term in sorted(usual, key=lambda term: len(term) <= 4):
        for name in keys:
            if len(term) > 4 and term in keys[name]:
                methods.setdefault(name, keys[name].replace(term, "", 1))
            elif term in words[name]:
                methods.setdefault(name, "".join(word for word in words[name] if word != term))
    return methods


def _named(names: Iterable[str], usual: tuple[str, ...]) -> str | None:
    """One that is a usual name, or else holds a long one, as "REF_energy" does."""
    keys = {name_key(name): name for name in names}
    exact = (keys[key] for key in usual if key in keys)
    within = (keys[key] for term in usual if len(term) > 4 for key in keys if term in key)
    return next(exact, None) or next(within, None)


def _spacing(array: np.ndarray) -> float:
    """Atoms keep their distance from each other, and the tips of their forces do not."""
    nearest = sampled_distances(np.nan_to_num(array)).min(axis=(1, 2))
    return float(nearest.min() / (nearest.mean() or 1))


def _are_symbols(array: np.ndarray, atoms: int) -> bool:
    """Numbers under an unusual name could as well be masses or labels, so only text counts."""
    is_text = array.dtype.kind in "US" and array.ndim <= 2 and array.shape[-1:] == (atoms,)
    return is_text and {*map(symbol, array.ravel()[:atoms])} <= {*SYMBOLS}
