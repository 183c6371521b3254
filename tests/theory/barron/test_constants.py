import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

import gequiv as gq
from gequiv.ops.activations import ACTIVATIONS
from gequiv.theory import activation_constants


def x_erf_x(x):
    return x * jax.lax.erf(x)


# The Lipschitz constant, the value at 0, gamma0, the tangent's gamma and the least gamma.
REFERENCE = {
    "relu": (1, 0, 1, 1, 1),
    "leaky_relu": (1, 0, 0.99, 1.01, 1.01),
    "hard_tanh": (1, 0, 4, 5, 4),
    "hard_sigmoid": (0.5, 0.5, 2, 2, 2),
    "hat": (1, 1, 6, 6, 6),
    "sigmoid": (0.25, 0.5, 1.5, 1.5, 1.5),
    "tanh": (1, 0, 4, 5, 4),
    "erf": (1.128379167, 0, 4.256758334, 5.256758334, 4.256758334),
    "softplus": (1, 0.6931471806, 2.386294361, 2.386294361, 2.386294361),
    "silu": (1.09983932, 0, 3.15627264, 3.15627264, 3.15627264),
    "mish": (1.088498161, 0, 2.816580253, 2.816580253, 2.816580253),
    "gelu": (1.128904145, 0, 2.689717886, 2.689717886, 2.689717886),
    "celu": (1, 0, 2, 3, 2.864664717),
    "selu": (1.758099341, 0, 4.223597035, 5.981696376, 4.630286356),
    "relu6": (1, 0, 8, 8, 8),
    "sparse_plus": (1, 0.25, 1.5, 1.5, 1.5),
    x_erf_x: (1.25780829, 0, 4.691663151, 4.691663151, 4.691663151),
    jax.nn.hard_sigmoid: (0.1666666667, 0.5, 1.333333333, 1.333333333, 1.333333333),
}


@pytest.mark.parametrize("activation", REFERENCE)
def test_reference_constants(activation):
    constants = activation_constants(activation)
    values = (
        constants.lipschitz,
        constants.at_zero,
        constants.gamma0,
        constants.gamma_tangent,
        constants.gamma,
    )
    assert values == pytest.approx(REFERENCE[activation], rel=1e-6, abs=1e-12)


def cheapest_relu_net(sigma):
    """The least sum |a| (|w| + |b|) of a net that equals sigma on a grid, by linear programming."""
    knots = np.concatenate(
        [np.arange(-12, -2, 0.25), np.arange(-2, 2, 0.02), np.arange(2, 12, 0.25)]
    )
    x = np.concatenate([[-40], knots, [40]])[:, None]
    units = np.hstack([np.maximum(x - knots, 0), np.maximum(knots - x, 0), np.ones_like(x)])
    costs = np.concatenate([1 + np.abs(knots), 1 + np.abs(knots), [1]])
    return optimize.linprog(np.tile(costs, 2), A_eq=np.hstack([units, -units]), b_eq=sigma(x)).fun


@pytest.mark.parametrize(
    ("activation", "plain"),
    [
        ("bump", lambda x: np.exp(1 - 1 / np.maximum(1 - x**2, 1e-9))),
        (lambda x: jnp.tanh(jax.nn.softplus(x)), lambda x: np.tanh(np.logaddexp(0, x))),
        (lambda x: 2 - x + jax.lax.erf(x - 1), lambda x: 2 - x + special.erf(x - 1)),
    ],
)
def test_gamma_is_the_cost_of_the_cheapest_relu_net(activation, plain):
    assert activation_constants(activation).gamma == pytest.approx(cheapest_relu_net(plain), 3e-3)


@pytest.mark.parametrize(
    ("function", "lipschitz", "gamma"),
    [
        (lambda x: x, 1, 2),
        (lambda x: jax.nn.relu(x - 37.3), 1, 38.3),
        (lambda x: jnp.tanh(1000 * x), 1000, 2002),
        (jax.nn.soft_sign, 1, 4),
    ],
)
def test_lines_far_kinks_steep_steps_and_slow_tails(function, lipschitz, gamma):
    constants = activation_constants(function)
    assert (constants.lipschitz, constants.gamma) == pytest.approx((lipschitz, gamma), rel=2e-6)


def test_every_named_activation_meets_the_assumption():
    for name in ACTIVATIONS:
        constants = activation_constants(name)
        assert constants.lipschitz <= constants.gamma + 1e-6 <= constants.gamma_tangent + 2e-6


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (jnp.sin, "'sin' breaks Assumption 2: it still bends"),
        (jnp.square, "gamma is infinite"),
        (lambda x: jnp.log1p(jnp.abs(x)), "gamma is infinite"),
        (jnp.exp, "not finite at x = 709"),
        (lambda x: jnp.where(x > 0.3, 1.0, 0.0), "not Lipschitz: .* near x = 0.3"),
        (lambda x: jnp.tanh(jnp.abs(x) ** 0.9), "not Lipschitz"),
        (lambda x: x**2 * jnp.sin(1 / (x**2 + 1e-30) ** 0.5) * jnp.exp(-(x**2)), "oscillates"),
        (jax.nn.softmax, "each entry separately"),
        (np.tanh, "written with jax.numpy"),
        (lambda x: jnp.tanh(x.astype(jnp.float32)), "float64"),
        ("rleu", "Did you mean 'relu'"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(gq.InputError, match=words):
        activation_constants(function)
