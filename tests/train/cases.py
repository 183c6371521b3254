"""Small models and rows for `fit`, and what its tests ask of any pair of fits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

REP = gq.groups.symmetric(3).natural()
X, X_HELD_OUT = np.random.default_rng(0).normal(size=(2, 60, 3)).astype(np.float32)
Y, Y_HELD_OUT = (np.sin(x).sum(axis=1, keepdims=True) for x in (X, X_HELD_OUT))
HELD_OUT = X_HELD_OUT, Y_HELD_OUT
WEIGHTS = np.random.default_rng(1).integers(0, 4, 60)


def averaged():
    return gq.nn.GroupAveragedMLP(REP, 3, activation="silu", rngs=nnx.Rngs(0))


def dense(outputs=1):
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.Linear(3, 4, rngs=rngs), jnp.tanh, nnx.Linear(4, outputs, rngs=rngs))


def stateful():
    rngs = nnx.Rngs(0)
    first = nnx.Linear(3, 8, use_bias=False, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), jnp.tanh
    return nnx.Sequential(*first, nnx.Dropout(0.1, rngs=rngs), nnx.Linear(8, 1, rngs=rngs))


def jitter(key, x, y):
    return x + 0.1 * jax.random.normal(key, x.shape, x.dtype), y


def weights_of(result):
    return nnx.state(result.model, nnx.Any(nnx.Param, nnx.BatchStat))


def assert_same_fit(got, wanted, tolerance=0):
    assert list(got.history) == list(wanted.history)
    oracles.assert_close(weights_of(got), weights_of(wanted), tolerance)
    oracles.assert_close(got.history, wanted.history, tolerance)


def assert_resumes_exactly(fit, folder, sigterm_after):
    """`fit(**more)` is stopped after its first checkpoint, and called again."""
    sigterm_after(1)
    with pytest.raises(gq.Interrupted, match="after saving a checkpoint"):
        fit(checkpoint_dir=folder, checkpoint_every=0)
    assert_same_fit(fit(checkpoint_dir=folder), fit())
