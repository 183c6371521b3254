"""checkpoints/split.npz: which rows were held out, and which rows the weights have met."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from gequiv.store.files import Location, reading, replace_file
from gequiv.store.run_directory.paths import CHECKPOINTS

SPLIT = f"{CHECKPOINTS}/split.npz"
PARTS = ("training", "validation", "test")


class Marks(NamedTuple):
    """Rows, each known by `(x - shift) @ probes`, so that they can be found in another table."""

    shift: np.ndarray
    """(inputs,)"""
    probes: np.ndarray
    """(inputs, 4)"""
    trained: np.ndarray
    """(rows, 4)"""
    validated: np.ndarray
    """(rows, 4)"""


class Split(NamedTuple):
    rows: Sequence[np.ndarray]
    """For each of `PARTS`, the positions of its rows among those of the training table."""
    marks: Sequence[Marks]
    """Of this directory's rows, and of those of each directory that its weights come from."""

    @classmethod
    def read(cls, directory: Location) -> Self | None:
        """None if the directory has none that is whole. Its config then gives the split again."""
        path, faults = directory / SPLIT, (zipfile.BadZipFile, zlib.error, EOFError, ValueError)
        with reading(path), suppress(FileNotFoundError, KeyError, *faults):
            saved = np.load(io.BytesIO(path.read_bytes()))
            count = sum(name.startswith("shift.") for name in saved)
            marks = [Marks(*(saved[f"{key}.{n}"] for key in Marks._fields)) for n in range(count)]
            return cls([saved[part] for part in PARTS], marks)
        return None

    def write(self, directory: Location) -> None:
        arrays = {part: rows.astype(np.int32) for part, rows in zip(PARTS, self.rows, strict=True)}
        for number, marks in enumerate(self.marks):
            arrays |= {f"{key}.{number}": array for key, array in marks._asdict().items()}
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **arrays)
        replace_file(directory / SPLIT, content.getvalue())
