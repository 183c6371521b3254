"""Work that the release left stopped or finished must come to what the release made of it."""

import io
import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.models.kinds import KindTable
from gequiv.models.runs import runs_of
from gequiv.store.checkpoints import Checkpoints
from tests import oracles
from tests.compatibility import cases
from tests.compatibility.cases import FIXTURES, STOPPED
from tests.compatibility.exports import assert_same_arrays

EXPECTED = json.loads((STOPPED / "expected.json").read_text())
TOLERANCE = 1e-3  # a few steps of training, under another machine's rounding

pytestmark = pytest.mark.filterwarnings("error:The checkpoint")  # no falling back


def marked(name, tmp_path, series):
    """A copy in which the first stored loss is doubled. Starting afresh would lose that mark."""
    folder = shutil.copytree(STOPPED / name, tmp_path / name)
    checkpoints = Checkpoints(folder / series)
    arrays, note = checkpoints.latest()
    history = arrays["state.history"].copy()
    history[0, np.flatnonzero(arrays["state.history_steps"][0])[0], 0] *= 2
    checkpoints.save(arrays | {"state.history": history}, note)
    return folder


def assert_predicts(folder, name):
    for run, wanted in EXPECTED[name]["outputs"].items():
        got = gq.load(folder, run)(cases.table(name)[:3])
        np.testing.assert_allclose(got, wanted, rtol=0, atol=5 * TOLERANCE)


@pytest.mark.costly
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_stopped_sweep_resumes_and_predicts(name, tmp_path):
    folder = marked(name, tmp_path, "checkpoints/pack-0000")
    gq.run_sweep(folder / "config.toml", folder, cases.table(name), report=False)
    for table in ("results", "history"):
        wanted = pd.read_csv(io.StringIO(EXPECTED[name][table]))
        if table == "history":
            wanted.loc[0, "train_loss"] *= 2
        got = pd.read_csv(folder / f"{table}.csv")
        pd.testing.assert_frame_equal(got, wanted, rtol=TOLERANCE, atol=1e-5)
    assert_predicts(folder, name)


@pytest.mark.costly
@pytest.mark.parametrize("name", [name for name in cases.FITS if name != "fit-finished"])
def test_a_stopped_fit_resumes(name, tmp_path):
    result = cases.fit(name, checkpoint_dir=marked(name, tmp_path, "fit"))
    wanted = EXPECTED[name]
    history = {key: np.array(values) for key, values in wanted["history"].items()}
    assert result.penalty == wanted["penalty"]
    if name != "fit-auto":  # there, the mark is on a penalty that is not chosen
        history["train_loss"][0] *= 2
    oracles.assert_close(result.history, history, TOLERANCE)
    oracles.assert_close(result.model(cases.X[:5]), np.array(wanted["outputs"]), TOLERANCE)


def test_a_finished_fit_takes_more_steps(tmp_path):
    folder, name = tmp_path / "fit-finished", "fit-finished"
    checkpoints = Checkpoints(shutil.copytree(STOPPED / name, folder) / "fit")
    assert checkpoints.latest()[0]["state.step"] == [20]
    events = []
    result = cases.fit(name, steps=40, checkpoint_dir=folder, callbacks=[events.append])
    assert (events[0].step > 20, events[-1].step) == (True, 40)
    oracles.assert_close(result.model(cases.X[:5]), np.array(EXPECTED[name]["outputs"]), TOLERANCE)


@pytest.mark.parametrize("name", ["orbits", "classifier"])
def test_a_finished_sweep_predicts_reports_and_exports_as_it_did(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "finished" / name, tmp_path / name)
    assert_predicts(folder, name)
    run, wanted = next(iter(EXPECTED[name]["outputs"].items()))
    assert run in gq.report.write_report(folder).read_text()

    gq.export(folder, tmp_path / "now.npz", run)
    assert_same_arrays(tmp_path / "now.npz", FIXTURES / "exports" / f"{name}.npz")

    exported = bytearray((FIXTURES / "exports" / f"{name}.jax").read_bytes())
    function, rows = jax.export.deserialize(exported), cases.table(name)[:3]
    x = np.column_stack([rows["left"], pd.get_dummies(rows["mood"]), rows["right"]])
    with jax.enable_x64(function.in_avals[0].dtype == "float64"):
        np.testing.assert_allclose(function.call(x), wanted, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("recorded", json.loads((FIXTURES / "run_ids.json").read_text()))
def test_runs_keep_their_ids(recorded):
    runs = runs_of(read_config({"sweep": recorded["sweep"]}), 100, KindTable())
    assert [run.id for run in runs] == recorded["ids"]
