"""From a table to a file, in the format that its name asks for."""

import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.datasets.io.reading import PARQUET_SUFFIXES
from gequiv.datasets.io.table import XyzNames, by_array, element_names
from gequiv.errors import InputError, import_extra
from gequiv.store.files import replacing
from gequiv.store.run_directory.csv_files import write_csv

Shapes = Mapping[str, tuple[int, ...]]


def write_table(frame: pd.DataFrame, path: Path, shapes: Shapes | None = None) -> None:
    """Write CSV, TSV, NPZ or Parquet, by the path's suffix. Floats read back exactly.

    In CSV and TSV, text that a spreadsheet would run as a formula gains a leading apostrophe. In
    NPZ, columns `Y[0]`, `Y[1]`, ... become one array `Y`, whose rows may be given `shapes`.
    """
    writers = _WRITERS | {".npz": partial(_write_npz, shapes=shapes or {})}
    write = writers.get(path.suffix.lower())
    if write is None:
        raise InputError(
            f"Cannot write {path.name}: end it in .csv, .tsv, .npz or .parquet. A molecule with "
            "one target may also go in .xyz."
        )
    write(frame, path)


def write_xyz(
    path: Path,
    elements: Sequence[str],
    positions: np.ndarray,
    energies: np.ndarray,
    forces: np.ndarray,
    names: XyzNames,
) -> None:
    """Extended XYZ, which ASE's own writer would round to 8 places.

    What the format does not allow in the `names` becomes an underscore.
    """
    key, column = (re.sub(r"[^\w./+-]", "_", name) for name in (names.energy, names.vectors))
    head = f"Properties=species:S:1:pos:R:3:{column}:R:3 {key}="
    cells = np.concatenate([positions, forces.reshape(positions.shape)], axis=2)
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        for energy, atoms in zip(energies.tolist(), cells, strict=True):
            print(len(elements), f'{head}{energy!r} pbc="F F F"', sep="\n", file=file)
            for element, numbers in zip(elements, atoms.tolist(), strict=True):
                print(element, *numbers, file=file)


def _write_npz(frame: pd.DataFrame, path: Path, shapes: Shapes) -> None:
    # `savez` cannot name an array "file".
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for array, names in by_array(frame.columns).items():
            whole = len(names) > 1 and names == element_names(array, len(names))
            parts = {array: frame[names]} if whole else {name: frame[name] for name in names}
            for name, part in parts.items():
                values = part.to_numpy()
                values = values.reshape(len(values), *shapes.get(name, values.shape[1:]))
                with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                    np.save(stream, values.astype(str) if values.dtype == object else values)


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    import_extra("pyarrow", "parquet", "Parquet")
    with replacing(path) as draft:
        frame.to_parquet(draft, engine="pyarrow", index=False)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    **dict.fromkeys(PARQUET_SUFFIXES, _write_parquet),
}
