"""Checkpoints, saved models and run directories in a bucket. A local twin is the oracle."""

import sys
import threading
from contextlib import ExitStack

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.cli.resuming import stored_config
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.files import location
from gequiv.store.writers import TOKEN, Writer
from tests.sweep.configs import config, table, table_config

REFUSED = "400 Bad Request"  # which the client itself does not try again
X = np.random.default_rng(0).normal(size=(64, 3))


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    is_local = request.param == "disk"
    return location(tmp_path / "a" if is_local else request.getfixturevalue("bucket").url + "/a")


def net(seed=0):
    return gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 4, rngs=nnx.Rngs(seed))


def save(series, number):
    series.save({"weights": np.full(100, number)}, {"number": number})


def newest(folder):
    arrays, note = Checkpoints(folder).latest()
    assert (arrays["weights"] == note["number"]).all()
    return note["number"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_last_two_are_kept(folder):
    series = Checkpoints(folder)
    for number in range(4):
        save(series, number)
    assert (names(folder), newest(folder)) == (["00000003", "00000004"], 3)


@pytest.mark.parametrize("checks", range(3))
@pytest.mark.filterwarnings("error")
def test_a_writer_that_is_overtaken_anywhere_in_a_save_spoils_nothing(folder, checks, monkeypatch):
    """The newer one comes just after the older has looked for the n-th time, and saves at once."""
    older, newer = Writer(folder), Writer(folder)
    look, looks = Writer.require_newest, []

    def overtake_after_looking(writer):
        look(writer)
        looks.append(writer)
        if writer is older and len(looks) == 3 + checks + 1:
            held.enter_context(newer.holding())
            series = Checkpoints(folder, newer)
            series.latest()
            save(series, 7)

    monkeypatch.setattr(Writer, "require_newest", overtake_after_looking)
    with ExitStack() as held:
        held.enter_context(older.holding())
        series = Checkpoints(folder, older)
        save(series, 1)
        with pytest.raises(gq.StorageError, match="newer process has taken over"):
            [save(series, number) for number in (2, 3)]
        assert (folder / TOKEN).read_bytes() == newer.token.encode()
    assert (newest(folder), TOKEN in names(folder)) == (7, False)


def test_a_failed_upload_is_tried_again(bucket):
    series, failed = Checkpoints(location(bucket.url)), set()

    def fail_once(method, path):
        is_new = method == "PUT" and path not in failed
        failed.add(path if is_new else "")
        return REFUSED if is_new else None

    bucket.on_request = fail_once
    save(series, 1)
    assert ("00000001/gequiv-checkpoint" in failed, newest(series.directory)) == (True, 1)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("file", ["_METADATA", "gequiv-checkpoint"])
def test_an_upload_that_keeps_failing_leaves_the_last_checkpoint(bucket, file):
    folder = location(bucket.url + "/a")
    save(series := Checkpoints(folder), 1)
    bucket.on_request = lambda method, path: method == "PUT" and path.endswith(file) and REFUSED
    with pytest.raises(gq.StorageError, match=r"Could not write s3://.*4 tries.*intact"):
        save(series, 2)
    bucket.on_request = lambda method, path: None
    assert newest(folder) == 1
    (series := Checkpoints(folder)).latest()
    save(series, 3)
    assert (names(folder), newest(folder)) == (["00000001", "00000003"], 3)


def test_a_bucket_that_does_not_answer_is_not_taken_for_an_empty_one(bucket):
    save(Checkpoints(folder := location(bucket.url + "/a")), 1)
    bucket.on_request = lambda method, path: REFUSED
    for call in (Checkpoints(folder).latest, lambda: gq.load(str(folder))):
        with pytest.raises(gq.StorageError, match="Could not (list|read) s3://"):
            call()


def test_a_damaged_checkpoint_is_set_aside(bucket):
    series = Checkpoints(folder := location(bucket.url + "/a"))
    for number in (1, 2):
        save(series, number)
    bucket.files.pipe_file(f"{folder}/00000002/state/manifest.ocdbt", b"")
    series = Checkpoints(folder)
    with pytest.warns(UserWarning, match="s3://.*00000002 is damaged"):
        assert series.latest()[1] == {"number": 1}
    save(series, 3)
    assert names(folder) == ["00000001", "00000002.damaged", "00000003"]


@pytest.mark.costly
def test_a_fit_trains_on_while_an_upload_hangs(bucket):
    trained, hung = threading.Event(), []

    def hang(method, path):
        if method == "PUT" and path.endswith("gequiv-begun"):
            hung.append(trained.wait(120))

    bucket.on_request = hang
    settings = {"steps": 300, "batch_size": 8, "progress": False}
    saving = {"checkpoint_dir": bucket.url + "/fit", "checkpoint_every": 0}
    callbacks = [lambda event: event.is_last and trained.set()]
    result = gq.fit(net(), X, X.max(axis=1), callbacks=callbacks, **settings, **saving)
    assert set(hung) == {True}
    alone = gq.fit(net(), X, X.max(axis=1), **settings).model
    for model in (result.model, gq.restore_model(net(1), bucket.url + "/fit")):
        jax.tree.map(np.testing.assert_array_equal, nnx.state(model), nnx.state(alone))


@pytest.mark.costly
def test_a_sweep_trains_its_other_packs_while_an_upload_hangs(bucket):
    ended, trained, hung = [], threading.Event(), []

    def count(event):
        ended.extend([event.run] * event.is_last)
        return len(ended) == 3 and trained.set()

    def hang(method, path):
        if path.endswith("gequiv-begun") and method == "PUT":
            hung.append(trained.wait(120))

    bucket.on_request = hang
    tables = config(activation=["relu", "tanh", "silu"])
    results = gq.run_sweep(tables, bucket.url + "/run", callbacks=[count], report=False)
    assert (hung, set(results["status"])) == ([True] * 3, {"done"})


def test_a_saved_model(bucket):
    for seed in (1, 2):
        gq.save_model(net(seed), bucket.url + "/net/")
    np.testing.assert_array_equal(gq.restore_model(net(), bucket.url + "/net")(X), net(2)(X))
    bucket.files.pipe_file(bucket.url + "/mine/notes", b"mine")
    with pytest.raises(gq.InputError, match="is not a saved model"):
        gq.save_model(net(), bucket.url + "/mine")
    with pytest.raises(gq.InputError, match="holds other files"):
        gq.run_sweep(config(), bucket.url + "/mine")


@pytest.mark.costly
@pytest.mark.parametrize("scheme", ["s3", "memory", "file"])
def test_a_run_directory_serves_as_a_local_one_does(scheme, request, tmp_path):
    root = request.getfixturevalue("bucket").url if scheme == "s3" else f"{scheme}://{tmp_path}"
    url, local = f"{root}/a run", tmp_path / "local"
    table().to_csv(tmp_path / "t.csv", index=False)
    tables = table_config(tmp_path / "t.csv", kind=["plain", "averaged"])
    pd.testing.assert_frame_equal(gq.run_sweep(tables, url), gq.run_sweep(tables, local))
    assert names(location(url)) == names(local)
    assert names(location(url) / "figures") == names(local / "figures")
    assert gq.report.summarize(url) == gq.report.summarize(local)
    assert stored_config(url, None, []) == stored_config(local, None, [])
    np.testing.assert_array_equal(gq.load(url)(table()), gq.load(local)(table()))
    gq.export(url, tmp_path / "net.npz")
    assert "W0" in np.load(tmp_path / "net.npz")

    def continued(start, out):
        more = table_config(tmp_path / "t.csv") | {"train": {"steps": 5, "init_from": str(start)}}
        return gq.run_sweep(more, out, report=False)["test_mse"][0]

    assert continued(url, f"{root}/more") == continued(local, tmp_path / "further")


@pytest.mark.costly
def test_a_refused_sweep_does_not_stop_the_one_that_runs(folder):
    def mistake(event):
        if event.is_last:
            with pytest.raises(gq.InputError, match="holds other work"):
                gq.run_sweep(config(model={"width": 5}), str(folder))

    results = gq.run_sweep(config(), str(folder), callbacks=[mistake], report=False)
    assert results["status"].tolist() == ["done"]


@pytest.mark.costly
def test_a_manifest_that_lands_late_is_not_matched_with_anothers_checkpoints(tmp_path):
    for name, seed in (("older", 0), ("newer", 1)):
        gq.run_sweep(config(seed=[seed]), tmp_path / name, report=False)
    (tmp_path / "older/manifest.json").replace(tmp_path / "newer/manifest.json")
    with pytest.raises(gq.InputError, match="holds other runs than the manifest lists"):
        gq.run_sweep(config(seed=[0]), tmp_path / "newer")


def test_a_long_wait_and_a_refused_deletion_are_mentioned(bucket, monkeypatch):
    series = Checkpoints(location(bucket.url + "/a"))
    monkeypatch.setattr("gequiv.store.uploads.PATIENCE_SECONDS", 0)
    bucket.on_request = lambda method, path: method in ("POST", "DELETE") and "403 Forbidden"
    with pytest.warns(UserWarning, match="Still saving to s3|Older checkpoints stay") as caught:
        [save(series, number) for number in range(3)]
    assert {str(warning.message)[:5] for warning in caught} == {"Still", "Older"}
    assert newest(series.directory) == 2


def test_tensorboard_logs(bucket, tmp_path, monkeypatch):
    pytest.importorskip("tensorboardX")
    monkeypatch.setattr("gequiv.train.records.tensorboard.time", type("", (), {"time": lambda: 1}))
    logs = [gq.TensorBoard(bucket.url + "/logs"), gq.TensorBoard(tmp_path)]
    gq.fit(net(), X, X.max(axis=1), steps=30, callbacks=logs)
    (file,) = tmp_path.iterdir()
    assert bucket.read(f"logs/{file.name}") == file.read_bytes()


def test_a_bucket_that_does_not_exist(bucket):
    with pytest.raises(gq.InputError, match="Cannot write in s3://.*does not exist"):
        gq.run_sweep(config(), bucket.url + "x/run")


def test_faulty_urls(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(gq.InputError, match="Install it with: pip install gcsfs$"):
        gq.load("gs://bucket/run")
    with pytest.raises(gq.InputError, match="Cannot open s4://a.*not known"):
        gq.save_model(net(), "s4://a")
    with pytest.raises(gq.InputError, match="wildcards"):
        gq.save_model(net(), "memory://run[1]")
    with pytest.raises(gq.InputError, match="lost a slash.*'s3://a/b'"):
        gq.load(type(tmp_path)("s3://a/b"))
