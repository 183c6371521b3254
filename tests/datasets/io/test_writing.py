import csv
import errno

import numpy as np
import pandas as pd
import pytest

from gequiv.datasets.io.reading import read_table
from gequiv.datasets.io.writing import write_table
from gequiv.errors import InputError, StorageError
from tests.datasets.helpers import numbers


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".npz", ".parquet"])
def test_round_trip(tmp_path, suffix):
    if suffix == ".parquet":
        pytest.importorskip("pyarrow")
    frame = (numbers("Y[0] Y[1] file", 4) * [1, 1e-200, 1e200]).assign(label=["é", "a,b"] * 2)
    write_table(frame, tmp_path / "new" / f"a{suffix}")
    (path,) = (tmp_path / "new").iterdir()
    assert read_table(path).frame.to_dict("list") == frame.to_dict("list")


def test_npz_holds_whole_arrays(tmp_path):
    frame = numbers("Y[0] Y[1] Z[1]")
    write_table(frame, tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as arrays:
        assert list(arrays) == ["Y", "Z[1]"]
        assert np.array_equal(arrays["Y"], frame.iloc[:, :2])


def test_formulas_stay_text(tmp_path):
    frame = pd.DataFrame({"=a": ["=1+1", "@SUM(A1)", " -A1", "-1.5", "-", "plain"], "b": -1.0})
    write_table(frame, tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    expected = ["'=a", "'=1+1", "'@SUM(A1)", "' -A1", "-1.5", "-", "plain"]
    assert [row[0] for row in rows] == expected
    assert rows[1][1] == "-1.0"
    assert frame.iloc[0, 0] == "=1+1"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="disk is full"):
        write_table(numbers("a"), tmp_path / "a.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_destinations(tmp_path):
    with pytest.raises(InputError, match="end it in .csv"):
        write_table(numbers("a"), tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="end it in .csv"):
        write_table(numbers("a"), tmp_path)
