import sys

import numpy as np
import pandas as pd
import pytest

from gequiv import memory
from gequiv.datasets import limits
from gequiv.errors import InputError, LimitError
from tests.datasets.helpers import numbers, whole

RANDOM = np.random.default_rng(0)
Q, V, E = RANDOM.normal(size=(9, 2, 3)), RANDOM.normal(size=(9, 2)), RANDOM.normal(size=9)


def test_several_arrays_as_inputs_and_targets(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", q=Q, v=V.astype(">f8"), e=E, f=-V, dt=0.1)
    dataset = whole(tmp_path / "a.npz", inputs=["v", "q"], targets=["e", "f[1]"])
    assert np.array_equal(dataset.pool[0], np.hstack([V, Q.reshape(9, 6)]))
    assert np.array_equal(dataset.pool[1], np.stack([E, -V[:, 1]], axis=1))
    assert dataset.schema.inputs[:3] == ["v[0]", "v[1]", "q[0]"]


def test_arrays_of_text_and_truth_values(tmp_path):
    np.savez(tmp_path / "a.npz", on=V > 0, kind=np.array([b"a", b"b", b"a"] * 3), y=E)
    dataset = whole(tmp_path / "a.npz")
    assert dataset.schema.features == ["on[0]", "on[1]", "kind=a", "kind=b"]
    assert np.array_equal(dataset.pool[0][:, :3], np.c_[V > 0, [1, 0, 1] * 3])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", x=V, y=E, meta=np.array([Trap(tmp_path / "ran")] * 9))
    with pytest.raises(InputError, match="'meta'.*pickled.*data.ignore"):
        whole(tmp_path / "a.npz")
    assert np.array_equal(whole(tmp_path / "a.npz", ignore=["meta"]).pool[0], V)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ((V.T, E), "'y' has 9 rows and 'x' has 2"),
        ((V + 1j, E), "'x' holds complex128"),
        ((np.where(V[4, 1] == V, np.nan, V), E), r"row 4 \(counted from 0\), column 'x\[1\]'"),
        ((V[:0], E[:0]), "no rows"),
        (([[1, 2], [3]], [1, 2]), "differ in length"),
        ((V, E, E), "must be a pair"),
        ({"a": V, "b": E}, "Say what to predict"),
    ],
)
def test_bad_arrays(source, words):
    with pytest.raises(InputError, match=words):
        whole(source)


def test_the_callers_arrays_are_left_alone():
    x = V.copy()
    whole((x, E))
    x[0, 0] = 1
    assert x.flags.writeable


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.npy", "a.xlsx", "a.h5", "a.csv.gz"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_text("a,y\n1,2\n")
    with pytest.raises(InputError, match="damaged|needs (pyarrow|openpyxl|h5py)"):
        whole(tmp_path / name)


def test_other_formats_say_how_to_convert(tmp_path):
    (tmp_path / "a.ods").write_bytes(b"PK")
    with pytest.raises(InputError, match="save it as CSV, XLSX"):
        whole(tmp_path / "a.ods")


def test_parquet_with_vectors_and_nullable_columns(tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    count = pd.array([*range(8), None], "Int64")
    kind = pd.Categorical(["a", "b", "a"] * 3, ["b", "a", "never"])
    frame = pd.DataFrame({"v": list(V), "count": count, "kind": kind, "y": E}, index=range(5, 14))
    frame.to_parquet(tmp_path / "a.parquet")
    dataset = whole(tmp_path / "a.parquet", drop_bad_rows=True)
    assert dataset.schema.features == ["v[0]", "v[1]", "count", "kind=a", "kind=b"]
    assert np.array_equal(dataset.pool[0][:, :3], np.c_[V, range(9)][:8])
    assert dataset.fingerprint == whole(frame, drop_bad_rows=True).fingerprint
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"gequiv\[parquet\]"):
        whole(tmp_path / "a.parquet")


def test_limits(monkeypatch):
    with pytest.raises(LimitError, match="100,001 features"):
        whole((np.zeros((2, 100_001)), np.zeros(2)))
    with pytest.raises(LimitError, match="more than 1,000 categories"):
        whole(numbers("a y", 1001), categorical=["a"])
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    with pytest.raises(LimitError, match="40 rows of 40 features"):
        whole(numbers("a y"), categorical=["a"])


def test_a_table_that_would_not_fit_once_coded_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 4 * 2**30)
    rows = np.arange(10**6)
    with pytest.raises(
        LimitError, match=r"1,000,000 rows of 1,000 features.*need about \d\d\.\d GiB"
    ):
        whole({"c": rows % 1000, "y": rows}, categorical=["c"])
