"""The usual units of energy and length. They name a mistake, and never convert a file."""

import itertools
import math
from collections.abc import Mapping

from scipy import constants

from gequiv.errors import InputError

_MOLAR = 1000 / (constants.Avogadro * constants.eV)

ENERGIES = {
    "eV": 1.0,
    "hartree": constants.value("Hartree energy in eV"),
    "kcal/mol": constants.calorie * _MOLAR,
    "kJ/mol": _MOLAR,
    "cm^-1": 100 * constants.value("inverse meter-electron volt relationship"),
}
LENGTHS = {"angstrom": 1.0, "bohr": constants.value("Bohr radius") / constants.angstrom, "nm": 10.0}

_SPELLINGS = {
    **dict.fromkeys(["ha", "eh"], "hartree"),
    **dict.fromkeys(["cm-1", "1/cm", "invcm"], "cm^-1"),
    **dict.fromkeys(["a", "ang", "\u00e5", "\u00e5ngstr\u00f6m"], "angstrom"),
}


def unit_size(name: str, unit: str | float, table: Mapping[str, float]) -> float:
    """In eV or in angstrom, from a name of the table or from that size itself."""
    sizes = {known.lower(): size for known, size in table.items()}
    if isinstance(unit, str) and (size := sizes.get(_SPELLINGS.get(unit.lower(), unit.lower()))):
        return size
    if isinstance(unit, bool) or not isinstance(unit, int | float) or not 0 < unit < math.inf:
        raise InputError(f"Unknown {name} {unit!r}. Give {', '.join(table)} or a positive size.")
    return float(unit)


def likely_mistake(low: float, high: float) -> tuple[float, str] | None:
    """The factor that forces need, and its cause, if just one usual mistake lies in this range.

    >>> factor, cause = likely_mistake(1.8, 2.0)
    >>> round(factor, 4), cause
    (1.8897, 'forces per bohr, with positions in angstrom')
    """
    lengths = [
        (LENGTHS[ours] / LENGTHS[theirs], f"forces per {theirs}, with positions in {ours}")
        for theirs, ours in itertools.permutations(LENGTHS, 2)
    ]
    energies = [
        (ENERGIES[theirs] / ENERGIES[ours], f"forces in {theirs}, with energies in {ours}")
        for theirs, ours in itertools.permutations(ENERGIES, 2)
    ]
    atomic = [
        (
            ENERGIES["hartree"] / LENGTHS["bohr"] / size,
            f"forces in hartree/bohr, with energies in {name} and positions in angstrom",
        )
        for name, size in ENERGIES.items()
        if name != "hartree"
    ]
    mistakes = lengths + energies + atomic
    fitting = [(factor, cause) for factor, cause in mistakes if low <= factor <= high]
    return fitting[0] if len(fitting) == 1 else None
