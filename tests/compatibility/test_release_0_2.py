"""What release 0.2 stored must open in every later one. Never regenerate the fixtures."""

import copy
import json
import shutil
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.text import read_toml
from tests import oracles
from tests.compatibility import cases_0_2 as cases
from tests.compatibility.cases_0_2 import FIXTURES, MODELS, expected
from tests.compatibility.exports import assert_same_arrays

TOLERANCE = 1e-3  # a few steps of training, under another machine's rounding


@pytest.fixture(autouse=True)
def _no_doubts():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*kept as two categories")
        warnings.filterwarnings("error", "The checkpoint")  # no falling back
        yield


def copied(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def marked(name, tmp_path, series):
    """A copy in which the first stored loss is doubled. Starting afresh would lose that mark."""
    folder = copied(f"stopped/{name}", tmp_path)
    checkpoints = Checkpoints(folder / series)
    arrays, note = checkpoints.latest()
    history = arrays["state.history"].copy()
    history[0, np.flatnonzero(arrays["state.history_steps"][0])[0], 0] *= 2
    checkpoints.save(arrays | {"state.history": history}, note)
    return folder


def data_file(name):
    return FIXTURES / cases.SWEEPS[name]["data"]["path"]


def resume(folder, name):
    """As `gequiv resume --data` does. The tuning file is no longer where the config says."""
    config = read_toml(folder / "config.toml")
    config["data"]["path"] = str(data_file(name))
    gq.run_sweep(config, folder, models=MODELS, report=False)


def assert_predicts(folder, name, tolerance):
    rows = cases.GEOMETRIES if name == "molecule" else data_file(name)
    for run, wanted in expected("outputs")[name].items():
        got = gq.load(folder, run, models=MODELS).predict(rows)[:4]
        pd.testing.assert_frame_equal(
            got, pd.DataFrame(wanted), check_dtype=False, rtol=0, atol=tolerance
        )


def assert_has_tables(folder, name, tolerance, mark=1):
    for file in sorted((FIXTURES / "finished" / name).glob("*.csv")):
        got, wanted = pd.read_csv(folder / file.name), pd.read_csv(file)
        if file.stem == "history":
            wanted.loc[0, "train_loss"] *= mark
        pd.testing.assert_frame_equal(got, wanted, rtol=tolerance, atol=tolerance / 100)


@pytest.mark.costly
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_finished_sweep_predicts_and_is_summarised(name, tmp_path):
    folder = copied(f"finished/{name}", tmp_path)
    assert_predicts(folder, name, 2e-5)
    assert gq.report.summarize(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_finished_sweep_rewrites_its_tables(name, tmp_path):
    folder = copied(f"finished/{name}", tmp_path)
    for file in folder.glob("*.csv"):
        file.unlink()
    resume(folder, name)
    assert_has_tables(folder, name, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", cases.SWEEPS)
def test_a_stopped_sweep_resumes_and_predicts(name, tmp_path):
    folder = marked(name, tmp_path, "checkpoints/pack-0000")
    resume(folder, name)
    assert_has_tables(folder, name, TOLERANCE, mark=2)
    assert_predicts(folder, name, TOLERANCE)


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="it was tuned for a CPU")
def test_a_tuning_file_still_knows_its_program(tmp_path):
    name = "tuned-residual"
    config = copy.deepcopy(cases.SWEEPS[name])
    config["data"]["path"] = str(data_file(name))
    config["train"]["tuning"] = str(shutil.copy(FIXTURES / "tuning.json", tmp_path))
    gq.run_sweep(config, tmp_path / name, report=False)
    now, then = (
        json.loads((parent / name / "manifest.json").read_text())["packs"][0]["tuned"]
        for parent in (tmp_path, FIXTURES / "finished")
    )
    assert now == then


@pytest.mark.slow
def test_a_stopped_fit_resumes(tmp_path):
    result, wanted = cases.fit(checkpoint_dir=marked("fit", tmp_path, "fit")), expected("fit")
    history = {key: np.array(values) for key, values in wanted["history"].items()}
    history["train_loss"][0] *= 2
    oracles.assert_close(result.history, history, TOLERANCE)
    oracles.assert_close(result.model(cases.STATES)[:5], np.array(wanted["outputs"]), TOLERANCE)


@pytest.mark.slow
def test_a_finished_fit_with_patience_takes_more_steps(tmp_path):
    events = []
    folder = copied("finished/fit", tmp_path)
    result = cases.fit(checkpoint_dir=folder, steps=32, callbacks=[events.append])
    assert (events[0].step > 24, events[-1].step) == (True, 32)
    wanted = np.array(expected("longer fit")["outputs"])
    oracles.assert_close(result.model(cases.STATES)[:5], wanted, TOLERANCE)


def test_saved_layers_keep_their_layouts(tmp_path):
    abstract = nnx.eval_shape(lambda: cases.Layers(nnx.Rngs(0)))
    model = gq.restore_model(abstract, copied("model", tmp_path))
    wanted = {name: np.array(values) for name, values in expected("model").items()}
    oracles.assert_close(nnx.jit(cases.Layers.outputs)(model), wanted, 1e-4)


@pytest.mark.parametrize("name", expected("fingerprints"))
def test_a_representation_opens_from_json(name):
    rep = gq.Rep.from_json((FIXTURES / "representations" / f"{name}.json").read_text())
    built = cases.representations()[name]
    assert (rep, rep.fingerprint) == (built, expected("fingerprints")[name])
    np.testing.assert_allclose(rep.generator_matrices(), built.generator_matrices(), atol=1e-12)


def test_a_molecule_exports_as_it_did(tmp_path, x64):
    gq.export(copied("finished/molecule", tmp_path), tmp_path / "now.npz")
    assert_same_arrays(tmp_path / "now.npz", FIXTURES / "exports" / "molecule.npz")

    (predicted,) = expected("outputs")["molecule"].values()
    energies, forces = np.hsplit(pd.DataFrame(predicted).to_numpy(), [1])
    exported = bytearray((FIXTURES / "exports" / "molecule.jax").read_bytes())
    got, pull_back = jax.vjp(jax.export.deserialize(exported).call, cases.GEOMETRIES)
    np.testing.assert_allclose(got, energies, rtol=0, atol=1e-9)
    np.testing.assert_allclose(pull_back(-np.ones((2, 1)))[0].reshape(2, 9), forces, atol=1e-9)


def test_a_brax_checkpoint_keeps_its_representations():
    (file,) = FIXTURES.glob("brax/*/ppo_network_config.json")
    texts = json.loads(json.loads(file.read_text())["network_factory_kwargs"]["symmetry"])
    observations = {key: gq.Rep.from_json(text) for key, text in texts["observations"].items()}
    assert (observations, gq.Rep.from_json(texts["actions"])) == (cases.OBSERVATIONS, cases.ACTIONS)


def test_a_brax_policy_loads(tmp_path):
    checkpoint = pytest.importorskip("brax.training.agents.ppo.checkpoint")
    from gequiv.interop.brax import make_ppo_networks

    (folder,) = copied("brax", tmp_path).iterdir()
    x = {key: cases.made_up(4, rep.dim) for key, rep in cases.OBSERVATIONS.items()}
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):  # for Brax
        actions, _ = checkpoint.load_policy(folder, make_ppo_networks)(x, jax.random.key(0))
    oracles.assert_close(actions, np.array(expected("brax")), 1e-4)


@pytest.mark.costly
def test_another_model_is_refused_by_what_the_release_recorded(tmp_path):
    def bent(*given):
        model = MODELS["normed"](*given)
        model.layers[2] = lambda x: jnp.tanh(1.01 * x)
        return model

    with pytest.raises(gq.InputError, match="another function"):
        gq.load(copied("finished/own", tmp_path), models={"normed": bent})

    layers = nnx.eval_shape(lambda: cases.Layers(nnx.Rngs(0)))
    layers.norm = gq.nn.BatchNorm(layers.norm.rep, epsilon=0.1)
    with pytest.raises(gq.InputError, match=r"norm\.epsilon was 1e-05"):
        gq.restore_model(layers, copied("model", tmp_path))


@pytest.mark.costly
def test_a_fit_with_another_activation_is_refused(tmp_path, monkeypatch):
    model = cases.Energy(nnx.Rngs(0))
    rep = model.potential.rep_in
    model.potential = gq.nn.LEN(rep, [2 * rep], activation="relu", rngs=nnx.Rngs(0))
    monkeypatch.setattr(cases, "Energy", lambda rngs: model)
    with pytest.raises(gq.InputError, match="activation was tanh, and is now relu"):
        cases.fit(checkpoint_dir=copied("stopped/fit", tmp_path))
