"""Checks that a table holds geometries of one molecule."""

from collections.abc import Mapping, Sequence

import numpy as np

from gequiv.chunks import chunks
from gequiv.config.molecule import MoleculeConfig
from gequiv.datasets.io.elements import symbol
from gequiv.datasets.io.table import Table, name_key
from gequiv.datasets.molecules.pairs import distances
from gequiv.errors import InputError, LimitError
from gequiv.ops.distances import atom_pairs

MAX_ATOMS = 100
COINCIDENT = 1e-6
"""Atoms this close, relative to the size of the geometry, are at one place."""
CHUNK_ROWS = 1024
USUAL_NAMES = ("elements", "z", "nuclearcharges", "numbers", "atomicnumbers", "species", "symbols")


def atom_count(table: Table, name: str, key: str, copies: int = 1) -> int:
    """Of an array with three numbers for each atom, `copies` times over."""
    size = len(table.select([name], key))
    shape = table.shape_of(name)
    atoms, rest = divmod(size, 3 * copies)
    if rest or atoms < 2 or (len(shape) > 1 and shape[-1] != 3):
        wanted = "(rows, targets, atoms, 3)" if copies > 1 else "(rows, atoms, 3)"
        raise InputError(
            f"{key} names {name!r}, whose shape in {table.source} is {(len(table.frame), *shape)}. "
            f"It must be {wanted}, even for one geometry, with two or more atoms."
        )
    if atoms > MAX_ATOMS:
        raise LimitError(
            f"{table.source} has {atoms:,} atoms, and the limit is {MAX_ATOMS}, since every pair "
            "of them is an input. Fit a smaller molecule."
        )
    return atoms


def molecule_elements(table: Table, molecule: MoleculeConfig, atoms: int) -> tuple[str, ...]:
    """Those that the config lists, or else those of the file."""
    if isinstance(molecule.elements, list):
        if len(molecule.elements) != atoms:
            raise InputError(
                f"molecule.elements lists {len(molecule.elements)} atoms, and {table.source} has "
                f"{atoms}. Give one for each, in the file's order."
            )
        return tuple(map(symbol, molecule.elements))
    is_there = molecule.elements is None or table.array(molecule.elements) is not None
    if is_there and (elements := file_elements(table, molecule, atoms)):
        return elements
    problem = "is missing" if molecule.elements is None else f"names {molecule.elements!r}"
    raise InputError(
        f"molecule.elements {problem}, and {table.source} has no such array. List the elements, as "
        'in elements = ["O", "H", "H"], or name an array that does.'
    )


def elements_array(arrays: Mapping[str, np.ndarray], atoms: int) -> str | None:
    """The name of one that has a usual name for the elements, and an entry for each atom."""
    fitting = {
        name_key(name): name
        for name, array in arrays.items()
        if array.ndim <= 2 and array.shape[-1:] == (atoms,) and _are_labels(array)
    }
    return next((fitting[key] for key in USUAL_NAMES if key in fitting), None)


def _are_labels(array: np.ndarray) -> bool:
    return array.dtype.kind in "iuUSO" or (array.dtype.kind == "f" and not (array % 1).any())


def file_elements(table: Table, molecule: MoleculeConfig, atoms: int) -> tuple[str, ...] | None:
    """Those of the file's own array, if it has one. All geometries must agree."""
    array = table.array(molecule.elements) if isinstance(molecule.elements, str) else None
    if array is None:
        if (name := elements_array(table.arrays, atoms)) is None:
            return None
        array = table.arrays[name]
    if array.shape[-1:] != (atoms,) or array.ndim > 2:
        raise InputError(
            f"The elements in {table.source} have the shape {array.shape}, and there are {atoms} "
            "atoms. Name an array of shape (atoms,) or (rows, atoms), or list the elements."
        )
    rows = np.atleast_2d(array)
    first = tuple(map(symbol, rows[0]))
    for row in np.flatnonzero((rows != rows[:1]).any(axis=1)):
        require_same_atoms(first, rows[row], f"Geometry {row} of {table.source}", "geometry 0")
    if "0" in first:
        raise InputError(
            f"The elements in {table.source} hold zeros, which pad each geometry. Cut every array "
            "down to the real atoms."
        )
    return first


def require_same_atoms(known: Sequence[str], labels: Sequence, what: str, other: str) -> None:
    if (atoms := list(map(symbol, labels))) != list(known):
        raise InputError(
            f"{what} has the atoms {' '.join(atoms)}, and {other} has {' '.join(known)}. A surface "
            "is for one molecule: give the same atoms, in the same order."
        )


def require_apart(positions: np.ndarray, elements: Sequence[str], source: str) -> None:
    """Refuse (rows, atoms, 3) in which two atoms coincide. A distance has no derivative there."""
    for chunk in chunks(len(positions), CHUNK_ROWS):
        lengths = np.asarray(distances(positions[chunk]))
        coincide = lengths <= COINCIDENT * lengths.max(axis=1, keepdims=True)
        if coincide.any():
            row, pair = np.argwhere(coincide)[0]
            first, second = atom_pairs(len(elements))[:, pair]
            raise InputError(
                f"In geometry {chunk.start + row} of {source}, atoms {first} ({elements[first]}) "
                f"and {second} ({elements[second]}) coincide, all counted from 0. Correct or "
                "remove that geometry."
            )
