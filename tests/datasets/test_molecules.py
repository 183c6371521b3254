"""From a molecule's arrays to rows, a group and a starting config."""

import itertools
import tomllib

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import gequiv as gq
from gequiv import api
from gequiv.config.reading import read_config
from gequiv.datasets.molecules.pairs import PairEncoding
from tests import molecules
from tests.molecules import AMMONIA, BOHR, ETHANOL, WATER, config, sample

ARRAYS = sample()


def plan(tables, arrays=ARRAYS):
    return api.plan(read_config(tables), arrays)


@pytest.mark.parametrize(
    ("elements", "permutations", "order"),
    [("CHHFF", None, 4), ("HCHHH", None, 24), ("HCHHH", [[2, 1, 3, 0, 4]], 3), ("HCHHH", [], 1)],
)
def test_the_group_moves_the_inputs_as_exchanging_atoms_does(elements, permutations, order):
    arrays = sample((elements, ETHANOL[1][:5]), 10)
    data = plan(config([*elements], molecule={"permutations": permutations}), arrays).dataset
    positions = data.pool.x[0].reshape(5, 3)

    def inputs(order):
        pairs = itertools.combinations(positions[list(order)], 2)
        return [np.exp(-np.linalg.norm(a - b) / data.molecule.range) for a, b in pairs]

    images = data.rep_in.orbit(data.encoding().inputs(data.pool.x[:1])[0])
    found = [
        own
        for own in itertools.permutations(range(5))
        if np.isclose(images, inputs(own), rtol=1e-12).all(axis=1).any()
    ]
    assert len(found) == len(images) == order
    assert all("".join(elements[atom] for atom in own) == elements for own in found)
    assert all(tuple(own) in found for own in permutations or ())


def test_forces_gradients_and_a_factor_give_the_same_rows():
    arrays = ARRAYS | {"G": -ARRAYS["F"] * BOHR, "Z": np.tile([8, 1, 1], (80, 1))}
    other = {"forces": None, "gradients": "G", "force_factor": 1 / BOHR}
    first = plan(config(data={"split": "tail"}), arrays).dataset
    second = plan(config("Z", {"split": "tail"}, other), arrays).dataset
    assert first.schema.features == second.schema.features == ["O0-H1", "O0-H2", "H1-H2"]
    for data in (first, second):
        np.testing.assert_allclose(data.test.gradients, -ARRAYS["F"][-16:].reshape(16, 1, 9))


def test_turned_and_exchanged_copies_stay_on_one_side_of_the_split():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    copies = {"R": (ARRAYS["R"][:, [0, 2, 1]] @ turn + 5).round(5), "E": ARRAYS["E"]}
    arrays = {key: np.concatenate([ARRAYS[key], own]) for key, own in copies.items()}
    data = plan(config(molecule={"forces": None}), arrays).dataset
    assert not np.isin(data.test.y, data.pool.y).any()


def test_the_shuffled_split_is_numpys_permutation():
    split = {"split": "shuffle", "seed": 143, "test": 11, "validation": 9}
    data, order = plan(config(data=split)).dataset, np.random.RandomState(143).permutation(80)
    parts = data.training_rows(20, 5), data.pool, data.validation, data.test
    for rows, wanted in zip(parts, [order[:20], *np.split(order, [60, 69])], strict=True):
        np.testing.assert_array_equal(rows.y[:, 0], ARRAYS["E"][wanted])


def test_the_defaults_are_smooth_and_follow_the_unit_of_length():
    tables = {key: config()[key] for key in ("data", "molecule")}
    (run,), (in_bohr,) = plan(tables).runs, plan(tables, ARRAYS | {"R": ARRAYS["R"] / BOHR}).runs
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
    arrays = {name: own.copy() for name, own in ARRAYS.items()} | {"Z": np.tile([8, 1, 1], (80, 1))}
    arrays[key][where] = value
    return arrays


@pytest.mark.parametrize(
    ("tables", "arrays", "message"),
    [
        (
            config(molecule={"permutations": [[1, 0, 2]]}),
            ARRAYS,
            r"unlike atoms.* 1 \(H\).* 0 \(O\)",
        ),
        (config(molecule={"permutations": [[1, 3, 2]]}), ARRAYS, "each of the 3 atoms once"),
        (config(molecule={"permutations": [0, 2, 1]}), ARRAYS, "a list of permutations"),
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
        (config(ETHANOL[0]), sample(ETHANOL, 9), "1,440 ways.* give `permutations`"),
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
    data = plan(config(None, paths), None).dataset
    assert (data.test.gradients, data.validation.gradients.shape) == (None, (8, 1, 9))
    assert "b.xyz has no gradients" in data.notes[0]
    paths["test_path"].write_text(molecules.xyz("HOH", ARRAYS))
    with pytest.raises(gq.InputError, match="b.xyz has the atoms H O H, and a.xyz has O H H"):
        plan(config(None, paths), None)
    with pytest.raises(gq.InputError, match=r"need a \[molecule\] table"):
        plan({"data": paths}, None)


def test_strange_labels_unused_forces_and_coarse_energies_get_a_note():
    arrays = ARRAYS | {"E": (ARRAYS["E"] - 2000).astype(np.float32)}
    label, forces, energies = plan(
        config(["O", "H", "Hh"], (), {"forces": None}), arrays
    ).dataset.notes
    assert "No element is called 'Hh'" in label
    assert "also holds 'F'" in forces
    assert "float32" in energies


def started(path):
    text = api.starter(str(path))
    return text, tomllib.loads(text), plan(tomllib.loads(text), None)


@pytest.mark.parametrize(
    ("names", "sign", "key"), [("R E F z", 1, "forces"), ("c b a d", -1, "gradients")]
)
def test_init_recognises_arrays_by_their_names_or_their_numbers(names, sign, key, tmp_path):
    arrays, (positions, energy, vectors, elements) = sample(AMMONIA), names.split()
    own = {vectors: sign * arrays["F"], "charge": np.zeros(80), energy: arrays["E"][:, None]}
    np.savez(tmp_path / "m.npz", **own, **{positions: arrays["R"], elements: AMMONIA[0]})
    _, tables, sweep = started(tmp_path / "m.npz")
    assert tables["data"]["targets"] == [energy]
    assert tables["molecule"].items() >= {"positions": positions, key: vectors}.items()
    assert sweep.dataset.rep_in.group.order == 6


def test_init_reads_the_sign_of_a_plain_file_and_converts_nothing(tmp_path):
    path = tmp_path / "m.xyz"
    path.write_text(molecules.xyz(WATER[0], ARRAYS | {"F": -BOHR * ARRAYS["F"]}))
    text, tables, _ = started(path)
    assert tables["molecule"] == {"positions": "positions", "gradients": "gradients", "range": 1.7}
    assert "force_factor = 1.88972" in text


@pytest.mark.parametrize("head", ["Properties=species:S:1:pos:R:3 energy={}", "energy={}"])
def test_init_keeps_the_forces_that_only_the_first_frame_lacks(head, tmp_path):
    pytest.importorskip("ase")
    bare = molecules.xyz(WATER[0], sample(rows=1, seed=1), head, None)
    (tmp_path / "m.xyz").write_text(bare + molecules.xyz(WATER[0], ARRAYS, molecules.EXTENDED))
    _, tables, sweep = started(tmp_path / "m.xyz")
    assert (tables["molecule"]["forces"], sweep.dataset.files[0].used) == ("forces", 80)


@pytest.mark.parametrize(
    "names",
    [
        ("xtb_energy", "xtb_forces", "cc_energy", "cc_forces"),
        ("E_xtb", "F_xtb", "E_cc", "F_cc"),
        ("REF_energy", "REF_forces", "energy", "MACE_forces"),
    ],
)
def test_init_pairs_the_energies_and_the_forces_of_one_method(names, tmp_path):
    energy, forces, *others = names
    arrays = {others[1]: ARRAYS["F"], energy: ARRAYS["E"] / 3, others[0]: ARRAYS["E"]}
    np.savez(tmp_path / "m.npz", **arrays, **{forces: ARRAYS["F"] / 3}, R=ARRAYS["R"], z=[8, 1, 1])
    text, tables, _ = started(tmp_path / "m.npz")
    assert (tables["data"]["targets"], tables["molecule"]["forces"]) == ([energy], forces)
    assert all(repr(name) in text for name in others)


def test_init_takes_no_counter_for_the_energy(tmp_path):
    pytest.importorskip("ase")
    head = molecules.EXTENDED.replace("energy", "step")
    (tmp_path / "m.xyz").write_text(molecules.xyz(WATER[0], ARRAYS | {"E": np.arange(80)}, head))
    with pytest.raises(gq.InputError, match="no energies"):
        api.starter(str(tmp_path / "m.xyz"))


@pytest.mark.parametrize(("atoms", "solver"), [(22, "lm"), (23, "lbfgs")])
def test_init_chooses_a_solver_that_takes_the_molecule(atoms, solver, tmp_path):
    arrays = molecules.cluster(atoms, rows=160)
    np.savez(tmp_path / "m.npz", **arrays, z=np.arange(1, atoms + 1))
    assert started(tmp_path / "m.npz")[2].runs[0].optimizer == solver


def test_init_narrows_a_large_group_to_the_atoms_that_share_a_neighbour(tmp_path):
    (tmp_path / "m.xyz").write_text(molecules.xyz(ETHANOL[0], sample(ETHANOL, 20)))
    assert started(tmp_path / "m.xyz")[2].dataset.rep_in.group.order == 3 * 2 * 2


def test_init_takes_neither_velocities_for_forces_nor_a_kinetic_energy(tmp_path):
    others = {"v": sample(seed=1)["F"], "kinetic_energy": ARRAYS["E"][::-1], "z": [8, 1, 1]}
    np.savez(tmp_path / "m.npz", **others, R=ARRAYS["R"], potential_energy=ARRAYS["E"])
    text, tables, sweep = started(tmp_path / "m.npz")
    assert tables["data"]["targets"] == ["potential_energy"]
    assert not sweep.dataset.has_gradients
    assert "also holds 'v'" in text


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": ARRAYS["R"], "y": ARRAYS["E"], "mass": np.ones((80, 3), int)},
        {"pos": ARRAYS["R"], "force": ARRAYS["F"]},
    ],
)
def test_init_takes_no_cloud_of_points_for_a_molecule(arrays, tmp_path):
    np.savez(tmp_path / "m.npz", **arrays)
    assert "molecule" not in started(tmp_path / "m.npz")[1]


def test_a_plain_table_may_still_end_in_xyz(tmp_path):
    np.savetxt(tmp_path / "land.xyz", ARRAYS["R"][:, 0], header="x y z")
    assert started(tmp_path / "land.xyz")[2].dataset.schema.inputs == ["x", "y"]
