"""From a molecule's arrays to rows and a group."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import gequiv as gq
from gequiv.datasets.molecules.pairs import PairEncoding
from tests import molecules
from tests.datasets.helpers import configured, planned
from tests.molecules import BOHR, ETHANOL, WATER, config, sample

ARRAYS = sample()


def plan(tables, arrays=ARRAYS):
    return planned(tables, arrays)


def load(tables, arrays=ARRAYS):
    return configured(tables, arrays)


@pytest.mark.parametrize(
    ("elements", "permutations", "order"),
    [("CHHFF", None, 4), ("HCHHH", None, 24), ("HCHHH", [[2, 1, 3, 0, 4]], 3), ("HCHHH", [], 1)],
)
def test_the_group_moves_the_inputs_as_exchanging_atoms_does(elements, permutations, order):
    arrays = sample((elements, ETHANOL[1][:5]), 10)
    data = load(config([*elements], molecule={"permutations": permutations}), arrays)
    positions = data.pool.x[0].reshape(5, 3)

    def inputs(order):
        pairs = itertools.combinations(positions[list(order)], 2)
        return [np.exp(-np.linalg.norm(a - b) / data.molecule.range) for a, b in pairs]

    images = data.rep_in.orbit(data.encoding().inputs(data.pool.x[:1])[0])
    exchanges = [
        perm
        for perm in itertools.permutations(range(5))
        if np.isclose(images, inputs(perm), rtol=1e-12).all(axis=1).any()
    ]
    assert len(exchanges) == len(images) == order
    assert all("".join(elements[atom] for atom in perm) == elements for perm in exchanges)
    assert all(tuple(perm) in exchanges for perm in permutations or ())


def test_forces_gradients_and_a_factor_give_the_same_rows():
    arrays = ARRAYS | {"G": -ARRAYS["F"] * BOHR, "Z": np.tile([8, 1, 1], (80, 1))}
    other = {"forces": None, "gradients": "G", "force_factor": 1 / BOHR}
    first = load(config(data={"split": "tail"}), arrays)
    second = load(config("Z", {"split": "tail"}, other), arrays)
    assert first.schema.features == second.schema.features == ["O0-H1", "O0-H2", "H1-H2"]
    for data in (first, second):
        np.testing.assert_allclose(data.test.gradients, -ARRAYS["F"][-16:].reshape(16, 1, 9))


def test_turned_and_exchanged_copies_stay_on_one_side_of_the_split():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    copies = {"R": (ARRAYS["R"][:, [0, 2, 1]] @ turn + 5).round(5), "E": ARRAYS["E"]}
    arrays = {key: np.concatenate([ARRAYS[key], copy]) for key, copy in copies.items()}
    data = load(config(molecule={"forces": None}), arrays)
    assert not np.isin(data.test.y, data.pool.y).any()


def test_the_shuffled_split_is_numpys_permutation():
    split = {"split": "shuffle", "seed": 143, "test": 11, "validation": 9}
    data = load(config(data=split))
    order = np.random.RandomState(143).permutation(80)
    parts = data.training_rows(20, 5), data.pool, data.validation, data.test
    for rows, wanted in zip(parts, [order[:20], *np.split(order, [60, 69])], strict=True):
        np.testing.assert_array_equal(rows.y[:, 0], ARRAYS["E"][wanted])


def test_the_defaults_are_smooth_and_follow_the_unit_of_length():
    tables = {key: config()[key] for key in ("data", "molecule")}
    (run,) = plan(tables).runs
    (in_bohr,) = plan(tables, ARRAYS | {"R": ARRAYS["R"] / BOHR}).runs
    assert (run.activation, run.optimizer, run.dtype) == ("softplus", "lm", "float64")
    assert run.range == pytest.approx(2 * (1.07 + 2 * 0.74) / 3, 0.05)
    assert in_bohr.range == pytest.approx(run.range / BOHR, 0.05)
    assert plan(tables | {"train": {"batch_size": 8}}).runs[0].optimizer == "adam"


def test_the_default_range_never_sees_the_held_out_rows():
    tables = config(data={"split": "tail", "test": 20, "validation": 20})
    stretched = ARRAYS | {"R": np.concatenate([ARRAYS["R"][:40], 3 * ARRAYS["R"][40:]])}
    assert plan(tables, stretched).runs[0].range == plan(tables).runs[0].range


@pytest.mark.parametrize("atoms", [2, 3, 5])
def test_training_keeps_every_direction_that_changes_a_distance(atoms):
    positions = np.random.default_rng(0).normal(size=(atoms, 3))
    moves = 1e-6 * np.eye(3 * atoms).reshape(-1, atoms, 3)
    slopes = [(pdist(positions + move) - pdist(positions - move)) / 2e-6 for move in moves]
    assert PairEncoding(1.0).freedom(3 * atoms) == np.linalg.matrix_rank(slopes, 1e-6)


def changed(key, where, value):
    arrays = {name: array.copy() for name, array in ARRAYS.items()}
    arrays["Z"] = np.tile([8, 1, 1], (80, 1))
    arrays[key][where] = value
    return arrays


@pytest.mark.parametrize(
    ("tables", "arrays", "message"),
    [
        (config(molecule={"permutations": [[1, 0, 2]]}), ARRAYS, "only like ones.* O H H"),
        (config(molecule={"permutations": [[1, 3, 2]]}), ARRAYS, "each atom once"),
        (
            config(molecule={"permutations": [0, 2, 1]}),
            ARRAYS,
            r"permutations\[0\] = 0: give a valid list",
        ),
        (config(molecule={"gradients": "F"}), ARRAYS, "forces or gradients, not both"),
        (config(molecule={"forces": "f0"}), ARRAYS, "molecule.forces names 'f0'"),
        (config(["O", "H"]), ARRAYS, "lists 2 atoms, and the data has 3"),
        (config(None), ARRAYS, "molecule.elements is missing"),
        (config(), changed("Z", 9, [1, 8, 1]), "Geometry 9 .* H O H"),
        (config(), ARRAYS | {"z": [1, 8, 1]}, "H O H, and molecule.elements has O H H"),
        (config("z"), ARRAYS | {"z": [8, 1, 0]}, "zeros, which pad"),
        (config("Y"), ARRAYS, "molecule.elements names 'Y'"),
        (config("Z"), changed("Z", 9, [1, 8, 1]), "Geometry 9 .* H O H.* same order"),
        (
            config(),
            changed("R", (5, 2), ARRAYS["R"][5, 0]),
            r"geometry 5 .* 0 \(O\) and 2 \(H\) coin",
        ),
        (config(), changed("F", (5, 1, 1), np.nan), r"row 5 .*'F\[4\]'.* missing"),
        (config(), ARRAYS | {"F": ARRAYS["F"][:, :2]}, "shape of the positions"),
        (config(), ARRAYS | {"R": np.ones((80, 3, 4))}, r"must be \(rows, atoms, 3\)"),
        (config(), ARRAYS | {"R": np.ones((80, 101, 3))}, "101 atoms, and the limit is 100"),
        (config(symmetry={"group": "C2"}), ARRAYS, r"Remove \[symmetry\]"),
        (config(data={"inputs": ["R"]}), ARRAYS, "data.inputs does not apply"),
        ({"data": {"targets": ["E"]}, "sweep": {"range": [1.0]}}, ARRAYS, r"Add \[molecule\]"),
    ],
)
def test_bad_input_is_refused(tables, arrays, message):
    with pytest.raises(gq.InputError, match=message):
        plan(tables, arrays)


def test_a_held_out_file_must_have_the_same_atoms_but_needs_no_forces(tmp_path):
    paths = {"path": tmp_path / "a.xyz", "test_path": tmp_path / "b.xyz"}
    paths["path"].write_text(molecules.xyz(WATER[0], ARRAYS))
    paths["test_path"].write_text(molecules.xyz(WATER[0], sample(seed=1), vectors=None))
    data = load(config(None, paths), None)
    assert (data.test.gradients, data.validation.gradients.shape) == (None, (8, 1, 9))
    assert "b.xyz has no gradients" in data.notes[0]
    paths["test_path"].write_text(molecules.xyz("HOH", ARRAYS))
    with pytest.raises(gq.InputError, match="b.xyz has the atoms H O H, and a.xyz has O H H"):
        plan(config(None, paths), None)
    with pytest.raises(gq.InputError, match=r"need a \[molecule\] table"):
        plan({"data": paths}, None)


def test_strange_labels_unused_forces_and_coarse_energies_get_a_note():
    arrays = ARRAYS | {"E": (ARRAYS["E"] - 2000).astype(np.float32)}
    label, forces, energies = load(config(["O", "H", "Hh"], (), {"forces": None}), arrays).notes
    assert "No element is called 'Hh'" in label
    assert "also holds 'F'" in forces
    assert "float32" in energies
