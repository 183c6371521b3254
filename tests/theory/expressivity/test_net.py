import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import ReluNet, boundary_hyperplanes
from tests.theory.expressivity.nets import HEXAGON, random_net


def test_three_neurons_compute_the_hexagon_norm():
    x = np.random.default_rng(0).normal(size=(5, 7, 2))
    a, b = x[..., 0], x[..., 1]
    np.testing.assert_allclose(HEXAGON(x)[..., 0], np.abs([a, b, a - b]).max(axis=0))


def test_feature_function_is_the_slope(x64):
    rng = np.random.default_rng(1)
    net, x = random_net(rng, 9, 4, 3), rng.normal(size=(6, 4))
    jacobian = jax.jacobian(lambda v: jax.nn.relu(net.alpha @ v + net.bias) @ net.beta)
    slope = jax.jit(jax.vmap(jacobian))(x)
    np.testing.assert_allclose(net.feature_function(x), slope.transpose(0, 2, 1), atol=1e-13)


def test_feature_function_gives_the_net_without_biases_even_on_a_hyperplane():
    x = np.array([[1.0, 1.0], [0.0, -2.0], [3.0, 0.0], [-1.0, 0.5]])
    np.testing.assert_allclose(np.einsum("ni,nik->nk", x, HEXAGON.feature_function(x)), HEXAGON(x))


def test_a_net_may_have_no_neurons():
    net = ReluNet(np.zeros((0, 2)), np.zeros((0, 1)), output_bias=4)
    assert net([[1, 2]]).tolist() == [[4]]
    assert not net.feature_function([1, 2]).any()


def test_weights_are_read_only_copies():
    alpha = np.ones((2, 2))
    net = ReluNet(alpha, [1, 1])
    alpha[0] = 5
    assert net.alpha.max() == 1
    with pytest.raises(ValueError, match="read-only"):
        net.beta[0] = 2


def test_default_tolerance_follows_the_precision():
    alpha = np.random.default_rng(0).normal(size=(3, 2))
    single = alpha.astype(np.float32)
    typed = [[1, 0.5], [1, 1 + 2**-20], [100_000, 3]]
    given = [alpha, typed, single, single.astype(float), jnp.asarray(alpha, jnp.bfloat16)]
    assert [ReluNet(a, [1, 1, 1]).tolerance for a in given] == [1e-10, 1e-10, 1e-5, 1e-5, 3e-2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ReluNet([1, 2], [1, 2]), "alpha must have shape"),
        (lambda: ReluNet(np.ones((2, 3)), np.ones((3, 1))), "transposed"),
        (lambda: ReluNet([[1]], [1], [0, 0]), "bias must have shape .1,., one per neuron"),
        (lambda: ReluNet([[1]], [1], None, [0, 0]), "one per output"),
        (lambda: ReluNet([[np.nan]], [1]), "alpha holds NaN"),
        (lambda: ReluNet([[1]], [1j]), "beta must hold real numbers"),
        (lambda: ReluNet([[1], [1, 2]], [1, 1]), "differ in length"),
        (lambda: ReluNet([[1]], [1], tolerance=0), "tolerance must be"),
        (lambda: HEXAGON([1, 2, 3]), "Expected 2 features"),
        (lambda: boundary_hyperplanes(np.sin), "to_relu_net"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gq.InputError, match=message):
        call()
