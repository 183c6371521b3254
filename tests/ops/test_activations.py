from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.ops.activations import ACTIVATIONS, canonical, resolve
from gequiv.pure.commuting import commutes
from tests import oracles
from tests.ops.layers import random_params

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
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hard_silu": lambda x: x * np.interp(x, [-3, 3], [0, 1]),
    "log_sigmoid": special.log_expit,
    "soft_sign": lambda x: x / (1 + np.abs(x)),
    "sparse_plus": lambda x: np.where(x > 1, x, np.maximum(x + 1, 0) ** 2 / 4),
    "sparse_sigmoid": lambda x: np.interp(x, [-1, 1], [0, 1]),
    "squareplus": lambda x: (x + np.sqrt(x**2 + 4)) / 2,
    "identity": lambda x: x,
}
ELEMENTWISE_IN_JAX = [
    *("celu", "elu", "gelu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh", "identity"),
    *("leaky_relu", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid", "silu", "soft_sign"),
    *("softplus", "sparse_plus", "sparse_sigmoid", "squareplus", "swish", "tanh"),
]
COMPLEX_FORMULAS = {
    name: FORMULAS[name] for name in ("tanh", "soft_sign", "squareplus", "identity")
} | {
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "silu": lambda z: z / (1 + np.exp(-z)),
    "softplus": lambda z: np.log(1 + np.exp(z)),
    "log_sigmoid": lambda z: -np.log(1 + np.exp(-z)),
    "mish": lambda z: z * np.tanh(np.log(1 + np.exp(z))),
    "tanh_softplus": lambda z: np.tanh(np.log(1 + np.exp(z))),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_and_slopes_follow_the_formula(name):
    x = np.linspace(-30, 30, 241)
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(resolve(name))))(x)
    np.testing.assert_allclose(values, FORMULAS[name](x), rtol=1e-5, atol=1e-6)
    assert np.isfinite(slopes).all()
    behind, ahead = (FORMULAS[name](x + step) for step in (-1e-6, 1e-6))
    is_smooth = np.abs(ahead - 2 * FORMULAS[name](x) + behind) < 1e-9
    wanted = (ahead - behind) / 2e-6
    np.testing.assert_allclose(np.asarray(slopes)[is_smooth], wanted[is_smooth], 1e-4, 1e-5)


def test_names_and_functions():
    assert canonical(jax.nn.relu) == canonical("ReLU") == "relu"
    assert canonical(jnp.sin) is jnp.sin
    with pytest.raises(gq.InputError, match="Did you mean 'silu'"):
        resolve("sillu")


@pytest.mark.parametrize("name", ELEMENTWISE_IN_JAX)
def test_each_elementwise_name_of_jax_nn_is_known(name):
    config = read_config({"data": {"target": "swirl"}, "model": {"activation": name}})
    unlike_jax = {
        "gelu": partial(jax.nn.gelu, approximate=False),
        "hard_sigmoid": FORMULAS["hard_sigmoid"],
    }
    x = np.linspace(-7, 7, 29, dtype=np.float32)
    wanted = unlike_jax.get(name, getattr(jax.nn, name))(x)
    oracles.assert_close(resolve(config.model.activation)(x), wanted, 1e-6)


@pytest.mark.parametrize("name", ["elu", "swish"])
@pytest.mark.usefixtures("full_products")
def test_the_names_of_jax_nn_work_in_layers(name):
    pair, x = gq.groups.symmetric(2).natural(), np.random.default_rng(0).normal(size=(5, 2))
    net = gq.pure.GroupAveragedMLP(pair, 3, activation=name)
    params = random_params(net, np.random.default_rng(1))
    w, b, a = (np.asarray(params[key]) for key in "wba")
    wanted = oracles.averaged_net(w, b, a, x, pair, net.rep_out, getattr(jax.nn, name))
    oracles.assert_close(net.apply(params, x), wanted, 1e-5)
    assert net.activation == canonical(getattr(jax.nn, name))


@pytest.mark.parametrize("activation", ["softmax", "log_softmax", "glu", jax.nn.standardize])
def test_a_function_that_mixes_units_is_refused_with_the_reason(activation):
    with pytest.raises(gq.InputError, match="mixes the hidden units"):
        gq.pure.GroupAveragedMLP(gq.groups.cyclic(2).natural(), 2, activation=activation)


def test_a_config_refuses_such_a_function_with_the_reason():
    with pytest.raises(gq.InputError, match="mixes the hidden units"):
        read_config({"data": {"target": "swirl"}, "model": {"activation": "softmax"}})


def test_a_function_of_half_the_line_is_refused_with_the_reason():
    with pytest.raises(gq.InputError, match="NaN below 0"):
        canonical("log1mexp")


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_complex_values_follow_the_formula_or_are_refused(name):
    z = np.random.default_rng(0).uniform(-1.5, 1.5, (20, 2)) @ [1, 1j]
    if name in COMPLEX_FORMULAS:
        with jax.numpy_dtype_promotion("standard"):  # as JAX's own soft_sign needs
            got = jax.jit(resolve(name, jnp.complex64))(z)
        oracles.assert_close(got, COMPLEX_FORMULAS[name](z), 1e-5)
    else:
        with pytest.raises(gq.InputError, match=f"{name} is for real numbers"):
            resolve(name, jnp.complex64)


def test_only_odd_names_commute_with_a_sign_and_only_linear_ones_with_a_rotation():
    sign, turn = gq.Rep.from_matrices([[[-1]]]), gq.groups.plane_rotations(3)
    odd = {"tanh", "hard_tanh", "erf", "soft_sign", "identity"}
    assert {name for name in ACTIVATIONS if commutes(name, sign)} == odd
    assert {name for name in odd if commutes(name, turn)} == {"identity"}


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
        params = random_params(net, np.random.default_rng(0))
        gq.assert_equivariant(partial(net.apply, params), rep, rep)


def test_the_check_works_inside_jit_and_on_a_users_function():
    sign = gq.Rep.from_matrices([[[-1]]])
    assert jax.jit(lambda: commutes(jnp.sin, sign))()
    assert not commutes(jnp.cos, sign)


def test_a_len_takes_a_function_that_mixes_hidden_units_if_the_group_only_permutes_them():
    pair = gq.groups.symmetric(2).natural()
    net = gq.pure.LEN(pair, [3 * pair], pair, jax.nn.softmax)
    params = random_params(net, np.random.default_rng(0))
    gq.assert_equivariant(partial(net.apply, params), pair, pair)
    with pytest.raises(gq.InputError, match="mixes the hidden"):
        gq.pure.LEN(pair, [pair + pair.group.sign()], pair, jax.nn.standardize)
