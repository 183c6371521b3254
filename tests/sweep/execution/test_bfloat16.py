"""A run computes its steps in bfloat16, and all else in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.jax_tools.jaxprs import equations
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import pack_bytes
from gequiv.sweep.planning.plan import plan
from tests.sweep.configs import config
from tests.sweep.packs import first_pack

X = np.random.default_rng(0).normal(size=(80, 6))
Y = np.sin(X).sum(axis=1)


def mixed(rep_in, rep_out, run, rngs):
    def linear(inputs, outputs):
        return nnx.Linear(inputs, outputs, dtype=run.dtype, rngs=rngs)

    body = nnx.Sequential(linear(rep_in.dim, run.width), jnp.tanh, linear(run.width, rep_out.dim))
    return gq.nn.Symmetrize(body, rep_in, rep_out)


def short(rep_in, rep_out, run, rngs):
    options = {"dtype": run.dtype, "param_dtype": run.dtype}
    return gq.nn.GroupAveragedMLP(rep_in, run.width, rep_out, "silu", **options, rngs=rngs)


MODELS = {"mixed": mixed, "short": short}


def halved(train=(), **model):
    return config(model={"dtype": "bfloat16", **model}, train=train)


@pytest.mark.parametrize("kind", ["averaged", "len", "residual", "mixed", "short"])
def test_only_the_layers_are_in_bfloat16(kind):
    tables = {"symmetry": {"group": "C6"}, "model": {"kind": kind, "width": 4, "dtype": "bfloat16"}}
    pack, prepared = first_pack(tables, (X, Y), MODELS)
    state, job = jax.tree.map(lambda leaf: leaf[0], (prepared.first_state, prepared.jobs))
    assert {leaf.dtype.name for leaf in jax.tree.leaves((state, job))} <= {
        "float32",
        "int32",
        "uint32",
    }
    assert (job.rows.y != job.rows.y.astype(jnp.bfloat16)).any()
    program = jax.make_jaxpr(prepared.program.trainer.advance)(state, job, np.int32(1))
    products = [step for step in equations(program) if step.primitive.name == "dot_general"]
    assert any(step.invars[0].aval.dtype == jnp.bfloat16 for step in products)
    assert pack_bytes(prepared.sweep, pack, Hardware.here()) > job.rows.x.nbytes


@pytest.mark.costly
@pytest.mark.parametrize(
    "model",
    [
        {"kind": "mixed"},
        {"kind": "short"},
        {"kind": "averaged", "activation": "relu"},
        {"kind": "averaged", "depth": 2},
        {"kind": "augmented"},
        {"kind": "len", "depth": 2},
        {"kind": "residual"},
    ],
    ids=str,
)
def test_it_trains_near_float32_and_is_measured_loaded_and_exported_in_that(model, tmp_path):
    tables = halved(**model) | {"sweep": {"dtype": ["float32", "bfloat16"]}}
    results = gq.run_sweep(tables, tmp_path / "run", models=MODELS, report=False)
    wanted, got = results["test_mse"]
    assert got != wanted
    assert got == pytest.approx(wanted, rel=0.05)
    if model["kind"] not in ("augmented", "residual"):
        assert results["equivariance_error"].max() < 1e-5
    predict, x = gq.load(tmp_path / "run", results["run"][1], models=MODELS), np.float32(X[:, :2])
    assert predict.config["model"]["dtype"] == "bfloat16"
    assert predict.model(x).dtype == jnp.float32
    gq.export(tmp_path / "run", tmp_path / "f.jax", predict.run, dtype="float32", models=MODELS)
    function = jax.export.deserialize(bytearray((tmp_path / "f.jax").read_bytes()))
    np.testing.assert_allclose(function.call(x), predict(x), atol=1e-5)


@pytest.mark.costly
def test_an_own_model_trains_as_fit_would_and_counts_as_equivariant(tmp_path):
    tables = {
        "data": {"split": "tail", "test": 0, "validation": 20, "scale": "none"},
        "symmetry": {"group": "C6"},
        "model": {"width": 4, "dtype": "bfloat16"},
        "train": {"steps": 10},
        "sweep": {"kind": ["plain", "mixed"]},
    }
    for _ in range(2):  # the second time it is held against its signature
        gq.run_sweep(tables, tmp_path, (X, Y), models=MODELS, report=False)
    predict = gq.load(tmp_path, models=MODELS)
    assert predict.config["model"]["kind"] == "mixed"
    run = gq.Run("mixed", 4, 1, 60, "relu", "adam", 10, 0.0, 0.01, 0, dtype="bfloat16")
    net = mixed(predict.rep_in, predict.rep_out, run, nnx.Rngs(0))
    wanted = gq.fit(net, np.float32(X[:60]), np.float32(Y[:60]), steps=10).model
    pairs = zip(*(jax.tree.leaves(nnx.state(m)) for m in (predict.model, wanted)), strict=True)
    for got, leaf in pairs:
        np.testing.assert_allclose(got, leaf, atol=1e-6)


@pytest.mark.costly
def test_gradients_are_fitted(tmp_path):
    tables = {
        "data": {"inputs": ["x"], "gradients": "slopes"},
        "model": {"width": 4, "activation": "silu"},
        "train": {"steps": 20},
        "sweep": {"dtype": ["float32", "bfloat16"]},
    }
    results = gq.run_sweep(tables, tmp_path, {"x": X, "y": Y, "slopes": np.cos(X)}, report=False)
    wanted, got = results["test_gradient_rmse"]
    assert got == pytest.approx(wanted, rel=0.05)


def test_a_solver_that_needs_float64_takes_it():
    runs = [
        plan(read_config(config(model={"dtype": dtype}, train={"optimizer": "lm"}))).runs
        for dtype in ("float32", "bfloat16")
    ]
    assert runs[0] == runs[1]


def test_a_model_whose_arrays_follow_the_dtype_is_refused():
    def wider(rep_in, rep_out, run, rngs):
        return gq.nn.GroupAveragedMLP(rep_in, len(run.dtype), rep_out, rngs=rngs)

    with pytest.raises(gq.InputError, match="other arrays in bfloat16"):
        plan(read_config(halved(kind="wider")), None, {"wider": wider})


@pytest.mark.slow
def test_it_is_tuned(tmp_path):
    tables = halved(train={"tuning": str(tmp_path / "tuning.json")})
    measured = gq.tune(halved(), tmp_path / "tuning.json")
    assert not measured["verdict"].str.contains("differs").any()
    assert list(gq.run_sweep(tables, tmp_path / "run", report=False)["status"]) == ["done"]


@pytest.mark.slow
def test_the_kind_auto_searches_in_it(tmp_path):
    tables = halved(kind="auto", depth=2) | {"data": {"target": "swirl", "samples": 300}}
    (run,) = gq.run_sweep(tables, tmp_path, report=False).itertuples()
    assert (run.status, run.equivariance_error < 1e-5) == ("done", True)
    assert gq.load(tmp_path).model(np.float32(X[:, :2])).dtype == jnp.float32
