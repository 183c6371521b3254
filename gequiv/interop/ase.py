"""A trained surface as a calculator for ASE's optimisers, vibrations and dynamics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gequiv.data.molecules.geometries import require_same_atoms
from gequiv.data.molecules.units import ENERGIES, LENGTHS, unit_size
from gequiv.errors import InputError, import_extra
from gequiv.models.kinds import Kinds
from gequiv.models.loading import read_run
from gequiv.models.predictor import Predictor
from gequiv.models.surface import Surface, predictor_of
from gequiv.store.files import PathLike, local_path

if TYPE_CHECKING:
    from ase import Atoms
    from ase.calculators import calculator
else:
    calculator = import_extra("ase.calculators.calculator", "ase", "The ASE calculator")

__all__ = ["Calculator"]


class Calculator(calculator.Calculator):
    """Energies and forces in ASE's units, eV and angstrom, computed in float64.

    A run directory does not know its file's units, so both must be given.

    Args:
        surface: A run directory, or what `gequiv.load` made of one.
        energy_unit: That of the training file's energies: "eV", "hartree", "kcal/mol", "kJ/mol",
            "cm^-1", or its size in eV, such as `ase.units.Rydberg`.
        length_unit: That of its positions: "angstrom", "bohr", "nm", or its size in angstrom.
    """

    implemented_properties: ClassVar[list[str]] = ["energy", "free_energy", "forces"]  # type: ignore[misc]

    def __init__(
        self, surface: Predictor | PathLike, *, energy_unit: str | float, length_unit: str | float
    ) -> None:
        super().__init__()
        self._energy = unit_size("energy_unit", energy_unit, ENERGIES)
        self._length = unit_size("length_unit", length_unit, LENGTHS)
        if not isinstance(surface, Predictor):
            surface = predictor_of(read_run(local_path(surface), None, Kinds()))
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
        super().calculate(atoms, properties, system_changes)
        own: Any = self.atoms
        known = self.surface.elements
        require_same_atoms(known, own.get_chemical_symbols(), "This system", "the surface")
        if own.pbc.any():
            raise InputError("A surface knows no periodic images. Set atoms.pbc = False.")
        energies, forces = self.surface.energies_and_forces(own.positions / self._length)
        energy = float(np.squeeze(energies)) * self._energy
        forces *= self._energy / self._length
        self.results = {"energy": energy, "free_energy": energy, "forces": forces}
