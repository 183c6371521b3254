"""From a file to a table, by the format that its name gives."""

import os
from collections.abc import Callable
from pathlib import Path

from gequiv.datasets.io.binary import read_hdf5, read_npy, read_npz, read_parquet
from gequiv.datasets.io.delimited import read_delimited
from gequiv.datasets.io.sheets import read_workbook
from gequiv.datasets.io.table import Request, Table
from gequiv.datasets.io.xyz import SUFFIXES as XYZ_SUFFIXES
from gequiv.datasets.io.xyz import read_xyz
from gequiv.errors import InputError
from gequiv.store.files import expanded
from gequiv.store.text import PACKINGS, opening

PARQUET_SUFFIXES = (".parquet", ".pq")

_READERS: dict[str, Callable[[Path, Request], Table]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys([".h5", ".hdf5", ".hdf"], read_hdf5),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
    **dict.fromkeys(PARQUET_SUFFIXES, read_parquet),
    **dict.fromkeys(XYZ_SUFFIXES, read_xyz),
}
_OTHER_FORMATS = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "Save the sheet as .xlsx or CSV."),
    **dict.fromkeys([".zip", ".zst", ".tar", ".tgz"], "Unpack it first."),
    **dict.fromkeys(
        [".json", ".jsonl", ".pkl", ".pickle", ".mat", ".pt", ".feather"],
        "Convert it to CSV, NPZ, HDF5 or Parquet.",
    ),
}


def read_table(path: str | os.PathLike[str], request: Request | None = None) -> Table:
    """A suffix that is not known means delimited text, which may be packed, as `.csv.gz` is."""
    path, request = expanded(path), request or Request()
    is_packed, suffix = path.suffix.lower() in PACKINGS, _suffix(path)
    with opening(path):
        if suffix in _OTHER_FORMATS:
            raise InputError(f"{path.name}: {suffix} files are not read. {_OTHER_FORMATS[suffix]}")
        if is_packed and suffix in _READERS and not is_xyz(path):
            raise InputError(f"{path.name}: only text files are read packed. Unpack it first.")
        return _READERS.get(suffix, read_delimited)(path, request)


def is_xyz(path: str | os.PathLike[str]) -> bool:
    return _suffix(Path(path)) in XYZ_SUFFIXES


def _suffix(path: Path) -> str:
    """That of the file's content, if it is packed."""
    return (path.with_suffix("") if path.suffix.lower() in PACKINGS else path).suffix.lower()
