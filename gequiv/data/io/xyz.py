"""XYZ files. The plain kind is read here, and the extended kind, which names its parts, by ASE."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gequiv.data.io.arrays import from_arrays
from gequiv.data.io.cells import to_number
from gequiv.data.io.frames import Frames, split_frames
from gequiv.data.io.table import Request, Table, XyzNames
from gequiv.errors import InputError, import_extra
from gequiv.store.text import check_bytes, read_text

SUFFIXES = (".xyz", ".extxyz")
ELEMENTS = "elements"
TEXT_COPIES = 6

_EXTENDED = re.compile(r"\b(properties|lattice)\s*=", re.IGNORECASE)
_NUMBER = r"[-+\u2212]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan"
_LONE_ENERGY = re.compile(rf"[\s#]*({_NUMBER})(?:\s+[a-z(\[][^\s\d]*)?\s*", re.IGNORECASE)
_NAMED_ENERGY = re.compile(
    rf"\b(?:e|energy)(?:\s*[=:]\s*|\s+)({_NUMBER})(?![.,]?\w)", re.IGNORECASE
)

Arrays = dict[str, np.ndarray]


def read_xyz(path: Path, request: Request) -> Table:
    """Its arrays are the positions, the `ELEMENTS`, and whatever else the frames hold."""
    check_bytes(len(text := read_text(path)), path.name, copies=TEXT_COPIES)
    frames, names = split_frames(text, path.name), request.xyz
    read = _extended if _EXTENDED.search(frames.comment(0)) else _plain
    arrays, unusable, remarks = read(frames, names)
    return replace(from_arrays(arrays, path.name, [names.positions], unusable), remarks=remarks)


def _plain(frames: Frames, names: XyzNames) -> tuple[Arrays, dict[str, str], list[str]]:
    """Nothing in it has a name, so its parts take those that the config gives."""
    first = [line.split() for line in frames.atom_lines(0)]
    if (width := len(first[0])) < 4:
        raise InputError(f"{frames.place(0, 2)}: give an element and its three coordinates.")
    columns = [1, 2, 3, *range(width - 3, width)][: 6 if width >= 7 else 3]
    numbers = np.empty((len(frames.starts), frames.atoms, len(columns)))
    for frame in range(len(numbers)):
        cells = [line.split() for line in frames.atom_lines(frame)]
        numbers[frame] = [
            _numbers(own, width, columns, frames, frame, atom) for atom, own in enumerate(cells)
        ]
        frames.require_same_atoms(frame, [own[0] for own in first], [own[0] for own in cells])
    arrays = {names.positions: numbers[..., :3], ELEMENTS: np.array([own[0] for own in first])}
    unusable, remarks = {}, []
    energies = [_energy(frames.comment(frame)) for frame in range(len(numbers))]
    if None in energies:
        frame = energies.index(None)
        unusable[names.energy] = (
            f"{frames.place(frame, 1)}: {frames.comment(frame).strip()[:60]!r} gives no one "
            "energy. Write the number alone on the comment line, or as energy=-1.5."
        )
    else:
        arrays[names.energy] = np.array(energies)
    if width >= 7:
        arrays[names.vectors] = numbers[..., 3:]
        remarks += [f"skipped {width - 7} column(s) between the positions and the last three."] * (
            width > 7
        )
    else:
        unusable[names.vectors] = (
            f"The atom lines of {frames.source} do not end in three columns of forces or "
            "gradients. Add them, or remove that key from [molecule]."
        )
    return arrays, unusable, remarks


def _numbers(
    cells: list[str], width: int, columns: list[int], frames: Frames, frame: int, atom: int
) -> list[float]:
    if len(cells) != width:
        raise InputError(
            f"{frames.place(frame, 2 + atom)} has {len(cells)} column(s), and the first atom has "
            f"{width}. Give each of the frame's {frames.atoms} atoms a whole line."
        )
    try:
        return [float(cells[column]) for column in columns]
    except ValueError:  # Fortran's 1.0D-03, perhaps
        numbers = [to_number(cells[column]) for column in columns]
    if np.isnan(numbers).any():
        cell = cells[columns[np.isnan(numbers).argmax()]]
        raise InputError(
            f"{frames.place(frame, 2 + atom)}: {cell[:60]!r} is not a number. Correct it, with a "
            "point as the decimal mark."
        )
    return numbers


def _energy(comment: str) -> float | None:
    """A number alone, perhaps with its unit, or the one number that is called E or energy.

    >>> [_energy(line) for line in ("-76.4 Hartree", "i = 3, E = -1.7D1", "-76.4 0.1", "frame 3")]
    [-76.4, -17.0, None, None]
    """
    lone = _LONE_ENERGY.fullmatch(comment)
    found = [lone[1]] if lone else _NAMED_ENERGY.findall(comment)
    return to_number(found[0]) if len(found) == 1 else None


def _extended(frames: Frames, names: XyzNames) -> tuple[Arrays, dict[str, str], list[str]]:
    """What the first frame names and another lacks is NaN there."""
    reader = import_extra("ase.io", "ase", f"{frames.source} is extended XYZ, which")
    arrays: Arrays = {}
    first, remarks = list[str](), []
    for frame in range(count := len(frames.starts)):
        try:
            atoms = reader.read(io.StringIO(frames.text(frame)), format="extxyz", parallel=False)
        except Exception as error:  # ASE's parser raises whatever it meets
            raise InputError(
                f"{frames.place(frame)}: ASE cannot read this frame ({error!r:.200}). Correct it."
            ) from None
        first = first or atoms.get_chemical_symbols()
        frames.require_same_atoms(frame, first, atoms.get_chemical_symbols())
        if atoms.pbc.any():
            _require_isolated(atoms, frames.place(frame))
            remarks = ["the periodic box is ignored, and the molecule is taken to be alone."]
        found = atoms.info | atoms.arrays | (atoms.calc.results if atoms.calc else {})
        found = {name: own for name, own in found.items() if np.asarray(own).dtype.kind in "iuf"}
        found[names.positions] = found.pop("positions")
        del found["numbers"]
        arrays = arrays or {n: np.full((count, *np.shape(v)), np.nan) for n, v in found.items()}
        for name, array in arrays.items():
            if name in found and np.shape(found[name]) == array.shape[1:]:
                array[frame] = found[name]
    return arrays | {ELEMENTS: np.array(first)}, {}, remarks


def _require_isolated(atoms: Any, place: str) -> None:
    """A box may be there only because the program that wrote the file needs one."""
    with np.errstate(divide="ignore"):
        heights = 1 / np.linalg.norm(atoms.cell.reciprocal()[:], axis=1)
    size = np.linalg.norm(atoms.positions - atoms.positions[:, None], axis=2).max()
    if 2 * size > heights[atoms.pbc].min():
        raise InputError(
            f"{place}: the atoms span more than half of a periodic box, and a surface knows no "
            'periodic images. For a lone molecule, unwrap it and write pbc="F F F".'
        )
