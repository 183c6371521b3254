"""What release 0.3 stored must open in every later one. Never regenerate the fixtures."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.compatibility import cases_0_3 as cases
from tests.compatibility.cases_0_3 import FIXTURES, expected
from tests.compatibility.exports import assert_same_arrays

TOLERANCE = 1e-3  # a few steps of training, under another machine's rounding

pytestmark = pytest.mark.filterwarnings("error:The checkpoint")  # no falling back


def copied(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def assert_as_stored(got, wanted, tolerance):
    oracles.assert_close(got, {key: np.array(values) for key, values in wanted.items()}, tolerance)


@pytest.mark.costly
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_finished_sweep_predicts_and_is_summarised(name, tmp_path):
    folder = copied(f"finished/{name}", tmp_path)
    assert_as_stored(cases.outputs(name, folder), expected("outputs")[name], 2e-5)
    assert gq.report.summarize(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_stopped_sweep_goes_on_where_it_was(name, tmp_path):
    folder, events = copied(f"stopped/{name}", tmp_path), []
    cases.sweep(name, folder, callbacks=[events.append])
    assert sorted([event.run, event.step] for event in events) == expected("resumed")[name]
    for table in ("results.csv", "history.csv"):
        got, wanted = (pd.read_csv(at / table) for at in (folder, FIXTURES / "finished" / name))
        pd.testing.assert_frame_equal(got, wanted, rtol=TOLERANCE, atol=TOLERANCE / 100)
    assert_as_stored(cases.outputs(name, folder), expected("outputs")[name], TOLERANCE)


@pytest.mark.slow
def test_a_later_run_knows_the_rows_that_a_directory_has_met(tmp_path):
    earlier = copied("finished/penalised", tmp_path)
    split = np.load(earlier / "checkpoints" / "split.npz")
    tested = set(cases.started_from(earlier, tmp_path / "later"))
    assert len(tested) == 10
    assert tested.isdisjoint([*split["training"], *split["validation"]])


def test_a_sum_of_nets_exports_as_it_did(tmp_path):
    gq.export(copied("finished/auto", tmp_path), tmp_path / "now.npz")
    assert_same_arrays(tmp_path / "now.npz", FIXTURES / "auto.npz")


@pytest.mark.slow
def test_a_stopped_fit_goes_on_where_it_was(tmp_path):
    events, wanted = [], expected("fit")
    result = cases.fit(checkpoint_dir=copied("stopped/fit", tmp_path), callbacks=[events.append])
    assert [event.step for event in events] == expected("resumed")["fit"]
    assert_as_stored(result.history | {"outputs": result.model(cases.PAIRS[:5])}, wanted, TOLERANCE)


def test_a_finished_fit_restores_its_average(tmp_path):
    model = gq.restore_model(cases.energy(), copied("finished/fit", tmp_path))
    oracles.assert_close(model(cases.PAIRS[:5]), np.array(expected("fit")["outputs"]), 2e-5)


@pytest.mark.costly
def test_saved_layers_keep_their_layouts(tmp_path):
    abstract = nnx.eval_shape(lambda: cases.Layers(nnx.Rngs(0)))
    model = gq.restore_model(abstract, copied("model", tmp_path))
    assert_as_stored(nnx.jit(cases.Layers.outputs)(model), expected("model"), 1e-4)


def test_pickles_open():
    *layers, found = pickle.loads((FIXTURES / "new.pickle").read_bytes())
    assert layers == cases.pickled()
    assert found.rough[0].declaration == {"cycles": [["x[0]", "x[1]"]]}


def test_a_pickled_estimator_predicts():
    pytest.importorskip("sklearn")
    regressor = pickle.loads((FIXTURES / "regressor.pickle").read_bytes())
    oracles.assert_close(regressor.predict(cases.PAIRS[:5]), np.array(expected("regressor")), 2e-5)
