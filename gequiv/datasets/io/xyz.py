"""XYZ files. The plain kind is read here, and the extended kind, which names its parts, by ASE."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gequiv.datasets.io.arrays import from_arrays
from gequiv.datasets.io.cells import to_number
from gequiv.datasets.io.delimited import read_delimited
from gequiv.datasets.io.table import Request, Table, XyzNames
from gequiv.datasets.io.xyz_frames import Frames, counts_frames, split_frames
from gequiv.errors import InputError, import_extra
from gequiv.store.text import check_bytes, read_text

SUFFIXES = (".xyz", ".extxyz")
ELEMENTS = "elements"
TEXT_COPIES = 6
_LABELS = "species_as_written"

_FIRST_FRAME = re.compile(r"\s*\d+[ \t]*\n.*\n[ \t]*([A-Za-z]\w*|\d{1,3})([ \t]+\S+){3}")
_PROPERTIES = re.compile(r"(?i)\bproperties\s*=")
_LATTICE = re.compile(r"(?i)\blattice\s*=")
_NUMBER = r"[-+\u2212]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan"
_LONE_ENERGY = re.compile(rf"(?i)[\s#]*({_NUMBER})(?:\s+[a-z(\[][^\s\d]*(?:1\W?)?)?\s*")
_ENERGY_UNIT = re.compile(r"(?i)\b(?:m?ev|hartrees?|ha|eh|kcal|kj|cm)\b")
# A word before the key may make it another energy, as "kinetic" does, so few are allowed.
_BEFORE_KEY = (
    r"""^[\s#]*|[,;|]\s*|[\d"']\s+|[\d)\]]\s*:\s*"""
    r"|\b(?:total|potential|final|scf|orca-job\s+\S+)\s+"
)
_NAMED_ENERGY = re.compile(
    rf"(?i)(?:{_BEFORE_KEY})(?:e|energy)(?:\s*[=:]\s*|\s+)(?=({_NUMBER})(?![.,]?\w))"
)

Arrays = dict[str, np.ndarray]


def read_xyz(path: Path, request: Request) -> Table:
    """Its arrays are the positions, the `ELEMENTS`, and whatever else the frames hold.

    Surveyors give the same suffix to a plain table, which it is unless a molecule is asked for.
    """
    text = read_text(path)
    check_bytes(len(text), path.name, copies=TEXT_COPIES)
    if request.xyz is None and not _FIRST_FRAME.match(text):
        return read_delimited(path, request)
    frames = split_frames(text, path.name)
    names = request.xyz or XyzNames()
    comments = "\n".join(map(frames.comment, range(len(frames.starts))))
    is_named, has_box = _PROPERTIES.search(comments), _LATTICE.search(frames.comment(0))
    if has_box and not is_named and len(frames.atom_lines(0)[0].split()) > 4:
        raise InputError(
            f"{frames.place(0, 1)} has a Lattice, but does not name the atoms' columns. Add to "
            "each comment line, for example, Properties=species:S:1:pos:R:3:forces:R:3."
        )
    read = _extended if is_named or has_box else _plain
    arrays, unusable, remarks = read(frames, names)
    table = from_arrays(arrays, path.name, [names.positions], unusable)
    if lone := frames.lone_atoms:
        line = lone[0] + 1
        remarks.insert(0, f"skipped {len(lone)} frame(s) of an isolated atom, from line {line}.")
    return replace(table, remarks=remarks)


def _plain(frames: Frames, names: XyzNames) -> tuple[Arrays, dict[str, str], list[str]]:
    """Nothing in it has a name, so its parts take those that the config gives."""
    if (width := len(frames.atom_lines(0)[0].split())) < 4:
        raise InputError(f"{frames.place(0, 2)}: give an element and its three coordinates.")
    columns = [1, 2, 3, *range(width - 3, width)][: 6 if width >= 7 else 3]
    numbers = np.empty((len(frames.starts), frames.atoms, len(columns)))
    labels: list[str] = []
    for frame in range(len(numbers)):
        lines = [line.split() for line in frames.atom_lines(frame)]
        numbers[frame] = [
            _numbers(cells, width, columns, frames, frame, atom) for atom, cells in enumerate(lines)
        ]
        labels = labels or [cells[0] for cells in lines]
        frames.require_same_atoms(frame, labels, [cells[0] for cells in lines])
    arrays = {names.positions: numbers[..., :3], ELEMENTS: np.array(labels)}
    unusable, remarks = {}, []
    comments = [frames.comment(frame) for frame in range(len(numbers))]
    energies = list(map(_energy, comments))
    if None in energies:
        frame = energies.index(None)
        unusable[names.energy] = (
            f"{frames.place(frame, 1)}: {frames.comment(frame).strip()[:60]!r} gives no one "
            "energy. Write the number alone on the comment line, or as energy=-1.5."
        )
    elif counts_frames(np.array(energies)) and any(map(_is_bare, comments)):
        unusable[names.energy] = (
            f"The comment lines of {frames.source} hold whole or evenly spaced numbers, which look "
            "like frame numbers or times. Give each frame its energy there, as energy=-1.5."
        )
    else:
        arrays[names.energy] = np.array(energies)
    if width >= 7:
        arrays[names.vectors] = numbers[..., 3:]
        if width > 7:
            remarks.append(f"skipped {width - 7} column(s) after the positions.")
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
    numbers = [lone[1]] if lone else _NAMED_ENERGY.findall(comment)
    if len(numbers) != 1:
        return None
    return float(numbers[0].lower().replace("d", "e").replace("\u2212", "-"))


def _is_bare(comment: str) -> bool:
    """Whether neither a name nor a unit says that its number is an energy."""
    return bool(_LONE_ENERGY.fullmatch(comment)) and not _ENERGY_UNIT.search(comment)


def _extended(frames: Frames, names: XyzNames) -> tuple[Arrays, dict[str, str], list[str]]:
    """What one frame names and another lacks is NaN there."""
    reader = import_extra("ase.io", "ase", f"{frames.source} is extended XYZ, which")
    from ase.io.extxyz import key_val_str_to_dict

    def parsed(comment: str) -> dict[str, Any]:
        """ASE knows no label such as D or H1, so the labels pass through it as mere text."""
        keys = key_val_str_to_dict(comment)
        columns = keys.get("Properties", "species:S:1:pos:R:3")
        return keys | {"Properties": re.sub(r"\bspecies(?=:S:1\b)", _LABELS, columns)}

    arrays: Arrays = {}
    first: list[str] = []
    remarks = []
    for frame in range(count := len(frames.starts)):
        try:
            text = io.StringIO(frames.text(frame))
            atoms = reader.read(text, format="extxyz", parallel=False, properties_parser=parsed)
        except Exception as error:  # ASE's parser raises whatever it meets
            raise InputError(
                f"{frames.place(frame)}: ASE cannot read this frame ({error!r:.200}). Correct it."
            ) from None
        is_labelled = _LABELS in atoms.arrays and not atoms.numbers.any()
        labels = list(atoms.arrays[_LABELS] if is_labelled else atoms.symbols)
        first = first or labels
        frames.require_same_atoms(frame, first, labels)
        if atoms.pbc.any():
            _require_isolated(atoms, frames.place(frame))
            remarks = ["the periodic box is ignored, and the molecule is taken to be alone."]
        parts = atoms.info | atoms.arrays | (atoms.calc.results if atoms.calc else {})
        parts = {name: part for name, part in parts.items() if np.asarray(part).dtype.kind in "iuf"}
        parts[names.positions] = parts.pop("positions")
        del parts["numbers"]
        for name, values in parts.items():
            if name not in arrays:
                arrays[name] = np.full((count, *np.shape(values)), np.nan)
            if np.shape(values) == arrays[name].shape[1:]:
                arrays[name][frame] = values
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
