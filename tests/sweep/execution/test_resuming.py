"""What the manual promises of a sweep that is run again."""

import shutil
import sys

import pandas as pd
import pytest

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from tests.sweep.configs import config

TABLES = ("results.csv", "history.csv")


def sweep(tables, folder):
    return gq.run_sweep(tables, folder, report=False).set_index("run")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    sweep(config(seed=[0, 1, 2]), folder := tmp_path_factory.mktemp("finished") / "run")
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def lines(count):
    return lambda content: b"".join(content.splitlines(keepends=True)[:count])


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "damage",
    [
        None,
        lambda content: b"",
        lambda content: bytes(len(content)),
        lambda content: content[:-3],  # still a number, but another
        lambda content: content.replace(b",", b";"),
        lines(3),
    ],
)
def test_a_damaged_table_names_the_command_that_mends_it(copy, monkeypatch, name, damage):
    whole = (path := copy / name).read_bytes()
    path.write_bytes(damage(whole)) if damage else path.unlink()
    with pytest.raises(gq.InputError, match=f"{name} is .*`gequiv resume .*run.?` rewrites it"):
        gq.report.write_report(copy)
    monkeypatch.delattr(Checkpoints, "start_save")  # nothing is trained again
    sweep(copy / "config.toml", copy)
    assert path.read_bytes() == whole


def test_without_orbax_the_cause_is_named_and_nothing_is_rewritten(copy, monkeypatch):
    before = {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}
    monkeypatch.setitem(sys.modules, "orbax.checkpoint", None)
    for seeds in ([0, 1, 2], [0, 1, 2, 3]):
        with pytest.raises(gq.StorageError, match="Orbax, which cannot be imported"):
            sweep(config(seed=seeds), copy)
    with pytest.raises(gq.StorageError, match="Orbax, which cannot be imported"):
        gq.load(copy)
    assert {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()} == before


def test_another_directorys_results_are_not_taken_for_its_own(copy):
    results = pd.read_csv(copy / "results.csv")
    results.assign(run=["r0", "r1", "r2"]).to_csv(copy / "results.csv", index=False)
    with pytest.raises(gq.InputError, match="run r0 is not one of this directory's"):
        gq.report.summarize(copy)


def test_a_default_may_be_written_out_and_added_to(copy, finished):
    before = gq.report.read_results(finished).set_index("run")
    with pytest.raises(gq.InputError, match=r"learning_rate was not set and is now 0\.01"):
        sweep(config(seed=[0, 1, 2], learning_rate=[0.01]), copy)
    after = sweep(config(seed=[0, 1, 2], learning_rate=[0.01, 0.03]), copy)
    assert len(after) == 6
    pd.testing.assert_frame_equal(after.loc[before.index], before, check_exact=True)


def test_a_stopped_sweep_may_be_extended(finished, tmp_path, sigterm_after):
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        sweep(config(train={"checkpoint_every": 0}, seed=[0, 1, 2]), tmp_path)
    after = sweep(config(seed=[0, 1, 2, 3, 4, 5]), tmp_path)
    before = gq.report.read_results(finished).set_index("run")
    assert list(after["status"]) == ["done"] * 6
    pd.testing.assert_frame_equal(after.loc[before.index], before, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "train",
    [
        {"optimizer": "adamw", "batch_size": 8, "patience": 5, "learning_rate": 0.3},
        {"penalty": "auto"},
    ],
)
def test_stopping_changes_no_byte(tmp_path, sigterm_after, train):
    tables = config(model={"kind": "augmented"}, train=train | {"steps": 60, "checkpoint_every": 0})
    sweep(tables, tmp_path / "calm")
    sigterm_after(1)
    with pytest.raises(gq.Interrupted):
        sweep(tables, tmp_path / "stopped")
    sweep(tables, tmp_path / "stopped")
    for name in TABLES:
        assert (tmp_path / "stopped" / name).read_bytes() == (tmp_path / "calm" / name).read_bytes()


def starting_from(folder):
    return config(train={"init_from": str(folder)}, seed=[0, 1, 2])


@pytest.fixture(scope="module")
def started(finished, tmp_path_factory):
    folder = tmp_path_factory.mktemp("started")
    return folder, sweep(starting_from(finished), folder)


@pytest.fixture
def further(started, tmp_path):
    """A directory whose runs started from those of `copy`, and its results."""
    return shutil.copytree(started[0], tmp_path / "further"), started[1]


@pytest.mark.parametrize("other", [config({"noise": 0.3}, seed=[0, 1, 2]), config(seed=[7, 8, 9])])
def test_other_weights_under_the_same_init_from_are_refused(copy, further, other):
    folder, first = further
    shutil.rmtree(copy)
    sweep(other, copy)
    with pytest.raises(gq.InputError, match="holds other weights than this directory started from"):
        sweep(starting_from(copy), folder)
    shutil.rmtree(copy)
    pd.testing.assert_frame_equal(sweep(starting_from(copy), folder), first)


def test_a_better_run_in_init_from_is_pointed_out(copy, further):
    folder, first = further
    best = sweep(config(seed=[0, 1, 2], steps=[20, 200]), copy)["val_loss"].idxmin()
    with pytest.warns(UserWarning, match=f"best run of init_from is {best} by now"):
        pd.testing.assert_frame_equal(sweep(starting_from(copy), folder), first)
