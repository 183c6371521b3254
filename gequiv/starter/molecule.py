"""What a first config holds, for a molecule. The energies settle the forces' sign."""

from collections.abc import Sequence
from pathlib import Path

from gequiv.config.data import DataConfig
from gequiv.config.molecule import DEFAULT_STEPS, DEFAULT_WIDTH, MODEL_DEFAULTS, MoleculeConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.dataset import Dataset, load_dataset
from gequiv.datasets.io.reading import is_xyz, read_table
from gequiv.datasets.io.table import Request, Table, XyzNames, listed
from gequiv.datasets.io.xyz import ELEMENTS
from gequiv.datasets.molecules.exchanges import exchanges
from gequiv.datasets.molecules.recognition import MoleculeArrays
from gequiv.errors import InputError
from gequiv.starter.layout import comments, example_sweep, setting, toml_value
from gequiv.store.files import Json
from gequiv.sweep.planning.checks import gradient_verdict
from gequiv.symmetry.gradients import GradientVerdict
from gequiv.train.solvers.levenberg import MAX_UNKNOWNS

FIRST_SAMPLES = 1000
MOST_HELD_OUT = 1000
LBFGS_STEPS = 3000

_TRAINING = """
[model]
kind = "averaged"
width = {width}
activation = "{activation}"  # smooth, as forces and frequencies need

[train]
# A surface is fitted in float64. On a TPU, run with JAX_PLATFORMS=cpu.
"""


def molecule_config(path: Path, table: Table, arrays: MoleculeArrays) -> str:
    """On the `arrays` of the `table` that was read from `path`."""
    if arrays.energy is None:
        missing = f"{table.source} holds geometries, but no energies. Add one for each."
        raise InputError(table.unusable.get(XyzNames().energy, missing))
    dataset, verdict = _settled(path, table, arrays)
    molecule = dataset.molecule
    assert molecule is not None
    assert molecule.range is not None

    rows = len(table.frame)
    atoms = toml_value(" ".join(dataset.schema.elements))
    notes = [f"{toml_value(table.source)} has {rows:,} geometries of {atoms}.", *dataset.notes]
    if arrays.alternatives:
        notes.append(
            f"It also holds {listed(arrays.alternatives)}. To fit another method, change both the "
            "energies and the forces below."
        )
    if verdict and verdict.outcome != "agrees":
        notes.append(f"Check the {verdict.subject}. {verdict.text}")

    remark = "a guess: check it" if arrays.energy in arrays.guessed else "the energies"
    share = 0.1 if rows <= 10 * MOST_HELD_OUT else MOST_HELD_OUT
    lines = [
        comments(*notes),
        "[data]\n",
        setting("path", path.absolute().as_posix()),
        setting("targets", [arrays.energy], f"{remark}. No unit is converted"),
        setting("test", share, "a fraction or a number of rows"),
        setting("validation", share),
    ]
    if rows > 2 * FIRST_SAMPLES:
        lines.append(setting("samples", FIRST_SAMPLES, "to train on; left out, all the rest"))
    if dataset.available != rows:
        lines.append(setting("drop_bad_rows", True))
    ranges = [float(f"{factor * molecule.range:.2g}") for factor in (0.7, 1, 1.4)]
    lines += [
        "\n[molecule]\n",
        *_names(molecule),
        _permutations(molecule, dataset.schema.elements),
        setting("range", molecule.range, "the inputs are exp(-distance / range)"),
        _TRAINING.format(width=DEFAULT_WIDTH, activation=MODEL_DEFAULTS["activation"]),
        _solver(dataset),
        "\n",
        example_sweep(range=ranges, seed=[0, 1]),
    ]
    return "".join(lines)


def _settled(
    path: Path, table: Table, arrays: MoleculeArrays
) -> tuple[Dataset, GradientVerdict | None]:
    """The whole rows. The energies say if the vectors are forces, gradients or neither."""
    unknown: list[str | int] = [f"X{atom}" for atom in range(table.shape_of(arrays.positions)[0])]
    data = DataConfig(targets=[str(arrays.energy)], test=0, validation=0, drop_bad_rows=True)

    def read(table: Table, vectors: Json) -> tuple[Dataset, GradientVerdict | None]:
        molecule = MoleculeConfig(
            positions=arrays.positions, elements=arrays.elements or unknown, **vectors
        )
        dataset = load_dataset(data, SymmetryConfig(), table, molecule=molecule)
        return dataset, gradient_verdict(dataset)

    key, other = ("gradients", "forces") if arrays.are_gradients else ("forces", "gradients")
    dataset, verdict = read(table, {key: arrays.vectors})
    if verdict and verdict.outcome == "cannot tell" and arrays.vectors in arrays.guessed:
        return read(table, {})
    if verdict is None or verdict.factor > 0:
        return dataset, verdict
    if is_xyz(path):  # a plain file's columns have no name, and take the one that is given
        table = read_table(path, Request(xyz=XyzNames(vectors=other)))
    return read(table, {other: other if other in table.arrays and is_xyz(path) else arrays.vectors})


def _names(molecule: MoleculeConfig) -> list[str]:
    remarks = {"forces": "gradients have the other sign", "gradients": "forces have the other sign"}
    if isinstance(molecule.elements, list):
        remarks["elements"] = 'replace these, as in ["O", "H", "H"]'
    elif molecule.elements != ELEMENTS:
        remarks["elements"] = "the array"
    keys = (setting(key, getattr(molecule, key), remarks[key]) for key in molecule.given(*remarks))
    return [setting("positions", molecule.positions), *keys]


def _permutations(molecule: MoleculeConfig, elements: Sequence[str]) -> str:
    if molecule.permutations is not None:
        note = "# The exchanges that keep the bonds. Add any others that the molecule makes.\n"
        return note + setting("permutations", molecule.permutations)
    note = "# All like atoms are exchanged. If only some can be, list generators of those:\n"
    return f"{note}# {setting('permutations', every)}" if (every := exchanges(elements)) else ""


def _solver(dataset: Dataset) -> str:
    """A unit has a weight for each pair of atoms, a bias, and a weight for each output."""
    if DEFAULT_WIDTH * (dataset.rep_in.dim + 1 + dataset.rep_out.dim) <= MAX_UNKNOWNS:
        optimizer = setting("optimizer", "lm", "Levenberg-Marquardt")
        steps = DEFAULT_STEPS
    else:
        optimizer = setting("optimizer", "lbfgs", 'this net has too many weights for "lm"')
        steps = LBFGS_STEPS
    return optimizer + setting("steps", steps, "more steps, rows and width all give a closer fit")
