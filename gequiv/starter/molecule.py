"""The config that `gequiv init` prints for a molecule. The energies settle the forces' sign."""

import textwrap
from pathlib import Path

from gequiv.config.data import DataConfig
from gequiv.config.molecule import DEFAULT_STEPS, DEFAULT_WIDTH, MODEL_DEFAULTS, MoleculeConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.dataset import Dataset, load_dataset
from gequiv.datasets.io.reading import is_xyz, read_table
from gequiv.datasets.io.table import Request, Table, XyzNames, listed
from gequiv.datasets.io.xyz import ELEMENTS
from gequiv.datasets.molecules.exchanges import (
    MAX_DEFAULT_ORDER,
    exchange_count,
    exchanges,
    local_exchanges,
)
from gequiv.datasets.molecules.pairs import as_positions
from gequiv.datasets.molecules.recognition import MoleculeArrays
from gequiv.errors import InputError
from gequiv.starter.table import commented, toml_value
from gequiv.store.files import Json
from gequiv.sweep.planning.checks import gradient_verdict
from gequiv.symmetry.gradients import GradientVerdict
from gequiv.train.solvers.levenberg import MAX_UNKNOWNS

FIRST_SAMPLES = 1000
MOST_HELD_OUT = 1000
LBFGS_STEPS = 3000

_REST = """
[model]
kind = "averaged"
width = {width}
activation = "{activation}"  # smooth, as forces and frequencies need

[train]
# A surface is fitted in float64. On a TPU, run with JAX_PLATFORMS=cpu.
{optimizer}
{steps}

# `gequiv sweep` trains every combination of these lists.
# [sweep]
# range = {ranges}
# seed = [0, 1]
"""


def molecule_starter(path: Path, table: Table, found: MoleculeArrays) -> str:
    """A config that runs as it stands."""
    if (energy := found.energy) is None:
        missing = f"{table.source} holds geometries, but no energies. Add one for each."
        raise InputError(table.unusable.get(XyzNames().energy, missing))
    data, verdict = _settled(path, table, found)
    assert data.molecule is not None
    assert data.pool is not None
    rows, atoms = len(table.frame), toml_value(" ".join(data.schema.elements))
    notes = [f"{toml_value(table.source)} has {rows:,} geometries of {atoms}.", *data.notes]
    if found.alternatives:
        notes.append(
            f"It also holds {listed(found.alternatives)}. To fit another method, change both the "
            "energies and the forces below."
        )
    if verdict and verdict.outcome != "agrees":
        notes.append(f"Check the {verdict.subject}. {verdict.text}")
    remark = "a guess: check it" if energy in found.guessed else "the energies"
    lines = [
        *(f"# {line}" for note in notes for line in textwrap.wrap(note, 96)),
        "[data]",
        f"path = {toml_value(path.absolute().as_posix())}",
        commented(f"targets = {toml_value([energy])}", f"{remark}. No unit is converted"),
        *_sizes(rows, len(data.pool.x) == rows),
        "\n[molecule]",
        *_names(data.molecule),
        *_permutations(data),
        commented(f"range = {data.molecule.range}", "the inputs are exp(-distance / range)"),
    ]
    ranges = [float(f"{factor * (data.molecule.range or 0):.2g}") for factor in (0.7, 1, 1.4)]
    settings = {"width": DEFAULT_WIDTH, "ranges": ranges} | MODEL_DEFAULTS | _solver(data)
    return "\n".join([*lines, _REST.format(**settings)])


def _solver(data: Dataset) -> dict[str, str]:
    """A unit has a weight for each pair of atoms, a bias, and a weight for each output."""
    name, remark, steps = "lm", "Levenberg-Marquardt", DEFAULT_STEPS
    if DEFAULT_WIDTH * (data.rep_in.dim + 1 + data.rep_out.dim) > MAX_UNKNOWNS:
        name, remark, steps = "lbfgs", 'this net has too many weights for "lm"', LBFGS_STEPS
    return {
        "optimizer": commented(f'optimizer = "{name}"', remark),
        "steps": commented(f"steps = {steps}", "more steps, rows and width all give a closer fit"),
    }


def _settled(
    path: Path, table: Table, found: MoleculeArrays
) -> tuple[Dataset, GradientVerdict | None]:
    """The whole rows. The energies say if the vectors are forces, gradients or neither."""
    unknown: list[str | int] = [f"X{atom}" for atom in range(table.shape_of(found.positions)[0])]
    data = DataConfig(targets=[str(found.energy)], test=0, validation=0, drop_bad_rows=True)

    def read(table: Table, vectors: Json) -> tuple[Dataset, GradientVerdict | None]:
        own = MoleculeConfig(
            positions=found.positions, elements=found.elements or unknown, **vectors
        )
        rows = load_dataset(data, SymmetryConfig(), table, molecule=own)
        return rows, gradient_verdict(rows)

    key, other = ("gradients", "forces") if found.are_gradients else ("forces", "gradients")
    rows, verdict = read(table, {key: found.vectors})
    if verdict and verdict.outcome == "cannot tell" and found.vectors in found.guessed:
        return read(table, {})
    if verdict is None or verdict.factor > 0:
        return rows, verdict
    if is_xyz(path):  # a plain file's columns have no name, and take the one that is given
        table = read_table(path, Request(xyz=XyzNames(vectors=other)))
    return read(table, {other: other if other in table.arrays and is_xyz(path) else found.vectors})


def _names(molecule: MoleculeConfig) -> list[str]:
    remarks = {"forces": "gradients have the other sign", "gradients": "forces have the other sign"}
    if isinstance(molecule.elements, list):
        remarks["elements"] = 'replace these, as in ["O", "H", "H"]'
    elif molecule.elements != ELEMENTS:
        remarks["elements"] = "the array"
    given = [(key, toml_value(getattr(molecule, key))) for key in molecule.given(*remarks)]
    lines = (commented(f"{key} = {value}", remarks[key]) for key, value in given)
    return [f"positions = {toml_value(molecule.positions)}", *lines]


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
    if (count := exchange_count(elements)) == 1:
        return []
    if count <= MAX_DEFAULT_ORDER:
        return [
            "# All like atoms are exchanged. If only some can be, list generators of those:",
            f"# permutations = {exchanges(elements)}",
        ]
    return [
        "# All exchanges of like atoms are too many to average over. These are generators of those",
        "# among atoms that share a nearest neighbour. Add any others that the molecule makes.",
        f"permutations = {local_exchanges(elements, as_positions(data.pool.x))}",
    ]
