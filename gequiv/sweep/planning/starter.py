"""The config that `gequiv init` prints for a molecule. The energies settle the forces' sign."""

import textwrap
from pathlib import Path

from gequiv.config.data import DataConfig
from gequiv.config.molecule import DEFAULT_STEPS, DEFAULT_WIDTH, MODEL_DEFAULTS, MoleculeConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.data.dataset import Dataset, load_dataset
from gequiv.data.io.reading import is_xyz, read_table
from gequiv.data.io.table import Request, Table, XyzNames
from gequiv.data.io.xyz import ELEMENTS
from gequiv.data.molecules.exchanges import (
    MAX_DEFAULT_ORDER,
    exchange_count,
    exchanges,
    local_exchanges,
)
from gequiv.data.molecules.pairs import as_positions
from gequiv.data.molecules.recognition import Recognised
from gequiv.data.starter import commented, toml_value
from gequiv.errors import InputError
from gequiv.store.files import Json
from gequiv.sweep.planning.checks import gradient_verdict

FIRST_SAMPLES = 1000
MOST_HELD_OUT = 1000

_REST = """
[model]
kind = "averaged"
width = {width}
activation = "{activation}"  # smooth, as forces and frequencies need

[train]
optimizer = "lm"       # Levenberg-Marquardt
steps = {steps}            # more steps, rows and width all give a closer fit

# `gequiv sweep` trains every combination of these lists.
# [sweep]
# range = {ranges}
# seed = [0, 1]
"""


def molecule_starter(path: Path, table: Table, found: Recognised) -> str:
    """A config that runs as it stands."""
    if (energy := found.energy) is None:
        missing = f"{table.source} holds geometries, but no energies. Add one for each."
        raise InputError(table.unusable.get(XyzNames().energy, missing))
    atoms, sign = (
        table.shape_of(found.positions)[0],
        "gradients" if found.are_gradients else "forces",
    )
    own: Json = {"positions": found.positions, sign: found.vectors}
    own |= {"elements": found.elements or [f"X{atom}" for atom in range(atoms)]}
    data = _read(table, energy, own)
    verdict, notes = gradient_verdict(data), list(data.notes)
    if verdict and verdict.factor < 0:
        sign = {"forces": "gradients", "gradients": "forces"}[sign]
        if is_xyz(
            path
        ):  # a plain file's columns have no name, and take the one that they are given
            table = read_table(path, Request(xyz=XyzNames(vectors=sign)))
            found = found._replace(vectors=sign) if sign in table.arrays else found
        own = {key: own[key] for key in ("positions", "elements")} | {sign: found.vectors}
        verdict = gradient_verdict(data := _read(table, energy, own))
    if verdict and verdict.outcome != "agrees":
        notes.append(f"Check the {sign}. {verdict.text}")
    assert data.molecule is not None
    assert data.pool is not None
    rows, elements, size = len(table.frame), data.schema.elements, data.molecule.range or 0
    summary = (
        f"{toml_value(table.source)} has {rows:,} geometries of {toml_value(' '.join(elements))}."
    )
    lines = [
        *(f"# {line}" for note in [summary, *notes] for line in textwrap.wrap(note, 96)),
        "[data]",
        f"path = {toml_value(path.absolute().as_posix())}",
        commented(f"targets = {toml_value([energy])}", "the energies; no unit is converted"),
        *_sizes(rows, len(data.pool.x) == rows),
        "\n[molecule]",
        f"positions = {toml_value(found.positions)}",
    ]
    if found.vectors:
        other = "gradients have" if sign == "forces" else "forces have"
        lines.append(commented(f"{sign} = {toml_value(found.vectors)}", f"{other} the other sign"))
    if found.elements != ELEMENTS:
        remark = "the array" if found.elements else 'replace these, as in ["O", "H", "H"]'
        lines.append(commented(f"elements = {toml_value(own['elements'])}", remark))
    lines += _permutations(data)
    lines.append(commented(f"range = {size}", "the inputs are exp(-distance / range)"))
    ranges = [float(f"{factor * size:.2g}") for factor in (0.7, 1, 1.4)]
    settings = {"width": DEFAULT_WIDTH, "steps": DEFAULT_STEPS, "ranges": ranges} | MODEL_DEFAULTS
    return "\n".join([*lines, _REST.format(**settings)])


def _read(table: Table, energy: str, molecule: Json) -> Dataset:
    """Every row that is whole."""
    data = DataConfig(targets=[energy], test=0, validation=0, drop_bad_rows=True)
    return load_dataset(data, SymmetryConfig(), table, molecule=MoleculeConfig(**molecule))


def _sizes(rows: int, are_whole: bool) -> list[str]:
    share = 0.1 if rows <= 10 * MOST_HELD_OUT else MOST_HELD_OUT
    lines = [
        commented(f"test = {share}", "a fraction or a number of rows"),
        f"validation = {share}",
    ]
    if rows > 2 * FIRST_SAMPLES:
        lines.append(commented(f"samples = {FIRST_SAMPLES}", "to train on; left out, all the rest"))
    return lines + ["drop_bad_rows = true"] * (not are_whole)


def _permutations(data: Dataset) -> list[str]:
    elements = data.schema.elements
    assert data.pool is not None
    if (count := exchange_count(elements)) <= MAX_DEFAULT_ORDER:
        return [
            "# All like atoms are exchanged. If only some can be, list generators of those:",
            f"# permutations = {exchanges(elements)}",
        ] * (count > 1)
    return [
        "# All exchanges of like atoms are too many to average over. These are generators of those",
        "# among atoms that share a nearest neighbour. Add any others that the molecule makes.",
        f"permutations = {local_exchanges(elements, as_positions(data.pool.x))}",
    ]
