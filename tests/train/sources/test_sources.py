"""Rows that are not in memory."""

import threading
import tracemalloc

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.runtime import feed
from gequiv.train.sources import rows
from tests.train import cases
from tests.train.cases import WEIGHTS, X, Y, assert_same_fit, averaged, dense


class Records:
    """Grain's protocol, and no more. It notes which threads read how many records."""

    def __init__(self, record, count=60):
        self._record, self._count, self.readers = record, count, []

    def __len__(self):
        return self._count

    def __getitem__(self, number):
        assert type(number) is int
        self.readers.append(threading.current_thread())
        return self._record(number)


class Chunked:
    """What HDF5 offers: slices, and lists of rising row numbers."""

    chunks = None

    def __init__(self, array):
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __array__(self):
        raise AssertionError("read whole")

    def __getitem__(self, rows):
        assert not isinstance(rows, np.ndarray) or (np.diff(rows) > 0).all()
        return self._array[rows]


def pairs():
    return Records(lambda number: (X[number], Y[number]))


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.fixture
def short_windows(monkeypatch):
    monkeypatch.setattr(feed, "WINDOW_ROWS", 56)


@pytest.mark.costly
@pytest.mark.usefixtures("short_windows")
@pytest.mark.parametrize("weight", [None, WEIGHTS])
def test_every_form_gives_the_batches_of_the_arrays(weight, tmp_path):
    options = {"steps": 30, "batch_size": 8, "seed": 3, "sample_weight": weight}
    wanted = gq.fit(averaged(), X, Y, **options)
    on_disk = mapped(X.astype(float), tmp_path / "x.npy"), mapped(Y, tmp_path / "y.npy")
    lists = Records(lambda number: (X[number].tolist(), Y[number].item()))
    for data in [on_disk, (Records(X.__getitem__), Chunked(Y)), (pairs(),), (lists,)]:
        assert_same_fit(gq.fit(averaged(), *data, **options), wanted, 1e-5)


def test_a_full_batch_and_validation_load_their_source():
    wanted = gq.fit(averaged(), X, Y, steps=3, validation=(X, Y))
    assert_same_fit(gq.fit(averaged(), pairs(), steps=3, validation=pairs()), wanted)


@pytest.mark.costly
def test_records_may_be_trees():
    model = nnx.Sequential(lambda x: x["q"] * x["gain"][:, None], dense())
    source = Records(lambda number: ({"q": X[number], "gain": 2.0}, Y[number]))
    got = gq.fit(model, source, steps=5, batch_size=8)
    assert_same_fit(got, gq.fit(dense(), 2 * X, Y, steps=5, batch_size=8), 1e-5)


def test_only_the_batches_are_read_and_not_by_the_trainers_thread():
    source = Records(lambda number: (X[number % 60], Y[number % 60]), 10**9)
    gq.fit(averaged(), source, steps=10, batch_size=8)
    assert len(source.readers) == 1 + 10 * 8
    assert threading.current_thread() not in source.readers[1:]


@pytest.mark.costly
def test_a_mapped_file_is_never_loaded(tmp_path):
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(2**17, 1024))  # sparse, on disk
    model, y = nnx.Linear(1024, 1, rngs=nnx.Rngs(0)), np.ones(len(x))
    tracemalloc.start()
    try:
        gq.fit(model, x, y, steps=20, batch_size=64, checkpoint_dir=tmp_path / "fit")
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.costly
def test_labels_are_fingerprinted_a_block_at_a_time(tmp_path):
    x, labels = mapped(np.ones((2**17, 3)), tmp_path / "x.npy"), np.arange(2**17) % 512
    options = {"loss": "cross_entropy", "steps": 1, "batch_size": 8}
    net = gq.nn.GroupAveragedMLP(cases.REP, 2, cases.REP.group.trivial(512), rngs=nnx.Rngs(0))
    tracemalloc.start()
    try:
        gq.fit(net, x, labels, checkpoint_dir=tmp_path / "fit", **options)
        assert tracemalloc.get_traced_memory()[1] < 4 * 512 * len(x) / 4
    finally:
        tracemalloc.stop()


@pytest.mark.costly
@pytest.mark.usefixtures("short_windows")
def test_a_streamed_fit_resumes_inside_a_window(tmp_path, sigterm_after):
    def fit(**more):
        return gq.fit(cases.stateful(), pairs(), steps=30, batch_size=8, **more)

    cases.assert_resumes_exactly(fit, tmp_path, sigterm_after)


def test_a_mapped_file_is_the_same_data_as_its_array(tmp_path):
    options = {"batch_size": 8, "checkpoint_dir": tmp_path / "fit"}
    gq.fit(averaged(), X, Y, steps=5, **options)
    gq.fit(averaged(), mapped(X, tmp_path / "x.npy"), Y, steps=6, **options)
    gq.fit(averaged(), Chunked(X), Y, steps=6, **options)
    changed = mapped(np.vstack([X[:-1], X[:1]]), tmp_path / "changed.npy")
    with pytest.raises(gq.InputError, match="different `data`"):
        gq.fit(averaged(), changed, Y, steps=6, **options)


@pytest.mark.usefixtures("short_windows")
def test_a_source_that_fails_costs_no_work(tmp_path):
    def record(number):
        if len(flaky.readers) > 200:
            raise ConnectionError
        return X[number], Y[number]

    flaky, events, options = Records(record), [], {"steps": 40, "batch_size": 8}
    with pytest.raises(ConnectionError):
        gq.fit(averaged(), flaky, checkpoint_dir=tmp_path, **options)
    got = gq.fit(averaged(), pairs(), checkpoint_dir=tmp_path, callbacks=[events.append], **options)
    assert events[0].step > 14
    assert_same_fit(got, gq.fit(averaged(), pairs(), **options))


@pytest.mark.costly
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (lambda number: X[number], r"\(x, y\) pairs"),
        (lambda number: (X[number, : 3 - bool(number)], Y[0]), "but record 0 is"),
        (lambda number: (X[number], 0.5 if number else 1), "same structure, shapes and types"),
        (lambda number: (X[number], 300 if number else np.uint8(1)), "shapes and types"),
        (lambda number: (X[number], np.nan if number == 7 else 1.0), "Row 7 of y"),
        (lambda number: (X[number], "label"), "array of numbers"),
    ],
)
def test_bad_records(record, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(averaged(), Records(record), steps=100, batch_size=8)


def test_a_full_batch_larger_than_memory_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(rows, "available_bytes", lambda: 2**34)
    source = Records(lambda number: (X[0], Y[0]), 10**9)
    with pytest.raises(gq.LimitError, match=r"16\.0 GB.*set batch_size"):
        gq.fit(averaged(), source)
    assert len(source.readers) == 1
