"""Every format gives the rows of the CSV file."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest

from gequiv.errors import InputError, LimitError
from gequiv.store import text
from tests.datasets.helpers import numbers, whole

FRAME = numbers("a b y", 12).round(12)  # a workbook holds 16 digits


def workbook(path, **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def hdf5(path, arrays, **options):
    with pytest.importorskip("h5py").File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)
    return path


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
WRITERS = {
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "t.tsv.bz2": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "t.csv.xz": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=","),
    "t.xlsx": lambda path: workbook(path, data=ROWS),
    "titled.xlsx": lambda path: workbook(path, data=[["Run 4"], [], *([None, *r] for r in ROWS)]),
    "text cells.xlsx": lambda path: workbook(path, data=[list(map(str, row)) for row in ROWS]),
    "second sheet.xlsx": lambda path: workbook(path, about=[["Made in May"]], data=ROWS),
    "t.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "t.h5": lambda path: hdf5(path, dict(FRAME.items())),
    "groups.hdf5": lambda path: hdf5(path, {f"run/{name}": FRAME[name] for name in FRAME}),
    "records.h5": lambda path: hdf5(path, {"rows": FRAME.to_records(index=False)}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_same_rows(tmp_path, name):
    WRITERS[name](tmp_path / name)
    dataset = whole(tmp_path / name, targets=["y"])
    assert dataset.schema.inputs == ["a", "b"]
    assert np.array_equal(np.hstack(dataset.pool[:2]), FRAME)
    assert np.array_equal(dataset.schema.read_inputs(tmp_path / name), FRAME[["a", "b"]])


def test_a_plain_matrix_has_numbered_columns(tmp_path):
    np.save(tmp_path / "t.npy", FRAME.to_numpy())
    assert whole(tmp_path / "t.npy", targets=["column3"]).fingerprint == whole(FRAME).fingerprint
    with pytest.raises(
        InputError, match="no header line, so its columns are called column1 to column3"
    ):
        whole(tmp_path / "t.npy", targets=["y"])
    np.save(tmp_path / "t.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled"):
        whole(tmp_path / "t.npy")


def test_choosing_a_sheet(tmp_path):
    path = workbook(tmp_path / "t.xlsx", May=ROWS, June=ROWS[:4])
    assert "read the sheet 'May', not 'June'" in whole(path, targets=["y"]).notes[0]
    assert len(whole(path, targets=["y"], sheet="June").pool.x) == 3
    with pytest.raises(InputError, match="no sheet 'Jun'.*June"):
        whole(path, targets=["y"], sheet="Jun")


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ([1, "#DIV/0!", 3], "line 14 .*'b': '#DIV/0!' is not a number"),
        (["#DIV/0!", 2, 3], "line 14 .*'a': '#DIV/0!' is not a number"),
        ([1, None, 3], "line 14 .*'b'.*missing"),
        ([1, "=A2+1", 3], "line 14 .*'b'.*missing"),  # a formula that nothing has worked out
        (FRAME.sum().tolist(), "line 14 looks like a summary"),
    ],
)
def test_faults_in_a_sheet_are_placed(tmp_path, row, words):
    with pytest.raises(InputError, match=words):
        whole(workbook(tmp_path / "t.xlsx", data=[*ROWS, row]), targets=["y"])


def test_labels_in_a_sheet_stay_text(tmp_path):
    rows = [["c", "y"], ["01", 1], ["1.10", 2], [1, 3], [1.1, 4]]
    dataset = whole(workbook(tmp_path / "t.xlsx", data=rows), targets=["y"], categorical=["c"])
    assert dataset.schema.features == ["c=01", "c=1", "c=1.1", "c=1.10"]


PACKED = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(b"a,y\n" + b"0,0\n" * 50_000)),
    "t.xlsx": lambda path: workbook(path, data=[["a", "y"], *[[0, 0]] * 2000]),
    "t.h5": lambda path: hdf5(path, {"y": np.zeros(50_000)}, compression="gzip"),
    "t.npz": lambda path: np.savez_compressed(path, y=np.zeros(50_000)),
}


@pytest.mark.parametrize("name", PACKED)
def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch, name):
    PACKED[name](tmp_path / name)
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100_000)
    assert (tmp_path / name).stat().st_size < 50_000
    with pytest.raises(LimitError, match="unpacked"):
        whole(tmp_path / name, targets=["y"])


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("t.xlsx", "openpyxl", "excel"), ("t.h5", "h5py", "hdf5")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"gequiv\[{extra}\]"):
        whole(tmp_path / name)


def test_a_sheet_that_describes_the_columns_is_not_the_data(tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        about = pd.DataFrame({"name": ["a", "y"], "meaning": ["angle", "yield"]})
        about.to_excel(book, sheet_name="about", index=False)
        numbers("a y", 5).to_excel(book, sheet_name="rows", index=False)
    assert whole(tmp_path / "t.xlsx", targets=["y"]).pool.x.shape == (5, 1)


@pytest.mark.parametrize(
    ("attribute", "words"),
    [("_FillValue", "row 1 .*'x'.*missing"), ("scale_factor", "'x' is packed with a scale")],
)
def test_the_attributes_of_a_dataset_are_not_ignored(tmp_path, attribute, words):
    with pytest.importorskip("h5py").File(tmp_path / "t.h5", "w") as file:
        file["x"], file["y"] = [1, -99, 3], [1.0, 2.0, 4.0]
        file["x"].attrs[attribute] = -99
    with pytest.raises(InputError, match=words):
        whole(tmp_path / "t.h5")


def test_rows_of_many_lengths_are_refused(tmp_path):
    h5py = pytest.importorskip("h5py")
    with h5py.File(tmp_path / "t.h5", "w") as file:
        x, file["y"] = file.create_dataset("x", (2,), h5py.vlen_dtype(float)), [1.0, 2.0]
        x[0], x[1] = [1.0], [2.0, 3.0]
    with pytest.raises(InputError, match="'x' holds object"):
        whole(tmp_path / "t.h5")
