"""An XYZ file's text, cut into frames that all have the same atoms."""

import re
from bisect import bisect
from dataclasses import dataclass

import numpy as np

from gequiv.datasets.io.elements import symbol
from gequiv.errors import InputError

_DECIMALS = re.compile(r"\.\S*\s*$")
_LONE_ATOM = re.compile(r"""(?i)\bconfig_type\s*=\s*["']?isolated[_ -]?atom""")


@dataclass(frozen=True, eq=False)
class Frames:
    """A frame is a line with the number of atoms, a comment line, and a line for each atom."""

    source: str
    lines: list[str]
    starts: list[int]
    atoms: int
    lone_atoms: list[int]
    """The starts of the frames that were left out, since each is marked as an isolated atom."""

    def comment(self, frame: int) -> str:
        return self.lines[self.starts[frame] + 1]

    def atom_lines(self, frame: int) -> list[str]:
        return self.lines[self.starts[frame] + 2 : self.starts[frame] + 2 + self.atoms]

    def text(self, frame: int) -> str:
        return "\n".join([str(self.atoms), self.comment(frame), *self.atom_lines(frame), ""])

    def place(self, frame: int, offset: int = 0) -> str:
        """Of a frame's first line, or of a later one."""
        start = self.starts[frame]
        number = frame + 1 + bisect(self.lone_atoms, start)
        return f"{self.source}, line {start + offset + 1} (frame {number})"

    def require_same_atoms(self, frame: int, first: list[str], labels: list[str]) -> None:
        if labels != first and list(map(symbol, labels)) != list(map(symbol, first)):
            raise InputError(
                f"{self.place(frame)}: the atoms are {' '.join(labels)}, and those of the first "
                f"frame are {' '.join(first)}. Give every frame the same atoms, in the same order."
            )


def split_frames(text: str, source: str) -> Frames:
    """Empty lines between frames are skipped, and so are the atoms that give reference energies."""
    lines = text.rstrip().split("\n")
    starts: list[int] = []
    lone_atoms = []
    atoms = at = 0
    while at < len(lines):
        if not (head := lines[at].strip()):
            at += 1
            continue
        place = f"{source}, line {at + 1}"
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", head):
            raise InputError(
                f"{place}: a frame begins with its number of atoms, and this is {head[:60]!r}. "
                "Remove any such line, and check the number of atoms in any frame before it."
            )
        if int(head) == 1 and at + 2 < len(lines) and _LONE_ATOM.search(lines[at + 1]):
            lone_atoms.append(at)
            at += 3
            continue
        if starts and int(head) != atoms and at + 1 < len(lines):
            raise InputError(
                f"{place}: frame {len(starts) + len(lone_atoms) + 1} has {int(head)} atoms, and "
                f"the first has {atoms}. Give every frame the same atoms, in the same order. "
                "Delete single atoms, or mark them with config_type=IsolatedAtom."
            )
        starts.append(at)
        atoms = int(head)
        at += 2 + atoms
    if not starts:
        raise InputError(f"{source} is empty, or holds only isolated atoms. Check the file.")
    frames = Frames(source, lines, starts, atoms, lone_atoms)
    if at > len(lines) or _ends_early(frames, has_last_break=text.rstrip(" \t").endswith("\n")):
        raise InputError(
            f"{frames.place(len(starts) - 1)}: the last frame is truncated. The job or the copy "
            "that wrote it may have been cut short. Delete that frame, or copy the file again."
        )
    return frames


def counts_frames(numbers: np.ndarray) -> bool:
    """Whether a number for each frame could be its count or its time: whole, or evenly spaced.

    >>> cases = [7, 0, 3], [0, 0.5, 1], [0, 0.5, 0.7], [-3, -2]
    >>> [counts_frames(np.array(numbers)) for numbers in cases]
    [True, True, False, False]
    """
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        return False
    steps = np.diff(numbers)
    is_even = len(steps) > 1 and np.ptp(steps) < 0.01 * abs(steps[0])
    return bool(is_even or not (numbers % 1).any())


def _ends_early(frames: Frames, has_last_break: bool) -> bool:
    """Whether the last line lacks columns, or its last number the digits that all others have."""
    *others, last = (
        line for frame in range(len(frames.starts))[-20:] for line in frames.atom_lines(frame)
    )
    if others and len(last.split()) < len(others[0].split()):
        return True
    if has_last_break or len(frames.starts) == 1:
        return False
    usual = set(map(_last_decimals, others))
    return len(usual) == 1 and _last_decimals(last) < min(usual)


def _last_decimals(line: str) -> int:
    """The length of the line's last number, from its point on."""
    match = _DECIMALS.search(line)
    return len(match[0].rstrip()) if match else 0
