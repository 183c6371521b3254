import tomllib

import numpy as np
import pytest

from gequiv.errors import InputError
from gequiv.starter.config import starter_config
from tests import molecules
from tests.datasets.helpers import planned
from tests.molecules import AMMONIA, BOHR, ETHANOL, WATER, sample

ARRAYS = sample()


def started(path):
    text = starter_config(path)
    return text, tomllib.loads(text), planned(tomllib.loads(text))


@pytest.mark.parametrize(
    ("names", "sign", "key"),
    [("R E F z", 1, "forces"), ("c b a d", -1, "gradients"), ("geom E F_xyz z", 1, "forces")],
)
def test_init_recognises_arrays_by_their_names_or_their_numbers(names, sign, key, tmp_path):
    arrays = sample(AMMONIA)
    positions, energy, vectors, elements = names.split()
    named = {vectors: sign * arrays["F"], "charge": np.zeros(80), energy: arrays["E"][:, None]}
    np.savez(tmp_path / "m.npz", **named, **{positions: arrays["R"], elements: AMMONIA[0]})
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
    with pytest.raises(InputError, match="no energies"):
        starter_config(tmp_path / "m.xyz")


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
        {"foot_pos": ARRAYS["R"], "energy": ARRAYS["E"]},
    ],
)
def test_init_takes_no_cloud_of_points_for_a_molecule(arrays, tmp_path):
    np.savez(tmp_path / "m.npz", **arrays)
    assert "molecule" not in started(tmp_path / "m.npz")[1]


def test_a_plain_table_may_still_end_in_xyz(tmp_path):
    np.savetxt(tmp_path / "land.xyz", ARRAYS["R"][:, 0], header="x y z")
    assert started(tmp_path / "land.xyz")[2].dataset.schema.inputs == ["x", "y"]


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [
        (2000, {"test": 0.1, "validation": 0.1}),
        (2001, {"test": 0.1, "validation": 0.1, "samples": 1000}),
        (10_001, {"test": 1000, "validation": 1000, "samples": 1000}),
    ],
)
def test_init_takes_only_some_of_many_geometries(rows, sizes, tmp_path):
    arrays = sample(rows=rows)
    np.savez(tmp_path / "m.npz", R=arrays["R"], E=arrays["E"], z=WATER[0])
    data = tomllib.loads(starter_config(tmp_path / "m.npz"))["data"]
    assert data == {"path": (tmp_path / "m.npz").as_posix(), "targets": ["E"], **sizes}
