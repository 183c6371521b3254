"""An XYZ file's text, cut into frames that all have the same atoms."""

import re
from dataclasses import dataclass

from gequiv.data.elements import symbol
from gequiv.errors import InputError

_DECIMALS = re.compile(r"\.\S*\s*$")


@dataclass(frozen=True, eq=False)
class Frames:
    """A frame is a line with the number of atoms, a comment line, and a line for each atom."""

    source: str
    lines: list[str]
    starts: list[int]
    atoms: int

    def comment(self, frame: int) -> str:
        return self.lines[self.starts[frame] + 1]

    def atom_lines(self, frame: int) -> list[str]:
        return self.lines[self.starts[frame] + 2 : self.starts[frame] + 2 + self.atoms]

    def text(self, frame: int) -> str:
        return "\n".join([str(self.atoms), self.comment(frame), *self.atom_lines(frame), ""])

    def place(self, frame: int, offset: int = 0) -> str:
        """Of a frame's first line, or of a later one."""
        return f"{self.source}, line {self.starts[frame] + offset + 1} (frame {frame + 1})"

    def require_same_atoms(self, frame: int, first: list[str], labels: list[str]) -> None:
        if labels != first and list(map(symbol, labels)) != list(map(symbol, first)):
            raise InputError(
                f"{self.place(frame)}: the atoms are {' '.join(labels)}, and those of the first "
                f"frame are {' '.join(first)}. Give every frame the same atoms, in the same order."
            )


def split_frames(text: str, source: str) -> Frames:
    """Empty lines between frames are skipped."""
    lines, starts, atoms, at = text.rstrip().split("\n"), list[int](), 0, 0
    while at < len(lines):
        if not (head := lines[at].strip()):
            at += 1
            continue
        place = f"{source}, line {at + 1}"
        if not re.fullmatch(r"0*[1-9][0-9]{0,8}", head):
            before = f" Check that the frame before it has {atoms} atoms." * bool(starts)
            raise InputError(
                f"{place}: a frame begins with its number of atoms, and this is {head[:60]!r}."
                f"{before or ' Remove whatever comes before the first frame.'}"
            )
        if starts and int(head) != atoms and at + 1 < len(lines):
            raise InputError(
                f"{place}: frame {len(starts) + 1} has {int(head)} atoms, and the first has "
                f"{atoms}. A surface is for one molecule: give every frame the same atoms, in the "
                "same order."
            )
        starts.append(at)
        atoms = int(head)
        at += 2 + atoms
    if not starts:
        raise InputError(f"{source} is empty. Check the file.")
    frames = Frames(source, lines, starts, atoms)
    if at > len(lines) or _ends_early(frames, has_last_break=text.rstrip(" \t").endswith("\n")):
        raise InputError(
            f"{frames.place(len(starts) - 1)}: the last frame is truncated. The job or the copy "
            "that wrote it may have been cut short. Delete that frame, or copy the file again."
        )
    return frames


def _ends_early(frames: Frames, has_last_break: bool) -> bool:
    """Whether the last line lacks columns, or its last number the digits that all others have."""
    *others, last = (
        line for frame in range(len(frames.starts))[-20:] for line in frames.atom_lines(frame)
    )
    if others and len(last.split()) < len(others[0].split()):
        return True
    *usual, own = (len(m[0].rstrip()) if (m := _DECIMALS.search(n)) else 0 for n in [*others, last])
    return not has_last_break and len(frames.starts) > 1 and len({*usual}) == 1 and own < usual[0]
