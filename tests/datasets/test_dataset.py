import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import gequiv as gq
from gequiv import Target
from gequiv.config.data import DataConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.datasets.dataset import load_dataset
from gequiv.datasets.recorded import RecordedData
from gequiv.errors import InputError
from tests.datasets.helpers import bolt, grid, load, numbers, whole

COUNTED = (np.arange(100.0)[:, None], np.arange(100.0))


def ids(rows):
    return rows[1].ravel().astype(int).tolist()


def synthetic(symmetry=None, source=None, **data):
    return load_dataset(DataConfig(**data), SymmetryConfig(**symmetry or {}), source)


def test_fractions_and_counts():
    dataset = load(COUNTED)
    parts = [ids(part) for part in (dataset.pool, dataset.validation, dataset.test)]
    assert [len(part) for part in parts] == [72, 8, 20]
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert load(COUNTED, test=20, validation=8).fingerprint == dataset.fingerprint
    assert ids(load(COUNTED, validation=0).test) == parts[2]
    assert ids(load(COUNTED, seed=1).test) != parts[2]
    assert load(COUNTED, seed=1).fingerprint != dataset.fingerprint


def test_tail():
    dataset = load(COUNTED, split="tail", test=10, validation=0.1)
    assert ids(dataset.test) == list(range(90, 100))
    assert ids(dataset.validation) == list(range(81, 90))
    assert ids(dataset.training_rows(5, seed=3)) == [0, 1, 2, 3, 4]


def test_training_sets_are_nested_and_follow_the_seed():
    dataset = load(COUNTED)
    small, large = (set(ids(dataset.training_rows(n, seed=4))) for n in (10, 50))
    assert small < large < set(ids(dataset.pool))
    assert set(ids(dataset.training_rows(10, seed=5))) != small
    assert ids(dataset.training_rows(72, seed=1)) == ids(dataset.training_rows(None, seed=2))
    with pytest.raises(InputError, match="only 72 rows"):
        dataset.training_rows(73, seed=0)


@pytest.mark.parametrize("group", ["C2", "D6"])
def test_no_orbit_is_on_two_sides(group):
    rep = gq.groups.named_action(group, 2)
    x = rep.orbit(np.random.default_rng(0).normal(size=(50, 2))).astype(np.float32)
    rows = x.reshape(-1, 2), np.repeat(np.arange(50), x.shape[1])
    dataset = load(rows, {"group": group})
    parts = [set(ids(part)) for part in (dataset.pool, dataset.validation, dataset.test)]
    assert [len(part) for part in parts] == [36, 4, 10]
    assert not dataset.notes
    leaky = load(rows, {"group": group}, split="tail", test=1, validation=0)
    assert "1 of the 1 test rows are copies or images" in leaky.notes[0]


def test_splits_that_leave_nothing():
    with pytest.raises(InputError, match="data.test = 100 leaves none of the 100"):
        load(COUNTED, test=100)
    with pytest.raises(InputError, match="all copies or images of one row"):
        load((np.ones((9, 2)), np.arange(9)))
    assert load((COUNTED[0][:3], COUNTED[1][:3])).available == 1


def test_held_out_files_are_matched_by_name_and_add_categories(tmp_path):
    frame = numbers("a b y", 9).assign(kind=list("ppqqpqpqr"))
    frame[:5].to_csv(tmp_path / "a.csv", index=False)
    frame[5:7].to_csv(tmp_path / "b.tsv", sep="\t", index=False)
    frame[7:].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "c.csv", index=False)
    paths = {"validation_path": tmp_path / "b.tsv", "test_path": tmp_path / "c.csv"}
    dataset = load(tmp_path / "a.csv", targets=["y"], **paths)
    assert (dataset.available, len(dataset.validation[0])) == (5, 2)
    assert np.array_equal(dataset.test[0], np.c_[frame[["a", "b"]][7:], [[0, 1, 0], [0, 0, 1]]])
    frame.drop(columns="y").to_csv(tmp_path / "c.csv", index=False)
    with pytest.raises(InputError, match="c.csv lacks the column 'y'"):
        load(tmp_path / "a.csv", targets=["y"], **paths)


def test_the_fingerprint_is_a_format_and_sees_one_bit():
    assert load(COUNTED).fingerprint == "8b8a17ae37b38356"
    y = COUNTED[1].copy()
    y[50] = np.nextafter(y[50], 0)
    assert load((COUNTED[0], y)).fingerprint != load(COUNTED).fingerprint


def test_a_synthetic_source():
    dataset = synthetic({"group": "C3"}, target="hexagon", test_samples=30, validation_samples=0)
    assert (dataset.available, dataset.validation, dataset.rep_in.group.order) == (None, None, 3)
    assert (dataset.schema.inputs, dataset.schema.targets) == (["x[0]", "x[1]"], ["y"])
    x, y, *_ = dataset.training_rows(30, seed=0)
    assert np.allclose(y, dataset.target(x))
    assert np.array_equal(dataset.training_rows(None, seed=0)[0][:30], x)
    others = np.vstack([dataset.test[0], dataset.training_rows(30, seed=1)[0]])
    assert not np.isin(x, others).any()


def test_a_users_target():
    target = Target(lambda x: x.sum(axis=1), gq.groups.symmetric(3).natural())
    assert synthetic({"group": "S3"}, target, test_samples=5).target is target
    with pytest.raises(InputError, match="brings its own symmetry"):
        synthetic({"group": "C3"}, target)
    assert (synthetic(None, target, noise=0.1).target.noise, target.noise) == (0.1, 0)
    with pytest.raises(InputError, match="data.options is for a built-in target"):
        synthetic(None, target, options={"dim": 3})
    with pytest.raises(InputError, match="moves only its inputs"):
        synthetic({"generators": [{"sign": [1, -1], "output_sign": [-1]}]}, target="hexagon")


def test_an_earlier_run_keeps_a_symmetry_that_a_new_one_is_refused():
    trained = load(COUNTED)
    earlier = RecordedData(trained.config, trained.schema, trained.record(), trained.split())
    identity = SymmetryConfig(generators=[{"perm": [0]}])
    with pytest.raises(InputError, match="Every generator .* is the identity"):
        load_dataset(DataConfig(), identity, COUNTED)
    assert load_dataset(DataConfig(), identity, COUNTED, earlier).fingerprint == trained.fingerprint


def test_exactly_one_source():
    with pytest.raises(InputError, match="There are no data"):
        synthetic()
    with pytest.raises(InputError, match="only one"):
        synthetic(None, COUNTED, target="hexagon")


def test_memory_does_not_grow_with_the_group():
    x = np.random.default_rng(0).normal(size=(100_000, 14))
    tracemalloc.start()
    try:
        load((x, x[:, 0]), {"group": "S7"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * x.nbytes


def test_the_package_loads_nothing_until_it_is_used():
    code = "import sys, gequiv.data; sys.exit(bool({'pandas', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
    assert all(callable(getattr(gq.data, name)) for name in gq.data.__all__)


def test_real_files(real_data):
    dataset = grid(real_data, split="tail", test=2000, validation=0)
    assert (dataset.available, dataset.rep_in.group.order) == (8000, 6)
    assert dataset.pool[0][0, 0] == 2.95906002455997
    dataset = bolt(real_data)
    assert np.array_equal(dataset.test[1], np.load(real_data / "bolt_momentum/test.npz")["Y"])


def test_labels_in_bytes_of_another_code_page_stay_apart():
    sites = np.array([b"\x8da", b"\x8fa"] * 5)
    assert len(whole({"site": sites, "y": np.arange(10)}).schema.features) == 2
