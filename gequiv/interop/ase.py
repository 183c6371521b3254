"""A trained surface as a calculator for ASE's optimisers, vibrations and dynamics.

This module needs the extra `ase`, which `pip install "gequiv[ase]"` installs.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gequiv.datasets.molecules.geometries import require_same_atoms
from gequiv.datasets.molecules.units import ENERGIES, LENGTHS, unit_size
from gequiv.errors import InputError, import_extra
from gequiv.models.finished.loading import read_run
from gequiv.models.finished.predictor import Predictor
from gequiv.models.finished.surface import Surface, predictor_of
from gequiv.models.kinds import KindTable
from gequiv.store.files import PathLike, location

if TYPE_CHECKING:
    from ase import Atoms
    from ase.calculators import calculator
else:
    calculator = import_extra("ase.calculators.calculator", "ase", "The ASE calculator")

__all__ = ["Calculator"]


class Calculator(calculator.Calculator):
    """An ASE calculator that takes its energies and forces from a trained `gequiv.Surface`.

    Set it as the `calc` of an `Atoms` object, and every tool of ASE can use the surface. It
    computes in float64, and answers in ASE's units, eV and angstrom. A run directory does not know
    its file's units, so both must be given. The calculator keeps the loaded surface as `surface`.

    Args:
        surface: A run directory, whose best run is taken, or what `gequiv.load` made of one.
        energy_unit: The unit of the training file's energies. Give "eV", "hartree", "kcal/mol",
            "kJ/mol", "cm^-1", or its size in eV, such as `ase.units.Rydberg`.
        length_unit: The unit of its positions. Give "angstrom", "bohr", "nm", or its size in
            angstrom.

    Raises:
        InputError: If the run is not of a molecule, or has several targets.

    Example:
        This fits a spring of length 0.8 between two atoms, and lets ASE relax it.

        >>> import numpy as np
        >>> from ase import Atoms
        >>> from ase.optimize import BFGS
        >>> import gequiv as gq
        >>> from gequiv.interop.ase import Calculator
        >>> bonds = np.linspace(0.6, 1.0, 40)
        >>> positions = np.zeros((40, 2, 3))
        >>> positions[:, 1, 0] = bonds
        >>> data = {"positions": positions, "energy": (bonds - 0.8) ** 2}
        >>> config = {"molecule": {"elements": ["H", "H"]}, "model": {"width": 4}}
        >>> results = gq.run_sweep(config, "runs", data, report=False)
        >>> atoms = Atoms("H2", positions=[[0, 0, 0], [0, 0, 0.9]])
        >>> atoms.calc = Calculator("runs", energy_unit="eV", length_unit="angstrom")
        >>> converged = BFGS(atoms, logfile=None).run(fmax=1e-4)
        >>> round(float(atoms.get_distance(0, 1)), 2)
        0.8
    """

    implemented_properties: ClassVar[list[str]] = ["energy", "free_energy", "forces"]  # type: ignore[misc]

    def __init__(
        self, surface: Predictor | PathLike, *, energy_unit: str | float, length_unit: str | float
    ) -> None:
        super().__init__()
        self._energy = unit_size("energy_unit", energy_unit, ENERGIES)
        self._length = unit_size("length_unit", length_unit, LENGTHS)
        if not isinstance(surface, Predictor):
            surface = predictor_of(read_run(location(surface), None, KindTable()))
        if not isinstance(surface, Surface) or surface.rep_out.dim > 1:
            raise InputError(
                "A calculator needs a run whose config has a [molecule] table, and one target."
            )
        self.surface = surface

    def calculate(
        self,
        atoms: "Atoms | None" = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = tuple(calculator.all_changes),
    ) -> None:
        """Compute the energy and the forces, and store them in `results`. ASE calls this.

        `results` then has "energy" and the equal "free_energy" in eV, and "forces" of shape
        (atoms, 3) in eV per angstrom.

        Args:
            atoms: The system, with the surface's elements in their order. By default it is the
                one of the last call.
            properties: What ASE asks for. All three are computed, whatever it names.
            system_changes: What has changed since the last call. It makes no difference here.

        Raises:
            InputError: If the atoms are not the surface's, or the system is periodic.
        """
        super().calculate(atoms, properties, system_changes)
        system: Any = self.atoms
        known = self.surface.elements
        require_same_atoms(known, system.get_chemical_symbols(), "This system", "the surface")
        if system.pbc.any():
            raise InputError("A surface knows no periodic images. Set atoms.pbc = False.")
        energies, forces = self.surface.energies_and_forces(system.positions / self._length)
        energy = float(np.squeeze(energies)) * self._energy
        forces *= self._energy / self._length
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
