"""Files of arrays: NPY, NPZ, HDF5 and Parquet."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from gequiv.datasets.io.arrays import fields, from_arrays, from_frame, from_matrix, unmasked
from gequiv.datasets.io.table import Request, Table, name_key
from gequiv.datasets.limits import check_shape
from gequiv.errors import InputError, import_extra
from gequiv.store.text import check_bytes

_NOT_PLAIN = (
    "is damaged, or holds pickled objects, which are never loaded. Save it with a numeric or "
    "string dtype."
)


def read_npy(path: Path, request: Request) -> Table:
    check_bytes(path.stat().st_size, path.name)
    try:
        array = np.array(np.lib.format.open_memmap(path, "r"))
    except ValueError:
        raise InputError(f"{path.name} {_NOT_PLAIN}") from None
    return from_matrix(array, path.name)


def read_npz(path: Path, request: Request) -> Table:
    arrays, unusable = {}, {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()), path.name)
            for member in archive.namelist():
                name = member.removesuffix(".npy")
                try:
                    with archive.open(member) as stream:
                        arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
                except (ValueError, MemoryError):
                    unusable[name] = f"In {path.name}, {name!r} {_NOT_PLAIN}"
    except (zipfile.BadZipFile, zlib.error, EOFError):
        raise InputError(
            f"{path.name} is not an NPZ file, or is damaged. Write it again with numpy.savez."
        ) from None
    return _table(arrays, path, request, unusable)


def read_hdf5(path: Path, request: Request) -> Table:
    """Datasets go by their paths, or by their own names where those differ."""
    h5py = import_extra("h5py", "hdf5", "HDF5")
    with h5py.File(path, "r") as file:
        members: dict[str, Any] = {}
        file.visititems(members.__setitem__)
        if any("pandas_type" in member.attrs for member in members.values()):
            raise InputError(f"{path.name} is in pandas' own layout. Save it with to_parquet.")
        by_path = {name: d for name, d in members.items() if isinstance(d, h5py.Dataset) and d.ndim}
        datasets = _requested(by_path, request)
        ignored = datasets.keys() & request.ignored
        unread = {name: f"{name!r} is in data.ignore." for name in ignored}
        for name, dataset in datasets.items():
            if {"scale_factor", "add_offset"} & dataset.attrs.keys():
                unread[name] = f"In {path.name}, {name!r} is packed with a scale. Save it unpacked."
        datasets = {name: dataset for name, dataset in datasets.items() if name not in unread}
        check_bytes(sum(dataset.nbytes for dataset in datasets.values()), path.name)
        arrays = {name: _filled(dataset) for name, dataset in datasets.items()}
    return _table(arrays, path, request, unread)


def _requested(datasets: dict[str, Any], request: Request) -> dict[str, Any]:
    """Those that may be used. They lose their groups' names, unless the request needs them."""
    short = {name.rpartition("/")[2]: dataset for name, dataset in datasets.items()}
    asked = {name_key(name.partition("[")[0]) for name in request.names}
    if len(short) == len(datasets) and not any("/" in name for name in (*asked, *request.ignored)):
        datasets = short
    if request.complete and asked <= set(map(name_key, datasets)):
        return {name: dataset for name, dataset in datasets.items() if name_key(name) in asked}
    return datasets


def _filled(dataset: Any) -> np.ndarray:
    """netCDF names the number that stands for a missing one."""
    marks = [dataset.attrs[key] for key in ("_FillValue", "missing_value") if key in dataset.attrs]
    array = dataset[()]
    return unmasked(np.ma.array(array, mask=np.isin(array, np.hstack(marks)))) if marks else array


def read_parquet(path: Path, request: Request) -> Table:
    pyarrow = import_extra("pyarrow", "parquet", "Parquet")
    parquet = import_extra("pyarrow.parquet", "parquet", "Parquet")
    try:
        with parquet.ParquetFile(path) as file:
            check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name, copies=2)
            frame = file.read().to_pandas()
    except pyarrow.ArrowException:
        raise InputError(f"{path.name} is not a Parquet file, or is damaged.") from None
    return from_frame(frame, path.name)


def _table(
    arrays: dict[str, np.ndarray], path: Path, request: Request, unusable: dict[str, str]
) -> Table:
    """If the only array is one of records, its fields stand for arrays."""
    if len(arrays) == 1:
        (array,) = arrays.values()
        arrays = fields(array) or arrays
    return from_arrays(arrays, path.name, request.names, unusable)
