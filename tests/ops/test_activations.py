import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import gequiv as gq
from gequiv.ops.activations import ACTIVATIONS, canonical, resolve
from gequiv.ops.commuting import commutes
from tests import oracles

FORMULAS = {
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "hard_tanh": lambda x: np.clip(x, -1, 1),
    "hard_sigmoid": lambda x: np.interp(x, [-1, 1], [0, 1]),
    "hat": lambda x: np.interp(x, [-1, 0, 1], [0, 1, 0]),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "erf": special.erf,
    "softplus": lambda x: np.logaddexp(x, 0),
    "silu": lambda x: x * special.expit(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "gelu": lambda x: x * special.ndtr(x),
    "celu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "x_erf": lambda x: x * special.erf(x),
    "tanh_softplus": lambda x: np.tanh(np.logaddexp(x, 0)),
    "bump": lambda x: np.exp(1 - 1 / np.maximum(1 - x**2, 1e-9)),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_follow_the_formula_and_slopes_are_finite(name):
    x = np.linspace(-30, 30, 241)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(resolve(name))))(x)
    np.testing.assert_allclose(values, FORMULAS[name](x), rtol=1e-5, atol=1e-6)
    assert np.isfinite(slopes).all()


def test_names_and_functions():
    assert canonical(jax.nn.relu) == canonical("ReLU") == "relu"
    assert canonical(jnp.sin) is jnp.sin
    with pytest.raises(gq.InputError, match="Did you mean 'silu'"):
        resolve("sillu")


@pytest.mark.parametrize(
    ("matrix", "relu", "tanh", "cause"),
    [
        ([[-1]], False, True, "flips signs"),
        (oracles.rotation(2 * np.pi / 3), False, False, "mixes features"),
        ([[0, 2], [0.5, 0]], True, False, "rescales features"),
    ],
)
def test_a_len_takes_only_activations_that_commute(matrix, relu, tanh, cause):
    rep = gq.Rep.from_matrices([matrix])
    for name, accepted in (("relu", relu), ("tanh", tanh)):
        assert commutes(name, rep) == accepted
        if not accepted:
            with pytest.raises(gq.InputError, match=cause):
                gq.pure.LEN(rep, [rep], rep, name)
            continue
        net = gq.pure.LEN(rep, [3 * rep], rep, name)
        params = oracles.random_like(net.init(jax.random.key(0)), np.random.default_rng(0))
        gq.assert_equivariant(jax.jit(lambda x: net.apply(params, x)), rep, rep)  # noqa: B023


def test_the_check_works_inside_jit_and_on_a_users_function():
    sign = gq.Rep.from_matrices([[[-1]]])
    assert jax.jit(lambda: commutes(jnp.sin, sign))()
    assert not commutes(jnp.cos, sign)
