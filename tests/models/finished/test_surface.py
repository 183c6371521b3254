"""A trained molecule, as users meet it, against the made-up energy that it was fitted to."""

import importlib
import shutil
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import tomli_w

import gequiv as gq
from gequiv.cli import main
from gequiv.config.reading import read_config
from gequiv.datasets.io.writing import write_xyz
from gequiv.models.finished.surface import xyz_names
from gequiv.sweep.planning.plan import plan
from tests import molecules
from tests.molecules import BOHR, WATER, config, sample

HARTREE, OFFSET = 27.211386, -1e5
ELEMENTS = WATER[0]


def in_atomic_units(arrays):
    """The made-up energy counts as eV, and its positions as angstrom."""
    energies, forces = arrays["E"] / HARTREE + OFFSET, arrays["F"] * BOHR / HARTREE
    return {"R": arrays["R"] / BOHR, "E": energies, "F": forces}


TRAINING, NEW = (
    in_atomic_units(sample(rows=100, spread=0.06)),
    in_atomic_units(sample(rows=6, seed=1)),
)


def command(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    folder = tmp_path_factory.mktemp("water")
    (folder / "water.xyz").write_text(molecules.xyz(ELEMENTS, TRAINING))
    tables = config(None, {"path": folder / "water.xyz", "split": "tail"}, model={"width": 16})
    tables |= {"train": {"steps": 400}, "sweep": {"range": [0.3, 4.0]}}
    gq.run_sweep(tables, folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def surface(directory):
    return gq.load(directory)


def true_hessian(positions, step=1e-5):
    """In atomic units."""
    moves = step * np.eye(9).reshape(9, 3, 3)
    ahead, behind = (
        molecules.forces(ELEMENTS, positions * BOHR + move) for move in (moves, -moves)
    )
    return (behind - ahead).reshape(9, 9) / (2 * step) * BOHR**2 / HARTREE


@pytest.mark.costly
def test_it_predicts_energies_and_forces_in_the_files_units(surface):
    energies, forces = surface.energies_and_forces(NEW["R"].reshape(2, 3, 3, 3))
    assert (energies.shape, forces.shape) == ((2, 3, 1), (2, 3, 3, 3))
    np.testing.assert_allclose(energies.ravel(), NEW["E"], rtol=0, atol=1e-3 * NEW["E"].std())
    np.testing.assert_allclose(forces.reshape(6, 3, 3), NEW["F"], atol=2e-3 * NEW["F"].std())
    assert (surface.elements, surface.encoding.range) == (("O", "H", "H"), 4.0)
    assert surface(NEW["R"][0]).shape == (1,)
    assert surface(NEW["R"][:0]).shape == (0, 1)


def test_turning_shifting_and_exchanging_change_nothing(surface):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    energies, forces = surface.energies_and_forces(NEW["R"])
    moved = surface.energies_and_forces(NEW["R"][:, [0, 2, 1]] @ turn + 3)
    np.testing.assert_allclose(moved[0], energies, rtol=1e-15)
    np.testing.assert_allclose(moved[1], forces[:, [0, 2, 1]] @ turn, atol=1e-12)


def test_jax_differentiates_it_twice_and_the_offset_costs_float32_no_force(surface):
    def energy(positions):
        return surface(positions)[0]

    slope = jax.jit(jax.grad(energy))(NEW["R"][0].astype(np.float32))
    np.testing.assert_allclose(slope, -NEW["F"][0], atol=3e-3 * NEW["F"].std())
    with jax.enable_x64():
        hessian, wanted = jax.jit(jax.hessian(energy))(NEW["R"][0]), true_hessian(NEW["R"][0])
    np.testing.assert_allclose(np.reshape(hessian, (9, 9)), wanted, atol=3e-3 * wanted.max())


def test_the_results_and_the_report_give_the_force_errors(directory, surface):
    row = gq.report.read_results(directory).set_index("run").loc[surface.run]
    test = {key: array[-20:].round(10) for key, array in TRAINING.items()}
    forces = surface.energies_and_forces(test["R"])[1]
    assert row["test_gradient_rmse"] == pytest.approx(
        np.square(forces - test["F"]).mean() ** 0.5, 1e-3
    )
    parity = pd.read_csv(directory / "parity.csv").query("quantity == 'gradient'")
    entries = np.arange(20), np.arange(20) % 9
    assert set(parity["run"]) == {surface.run}
    np.testing.assert_allclose(parity["predicted"], -forces.reshape(20, 9)[entries], atol=1e-9)
    page = (directory / "report.html").read_text()
    assert "test force RMSE" in page
    assert "predicted force against true force" in page
    assert (directory / "figures" / "parity.pdf").exists()


@pytest.mark.parametrize("suffix", ["npz", "csv", "xyz"])
def test_predict_writes_energies_and_forces(suffix, directory, surface, tmp_path):
    np.savez(tmp_path / "new.npz", R=NEW["R"])
    assert command(f"predict {directory} {tmp_path}/new.npz --out {tmp_path}/out.{suffix}") == 0
    if suffix == "npz":
        got = [np.load(tmp_path / "out.npz")[key] for key in "EF"]
    elif suffix == "csv":
        table = pd.read_csv(tmp_path / "out.csv", dtype=str).map(float)
        got = table["E"], table.filter(like="F[").to_numpy().reshape(6, 3, 3)
    else:
        frames = pytest.importorskip("ase.io").read(tmp_path / "out.xyz", ":")
        assert all(frame.calc is None for frame in frames)  # which would hold them as eV
        got = [frame.info["E"] for frame in frames], [frame.arrays["F"] for frame in frames]
    energies, forces = surface.energies_and_forces(NEW["R"])
    np.testing.assert_array_equal(got[0], energies[:, 0])
    np.testing.assert_array_equal(got[1], forces, strict=True)


@pytest.mark.parametrize(
    ("target", "names"),
    [("energy", "forces:R:3 energy="), ("E (Ha)", "E__Ha__forces:R:3 E__Ha_=")],
)
def test_forces_without_a_name_are_named_after_the_energy(target, names, tmp_path):
    surface = SimpleNamespace(schema=SimpleNamespace(targets=[target]), config={"molecule": {}})
    write_xyz(tmp_path / "p.xyz", ELEMENTS, NEW["R"], NEW["E"], NEW["F"], xyz_names(surface))
    assert f"pos:R:3:{names}" in (tmp_path / "p.xyz").read_text()


def test_other_geometries_are_refused(surface, tmp_path):
    (tmp_path / "other.xyz").write_text(molecules.xyz("HOH", NEW, "no energy", None))
    for given, message in [
        (tmp_path / "other.xyz", "has the atoms H O H, and the trained surface has O H H"),
        ({"R": NEW["R"], "z": [1, 8, 1]}, "has the atoms H O H"),
        ({"R": np.ones((2, 4, 3))}, "has 4 atoms"),
        ({"R": NEW["R"] * np.nan}, "missing"),
        (NEW["R"].reshape(6, 9), r"takes \(\.\.\., 3, 3\)"),
        (NEW["R"][:, [0, 1, 1]], "coincide"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            surface.predict(given)


@pytest.mark.usefixtures("x64")
def test_the_exports_take_positions(directory, surface, tmp_path):
    for name in ("s.npz", "s.jax"):
        gq.export(directory, tmp_path / name)
    saved, positions = np.load(tmp_path / "s.npz"), NEW["R"]
    first, second = saved["pairs"].T
    distances = np.linalg.norm(positions[:, first] - positions[:, second], axis=-1)
    x = np.exp(-distances / saved["range"])
    energies = np.logaddexp(0, x @ saved["W0"] + saved["b0"]) @ saved["W1"] + saved["b1"]
    np.testing.assert_allclose(energies, surface(positions), rtol=1e-14)
    assert [*saved["elements"], *saved["inputs"]] == [*ELEMENTS, "O0-H1", "O0-H2", "H1-H2"]
    exported = jax.export.deserialize(bytearray((tmp_path / "s.jax").read_bytes())).call
    np.testing.assert_allclose(exported(positions), energies, rtol=1e-14)
    slopes = jax.grad(lambda at: exported(at).sum())
    row = jax.jit(jax.grad(lambda at: slopes(at)[0, 1, 2]))(jnp.asarray(positions))[0]
    wanted = true_hessian(positions[0])
    np.testing.assert_allclose(row.ravel(), wanted[5], atol=3e-3 * wanted.max())


def test_ase_finds_the_true_frequencies_and_conserves_the_energy(directory, tmp_path):
    ase = pytest.importorskip("ase")
    from ase.md.verlet import VelocityVerlet
    from ase.optimize import BFGS
    from ase.vibrations import Vibrations, VibrationsData

    from gequiv.interop.ase import Calculator

    atoms = ase.Atoms(ELEMENTS, WATER[1])
    atoms.calc = Calculator(directory, energy_unit="Hartree", length_unit=ase.units.Bohr)
    assert BFGS(atoms, logfile=None).run(fmax=1e-5, steps=100)
    assert np.abs(molecules.forces(ELEMENTS, atoms.positions)).max() < 2e-3
    (vibrations := Vibrations(atoms, name=tmp_path / "vib", delta=1e-3)).run()
    wanted = VibrationsData.from_2d(atoms, true_hessian(atoms.positions / BOHR) * HARTREE / BOHR**2)
    got, wanted = (modes.get_frequencies()[-3:].real for modes in (vibrations, wanted))
    np.testing.assert_allclose(got, wanted, rtol=5e-3)
    lowest = atoms.get_potential_energy()
    atoms.rattle(0.03, seed=0)
    totals = [
        atoms.get_total_energy() - lowest
        for _ in VelocityVerlet(atoms, 0.1 * ase.units.fs).irun(500)
    ]
    assert np.ptp(totals) < 2e-3 * totals[0]
    atoms.symbols = "HOH"
    with pytest.raises(gq.InputError, match="has the atoms H O H"):
        atoms.get_forces()
    with pytest.raises(gq.InputError, match="Unknown energy_unit 'kcal'.* kcal/mol"):
        Calculator(directory, energy_unit="kcal", length_unit="bohr")


def test_the_calculator_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ase.calculators.calculator", None)
    monkeypatch.delitem(sys.modules, "gequiv.interop.ase", raising=False)
    with pytest.raises(gq.InputError, match=r"gequiv\[ase\]"):
        importlib.import_module("gequiv.interop.ase")


def test_weights_to_start_from_bring_their_range(directory):
    tables = config(model={"width": 16}, train={"init_from": directory})
    assert [run.range for run in plan(read_config(tables), NEW).runs] == [4.0]


def test_a_directory_refuses_other_forces(directory, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gequiv.api.sweeping.write_report", lambda directory: None)
    shutil.copytree(directory, tmp_path / "run")
    (tmp_path / "run" / "parity.csv").unlink()
    assert command(f"resume {tmp_path}/run --set molecule.force_factor=2") == 2
    assert "the data have changed" in capsys.readouterr().err
    assert command(f"resume {tmp_path}/run") == 0
    assert (tmp_path / "run/parity.csv").read_bytes() == (directory / "parity.csv").read_bytes()


@pytest.mark.slow
def test_a_stopped_sweep_resumes_to_the_same_results(tmp_path, sigterm_after):
    tables = config(train={"steps": 150, "checkpoint_every": 0, "check_symmetry": False})
    tables["sweep"] = {"gradient_weight": [0, 1], "samples": [20, 40]}
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        gq.run_sweep(tables, tmp_path / "a", TRAINING, report=False)
    resumed, whole = (gq.run_sweep(tables, tmp_path / n, TRAINING, report=False) for n in "ab")
    pd.testing.assert_frame_equal(resumed, whole, check_exact=True)
    errors = whole.query("samples == 20").set_index("gradient_weight")["test_gradient_rmse"]
    assert errors[1] < errors[0] / 2


@pytest.mark.slow
def test_check_fails_on_forces_that_are_gradients(tmp_path, capsys):
    np.savez(tmp_path / "w.npz", **TRAINING | {"F": -TRAINING["F"]})
    (tmp_path / "w.toml").write_text(tomli_w.dumps(config(data={"path": "w.npz"})))
    assert command(f"check {tmp_path}/w.toml") == 2
    out, err = capsys.readouterr()
    assert "Forces: disagrees. Their sign is wrong" in out
    assert "the data contradict the forces" in err
