"""From a file to a table, by the format that its name gives.

A new format is an entry in `_READERS`, and must not match `_OTHER_FORMATS`. Its reader calls
`check_bytes` on the unpacked size first. One of arrays ends in `from_arrays`. One of cells gives
its first rows to `find_head` and the rest to a `CellGrid`, and so shares the rules of text files.
"""

import os
import re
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
_OTHER_FORMATS = re.compile(
    r"\.(xlsb?|ods|numbers|zip|zst|tar|tgz|jsonl?|pkl|pickle|mat|pt|feather)"
)


def read_table(path: str | os.PathLike[str], request: Request | None = None) -> Table:
    """A suffix that is not known means delimited text, which may be packed, as `.csv.gz` is."""
    path, request = expanded(path), request or Request()
    is_packed, suffix = path.suffix.lower() in PACKINGS, _suffix(path)
    with opening(path):
        is_packed_binary = is_packed and suffix in _READERS and not is_xyz(path)
        if is_packed_binary or _OTHER_FORMATS.fullmatch(suffix):
            raise InputError(
                f"{path.name} is in a format that is not read. Unpack it, or save it as CSV, XLSX, "
                "NPZ, HDF5 or Parquet."
            )
        return _READERS.get(suffix, read_delimited)(path, request)


def is_xyz(path: str | os.PathLike[str]) -> bool:
    return _suffix(Path(path)) in XYZ_SUFFIXES


def _suffix(path: Path) -> str:
    """That of the file's content, if it is packed."""
    return (path.with_suffix("") if path.suffix.lower() in PACKINGS else path).suffix.lower()
