import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles
from tests.ops.layers import random_params

REAL = np.array([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]], bool)


def one_set(params, x):
    (centred, shared), mean = oracles.doubled(params["kernel"]), x.mean(axis=0)
    return (x - mean) @ centred + mean @ shared + params["bias"]


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-5), ({"param_dtype": jnp.complex64}, 1e-5), ({"dtype": jnp.bfloat16}, 3e-2)],
)
def test_each_padded_set_is_mapped_as_if_it_were_alone(options, tolerance):
    layer, rng = gq.pure.SetLinear(3, 2, **options), np.random.default_rng(0)
    params, x = random_params(layer, rng), rng.normal(size=(4, 4, 3))
    out = np.asarray(layer.apply(params, np.where(REAL[..., None], x, np.nan), REAL))
    assert not out[~REAL].any()
    for row in range(3):
        oracles.assert_close(out[row, REAL[row]], one_set(params, x[row, REAL[row]]), tolerance)
    oracles.assert_close(layer.apply(params, x[0]), one_set(params, x[0]), tolerance)


def test_padding_never_reaches_a_derivative():
    layer, rng = gq.pure.SetLinear(3, 2), np.random.default_rng(0)
    params, x = random_params(layer, rng), rng.normal(size=(4, 3))
    hessian = jax.jit(jax.hessian(lambda *given: jnp.sin(layer.apply(*given)).sum()))
    padded = np.where(REAL[1, :, None], x, np.nan)
    oracles.assert_close(hessian(params, padded, REAL[1]), hessian(params, x[REAL[1]]), 1e-5)


@pytest.mark.parametrize("distinct", [1, 30])
def test_first_weights_keep_the_variance(distinct):
    layer = gq.nn.SetLinear(100, 100, rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(200, distinct, 100))
    assert np.var(layer(np.broadcast_to(x, (200, 30, 100)))) == pytest.approx(1, abs=0.1)


def test_the_fronts_agree():
    layer, x = gq.nn.SetLinear(3, 2, rngs=nnx.Rngs(0)), np.arange(48.0).reshape(4, 4, 3)
    got = gq.linen.SetLinear(3, 2).apply({"params": layer.params}, x, mask=REAL)
    oracles.assert_close(got, jax.vmap(layer)(x, REAL), 1e-6)


@pytest.mark.parametrize(
    ("shape", "mask", "message"),
    [
        ((3,), None, r"\(\.\.\., elements, 3\)"),
        ((4, 2), None, r"\(\.\.\., elements, 3\)"),
        ((4, 5, 3), REAL, r"one entry for each element.*\(4, 5\)"),
        ((4, 4, 3), np.where(REAL, 0, -np.inf), "other than 0 and 1"),
        ((4, 4, 3), REAL[..., None], "one entry for each element"),
    ],
)
def test_a_wrong_shape_is_refused(shape, mask, message):
    with pytest.raises(gq.InputError, match=message):
        gq.nn.SetLinear(3, 2, rngs=nnx.Rngs(0))(np.ones(shape), mask)
