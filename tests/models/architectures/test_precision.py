"""The precision of an own model's products. A CPU ignores it, so the tests read the traces."""

import re
from collections import Counter

import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.sweep.planning.plan import plan
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.problem import Mode
from tests.sweep.configs import config


def linear(rep_in, rep_out, run, rngs):
    return nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs)


def tiled(rep_in, rep_out, run, rngs):
    options = {"precision": None, "implementation": "tiled", "rngs": rngs}
    return gq.nn.GroupAveragedMLP(rep_in, run.width, rep_out, **options)


def tables(precision):
    return config(model={"kind": "mine", "precision": precision})


def precisions(text):
    """Those of the products in a StableHLO module."""
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    return {(re.findall(r"precision = \[(\w+)", line) or ["DEFAULT"])[0] for line in products}


def noting(seen):
    """A kind of model that notes JAX's default precision at each call."""

    class Noting(nnx.Linear):
        def __call__(self, x):
            seen.append(jax.config.jax_default_matmul_precision)
            return super().__call__(x)

    return lambda rep_in, rep_out, run, rngs: Noting(rep_in.dim, rep_out.dim, rngs=rngs)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rough")
    gq.run_sweep(tables("high"), folder, models={"mine": linear}, report=False)
    return folder


@pytest.mark.parametrize("precision", ["highest", "high"])
@pytest.mark.parametrize("factory", [linear, tiled])
def test_a_training_step_takes_the_runs_precision(factory, precision):
    sweep = plan(read_config(tables(precision)), models={"mine": factory})
    (run,) = sweep.runs
    problem, weights = sweep.problem(run, False), sweep.architecture(run).first_weights(0)
    batch = Batch(*np.ones((2, 8, 2), np.float32))
    step = jax.jit(jax.grad(lambda weights: problem.losses(weights, batch, Mode())[0][0]))
    used = precisions(step.lower(weights).as_text())
    assert precision.upper() in used
    assert "DEFAULT" not in used


def test_the_signature_is_blind_to_the_runs_precision():
    sweeps = (
        plan(read_config(tables(name)), models={"mine": linear}) for name in ("highest", "high")
    )
    first, second = (sweep.architecture(sweep.runs[0]).signature(np.eye(2)) for sweep in sweeps)
    assert first == second


def test_predictions_and_exports_take_the_runs_precision(rough, tmp_path):
    predict = jax.jit(gq.load(rough, models={"mine": linear}))
    assert precisions(predict.lower(np.ones((3, 2), np.float32)).as_text()) == {"HIGH"}
    gq.export(rough, tmp_path / "a.jax", models={"mine": linear})
    exported = jax.export.deserialize(bytearray((tmp_path / "a.jax").read_bytes()))
    assert precisions(exported.mlir_module()) == {"HIGH"}


def test_a_run_is_checked_for_export_at_the_highest_precision(rough, tmp_path):
    pytest.importorskip("onnxruntime")
    models = {"mine": noting(seen := [])}
    gq.load(rough, models=models)
    loading = len(seen)
    gq.export(rough, tmp_path / "a.onnx", models=models)
    assert set(seen[2 * loading :]) == {"highest"}


def test_the_dtype_of_an_export_is_chosen_at_the_highest_precision(rough, tmp_path):
    models = {"mine": noting(seen := [])}
    gq.export(rough, tmp_path / "a.jax", models=models, dtype="float32")
    given = len(seen)
    gq.export(rough, tmp_path / "a.jax", models=models)
    assert set(Counter(seen[given:]) - Counter(seen[:given])) == {"highest"}


def test_a_module_is_checked_for_export_at_the_highest_precision(tmp_path):
    pytest.importorskip("onnxruntime")
    rep = gq.groups.symmetric(2).natural()
    module = noting(seen := [])(rep, rep, None, nnx.Rngs(0))
    gq.export(module, tmp_path / "a.onnx", example=np.ones((3, 2)))
    assert set(seen) == {"highest"}
