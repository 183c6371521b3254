"""Slips that are easy to make with the public calls. Each gets an error that says what to do."""

import jax.numpy as jnp
import pytest
from flax import nnx

import gequiv as gq

G = gq.groups.symmetric(2)
PAIR, X = G.natural(), jnp.ones((3, 2))
NORM = gq.pure.BatchNorm(PAIR, use_scale=False, use_bias=False)

SLIPS = {
    "Rep.from_permutations.*group, or": lambda: gq.Group([[1, 0]]),
    "built by a method": lambda: gq.Rep(G, [[1, 0]]),
    "Expected a representation": lambda: (G * gq.groups.cyclic(3)).lift(G),
    r"nnx.Rngs\(0\), not 0": lambda: gq.nn.LENLinear(PAIR, PAIR, rngs=0),
    "epsilon must .* not -1": lambda: gq.pure.LayerNorm(PAIR, epsilon=-1),
    "epsilon must .* not -2": lambda: gq.pure.BatchNorm(PAIR, epsilon=-2),
    "epsilon must .* not -3": lambda: gq.pure.Normalizer(PAIR, epsilon=-3),
    "momentum must": lambda: gq.pure.BatchNorm(PAIR, momentum=None),
    "BatchNorm's state": lambda: NORM.apply({}, X, jnp.ones(3, bool)),
    "Did you mean 'classification'": lambda: gq.data.Scaling.fit(
        X, X, PAIR, PAIR, task="clasification"
    ),
    "Expected a path": lambda: gq.load(None),
    "leave out example=": lambda: gq.export("runs", "model.onnx", example=X),
    "by name, as example=": lambda: gq.export(jnp.sin, "model.onnx", X),
    "optimiser such as": lambda: gq.with_matrices("adam", gq.pure.LENLinear(PAIR, PAIR)),
    "must be a function": lambda: gq.load("runs", models={"mine": nnx.Sequential(jnp.sin)}),
    "list of functions": lambda: gq.fit(
        nnx.Linear(2, 2, rngs=nnx.Rngs(0)), X, X, callbacks=[gq.TensorBoard]
    ),
}


@pytest.mark.parametrize("message", SLIPS)
def test_the_error_says_what_to_do(message):
    with pytest.raises(gq.InputError, match=message):
        SLIPS[message]()


def test_a_run_directory_may_lie_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    config = {"data": {"target": "swirl", "test_samples": 10}, "train": {"steps": 1}}
    (run,) = gq.run_sweep(config, "~/study", report=False)["run"]
    assert gq.report.read_results("~/study")["run"].tolist() == [run]
    assert run in gq.report.summarize("~/study")
    with pytest.raises(gq.InputError, match="has no run {'mine'"):
        gq.load("~/study", {"mine": print})
