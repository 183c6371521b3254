"""The rows of a molecule's files: positions, energies and the energies' gradients."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gequiv.config.data import DataConfig
from gequiv.config.molecule import MoleculeConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.columns.coding import bad_cell, code, matched
from gequiv.datasets.columns.schema import Schema
from gequiv.datasets.io.arrays import as_table
from gequiv.datasets.io.elements import SYMBOLS
from gequiv.datasets.io.reading import read_table
from gequiv.datasets.io.table import Request, Table, XyzNames, listed
from gequiv.datasets.limits import check_shape
from gequiv.datasets.molecules.exchanges import (
    MAX_DEFAULT_ORDER,
    bond_exchanges,
    exchange_count,
    pair_representation,
)
from gequiv.datasets.molecules.geometries import (
    atom_count,
    file_elements,
    molecule_elements,
    require_apart,
    require_same_atoms,
)
from gequiv.datasets.molecules.pairs import as_positions, distances, sampled_distances
from gequiv.datasets.rows import CodedTables, code_tables, main_table, request_for
from gequiv.datasets.splitting.orbits import near_rows
from gequiv.errors import InputError
from gequiv.groups import Rep

BONDS_IN_RANGE = 2.0


def read_molecule(
    data: DataConfig,
    symmetry: SymmetryConfig,
    molecule: MoleculeConfig,
    source: object,
    averages: bool,
) -> tuple[CodedTables, MoleculeConfig]:
    """Rows whose x are the positions, with the group's action on the distances.

    If a net `averages` over a default group that is too large, the result names a smaller one.
    """
    _require_plain(data, symmetry)
    targets = data.targets or [XyzNames().energy]
    vectors = [molecule.vectors] if molecule.vectors else None
    columns = {"inputs": [molecule.positions], "targets": targets, "gradients": vectors}
    data = data.model_copy(update=columns)
    names = XyzNames(molecule.positions, targets[0], molecule.vectors or XyzNames().vectors)
    request = replace(request_for(data, symmetry, None), xyz=names, complete=False)
    main = main_table(data, source, request)
    atoms = atom_count(main, molecule.positions, "molecule.positions")
    if molecule.vectors:
        key = "molecule.forces" if molecule.forces else "molecule.gradients"
        if atom_count(main, molecule.vectors, key, len(main.select(targets, "targets"))) != atoms:
            raise InputError(f"{key} must have the shape of the positions: (rows, {atoms}, 3).")
    elements = molecule_elements(main, molecule, atoms)
    check_shape(len(main.frame), math.comb(atoms, 2), f"The distances of {main.source}", copies=3)
    coded = code_tables(data, symmetry, main, request)
    schema = replace(coded.schema, elements=elements)
    for role, table in coded.tables.items():
        other = "molecule.elements" if role == "training" else main.source
        _checked_positions(table, molecule, schema, other)
    factor = (molecule.force_factor or 1) * (-1 if molecule.forces else 1)
    parts = {
        role: rows if rows.gradients is None else rows._replace(gradients=factor * rows.gradients)
        for role, rows in coded.parts.items()
    }
    notes = [*coded.notes, *_doubts(main, molecule, schema.targets[0], elements)]
    if averages and molecule.permutations is None and exchange_count(elements) > MAX_DEFAULT_ORDER:
        permutations, note = bond_exchanges(elements, as_positions(parts["training"].x))
        molecule = molecule.model_copy(update={"permutations": permutations})
        notes.append(note)
    rep = pair_representation(elements, molecule.permutations)
    tables = coded._replace(
        schema=schema,
        rep_in=rep,
        rep_out=rep.group.trivial(coded.rep_out.dim),
        parts=parts,
        notes=notes,
    )
    return tables, molecule


def read_positions(source: object, molecule: MoleculeConfig, schema: Schema) -> np.ndarray:
    """(rows, atoms, 3) for a trained surface, from a path or from named arrays."""
    if isinstance(source, Path):
        names = XyzNames(positions=molecule.positions)
        table = read_table(source, Request(schema.dialect, [molecule.positions], xyz=names))
    else:
        table = as_table(source, [molecule.positions])
    positions = _checked_positions(table, molecule, schema, "the trained surface")
    if not np.isfinite(positions).all():
        flat = positions.reshape(len(positions), -1)
        raise InputError(bad_cell(matched(table, schema.inputs), schema.input_columns, flat))
    for note in table.notes:
        warnings.warn(note, stacklevel=3)
    return positions


def default_range(x: np.ndarray) -> float:
    """Twice the usual distance from an atom to its nearest neighbour, to two digits."""
    bond = sampled_distances(as_positions(x)).min(axis=2).mean()
    return float(f"{BONDS_IN_RANGE * bond:.2g}")


def geometry_orbits(x: np.ndarray, rep: Rep) -> np.ndarray:
    """(rows,): equal for copies of a geometry, however they are moved, turned or exchanged.

    A file holds a turned copy only to rounding. Sorting the distances spares listing the group.
    """
    lengths = np.asarray(distances(as_positions(x)))
    lengths = np.hstack([np.sort(lengths[:, orbit]) for orbit in rep.orbits()])
    probes = np.random.RandomState(0).normal(size=(rep.dim, 4))
    spread = np.linalg.norm(lengths.std(axis=0)) or 1
    return near_rows(x, (lengths - lengths[0]) @ probes / spread, min(rep.group.order, len(x)))


def _checked_positions(
    table: Table, molecule: MoleculeConfig, schema: Schema, other: str
) -> np.ndarray:
    """`other` is what has the elements of the schema, for a message."""
    atoms = atom_count(table, molecule.positions, "molecule.positions")
    if elements := file_elements(table, molecule, atoms):
        require_same_atoms(schema.elements, elements, table.source, other)
    if atoms != len(schema.elements):
        raise InputError(
            f"{table.source} has {atoms} atoms, and {other} has {len(schema.elements)}. Give "
            "geometries of the same molecule."
        )
    positions = as_positions(code(matched(table, schema.inputs), schema.input_columns))
    require_apart(
        np.where(np.isfinite(positions), positions, np.nan), schema.elements, table.source
    )
    return positions


def _require_plain(data: DataConfig, symmetry: SymmetryConfig) -> None:
    if symmetry.is_declared:
        raise InputError(
            "A molecule's group comes from its elements, or from molecule.permutations. Remove "
            "[symmetry]."
        )
    if data.task != "regression":
        raise InputError("[molecule] fits energies, which is a regression. Remove data.task.")
    for key in data.given("inputs", "gradients", "categorical"):
        if getattr(data, key):
            raise InputError(
                f"data.{key} does not apply to a molecule. Remove it, and name the arrays in "
                "molecule.positions and molecule.forces."
            )


def _doubts(
    table: Table, molecule: MoleculeConfig, energy: str, elements: Sequence[str]
) -> list[str]:
    notes = []
    if strange := sorted({*elements} - {*SYMBOLS}):
        notes.append(
            f"No element is called {listed(strange)}. Such an atom is exchanged only with those "
            "that have the very same label."
        )
    shapes = {name: array.shape for name, array in table.arrays.items()}
    shape = shapes.pop(molecule.positions, None)
    if not molecule.vectors and (spare := [name for name in shapes if shapes[name] == shape]):
        notes.append(
            f"{table.source} also holds {spare[0]!r}, which is not used. If those are forces or "
            "gradients, name them in [molecule]: they make a surface far more accurate."
        )
    energies = table.frame[energy].to_numpy()
    if energies.dtype == np.float32:
        step = np.spacing(np.nanmax(np.abs(energies)))
        if step > 1e-4 * np.nanstd(energies, dtype=float):
            notes.append(
                f"{table.source} holds the energies in float32, which at their size rounds them to "
                f"steps of {step:.1g}. Save them in float64, or without their offset."
            )
    return notes
