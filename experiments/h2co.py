"""Formaldehyde: each surface's errors, its harmonic frequencies, and the drift of its dynamics.

It takes run directories of the configs h2co_*.toml, whose data are in GEQUIV_DATA, and needs ASE.
"""

import argparse
import tempfile

import numpy as np
from ase import Atoms, units
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS
from ase.vibrations import Vibrations

import gequiv as gq
from gequiv.interop.ase import Calculator

GUESS = [[0, 0, 0], [0, 0, 1.2], [0.02, 0.9, -0.6], [0, -0.95, -0.6]]
STEP_FS, KINETIC_EV = 0.1, 0.5


def relaxed(surface: gq.Surface) -> Atoms:
    atoms = Atoms(surface.elements, GUESS)
    atoms.calc = Calculator(surface, energy_unit="eV", length_unit="angstrom")
    BFGS(atoms, logfile=None).run(fmax=1e-6, steps=100)
    return atoms


def frequencies(atoms: Atoms) -> np.ndarray:
    """In cm^-1, without those of translation and rotation."""
    with tempfile.TemporaryDirectory() as folder:
        vibrations = Vibrations(atoms, name=folder, delta=1e-3)
        vibrations.run()
        return vibrations.get_frequencies()[6:].real


def total_energies(atoms: Atoms, steps: int) -> np.ndarray:
    """In cm^-1, at each step of constant-energy dynamics from a random kick."""
    kick = np.random.default_rng(0).normal(size=(4, 3))
    atoms.set_momenta(kick * atoms.get_masses()[:, None] ** 0.5)
    atoms.set_momenta(atoms.get_momenta() * (KINETIC_EV / atoms.get_kinetic_energy()) ** 0.5)
    dynamics = VelocityVerlet(atoms, STEP_FS * units.fs)
    return np.array([atoms.get_total_energy() for _ in dynamics.irun(steps)]) / units.invcm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--quick", action="store_true", help="take only a few steps of dynamics")
    arguments = parser.parse_args()
    steps = 20 if arguments.quick else 100_000
    for directory in arguments.directories:
        surface = gq.load(directory)
        run = gq.report.read_results(directory).set_index("run").loc[surface.run]
        energy, force = run["test_mse"] ** 0.5, run["test_gradient_rmse"]
        print(f"{directory}: {run['samples']} rows, width {run['width']}")
        print(f"  test RMSE: {energy / units.invcm:.4f} cm^-1, {force / units.invcm:.3f} cm^-1/A")
        atoms = relaxed(surface)
        print("  frequencies, cm^-1:", *frequencies(atoms).round(2))
        totals = total_energies(atoms, steps)
        first, *_, last = np.array_split(totals, 10)
        print(
            f"total energy over {steps * STEP_FS / 1000:g} ps: deviation {totals.std():.3f} cm^-1, "
            f"last tenth less first tenth {last.mean() - first.mean():.4f} cm^-1"
        )


if __name__ == "__main__":
    main()
