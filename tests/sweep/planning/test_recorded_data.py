"""A run directory keeps what was decided about its data, and knows which rows it has met."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.datasets.io import delimited
from gequiv.datasets.splitting import splits
from gequiv.store.run_directory.splits import SPLIT
from gequiv.store.writers import Writer
from gequiv.sweep.execution.run_directory import claimed
from gequiv.sweep.planning.plan import plan
from tests.datasets.helpers import numbers

ROWS = numbers("a b c y", 340)


def config(path, data=(), **train):
    return {
        "data": {"path": str(path), "targets": ["y"], **dict(data)},
        "symmetry": {"generators": [{"cycles": [["a", "b"]]}]},
        "model": {"width": 2},
        "train": {"steps": 2, "check_symmetry": False, **train},
    }


def begun(folder, frame, data=(), **train):
    """A directory that is claimed but not trained, and its rows."""
    frame.to_csv(path := folder.parent / "rows.csv", index=False)
    sweep = plan(read_config(config(path, data, **train)))
    with claimed(Writer(folder), sweep):
        return sweep.dataset


def shared(rows, *others):
    return np.isin(rows.y.round(4), np.vstack([other.y for other in others]).round(4)).sum()


@pytest.mark.parametrize("split", ["auto", "shuffle", "tail", "stretches"])
def test_a_chain_of_starts_tests_only_on_rows_that_none_has_met(split, tmp_path):
    first = begun(tmp_path / "first", ROWS[40:], {"split": split})
    second = begun(tmp_path / "second", ROWS[30:], {"split": split}, init_from=tmp_path / "first")
    assert (len(second.test.y), shared(second.test, first.pool, first.validation)) == (62, 0)
    assert shared(second.validation, first.pool) == 0
    moved = ROWS.sample(frac=1, random_state=0).round(4).rename(columns={"a": "b", "b": "a"})
    third = begun(tmp_path / "third", moved[[*ROWS]], {"seed": 1}, init_from=tmp_path / "second")
    assert (len(third.test.y), shared(third.test, first.pool, second.pool)) == (68, 0)


def test_the_same_rows_keep_their_split_and_used_ones_are_never_tested(tmp_path):
    first = begun(tmp_path / "first", ROWS)
    again = begun(tmp_path / "again", ROWS, init_from=tmp_path / "first")
    assert again.fingerprint == first.fingerprint
    begun(tmp_path / "all", ROWS, {"test": 0})
    with pytest.raises(gq.InputError, match="have met every row that could be a test row"):
        begun(tmp_path / "next", ROWS, init_from=tmp_path / "all")


def test_a_start_with_no_record_of_its_rows_needs_its_file(tmp_path):
    first = begun(tmp_path / "first", ROWS[10:])
    (tmp_path / "first" / SPLIT).write_bytes(b"lost")
    ROWS.to_csv(tmp_path / "more.csv", index=False)
    more = read_config(config(tmp_path / "more.csv", init_from=tmp_path / "first"))
    assert shared(plan(more).dataset.test, first.pool) == 0
    (tmp_path / "rows.csv").unlink()
    with pytest.raises(gq.InputError, match="no record of the rows.*gequiv resume"):
        plan(more)


@pytest.mark.costly
def test_a_directory_resumes_with_its_own_split_and_dialect(tmp_path, monkeypatch):
    ROWS[10:].to_csv(path := tmp_path / "rows.csv", index=False, sep=";", decimal=",")
    gq.run_sweep(config(path), tmp_path / "first", report=False)
    ROWS.to_csv(path, index=False, sep=";", decimal=",")
    tables = config(path, init_from=tmp_path / "first")
    results = gq.run_sweep(tables, tmp_path / "second", report=False)
    shutil.rmtree(tmp_path / "first")
    with monkeypatch.context() as later:  # a release with other defaults
        later.setattr(splits, "in_sequence", lambda *_: True)
        later.setattr(delimited, "_fit", lambda _, separator: (separator == ",",))
        resumed = gq.run_sweep(tables, tmp_path / "second", report=False)
    pd.testing.assert_frame_equal(resumed, results)
    ROWS.to_csv(path, index=False)
    pd.testing.assert_frame_equal(gq.run_sweep(tables, tmp_path / "second", report=False), results)
