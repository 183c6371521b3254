"""Levenberg-Marquardt's step, however it is reached, against a dense solve on JAX's Jacobian."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.flatten_util import ravel_pytree

import gequiv as gq
from gequiv.train.problem import jacobian
from gequiv.train.solvers import levenberg
from tests import oracles
from tests.train.shallow_nets import NETS, POINTS, REGULAR, rows_for

pytestmark = pytest.mark.usefixtures("x64")
slow = pytest.mark.slow
DAMPING, PENALTY = 300.0, 0.01


@pytest.fixture(autouse=True)
def _small_steps_and_tiles(monkeypatch):
    monkeypatch.setattr(levenberg, "FIRST_DAMPING", DAMPING)
    monkeypatch.setattr(jacobian, "CPU_RESIDUALS", 7)


def gauss_newton_step(model, x, y, weights):
    flat, unravel = ravel_pytree(model.params)
    gains = jax.tree.map_with_path(
        lambda path, leaf: jnp.full_like(leaf, 8 if "'a'" in str(path) else 1), model.params
    )
    gains = ravel_pytree(gains)[0]
    shares = np.sqrt(weights / weights.sum() / y[0].size).reshape(-1, *[1] * (y.ndim - 1))

    def residuals(flat):
        errors = (model.pure.apply(unravel(flat), x) - y) * shares
        return jnp.append(errors, PENALTY**0.5 * model.pure.path_terms(unravel(flat), 1.0))

    root, value = jax.jit(lambda flat: (jax.jacfwd(residuals)(flat), residuals(flat)))(flat)
    root = root * gains[None]
    move = np.linalg.solve(2 * root.T @ root + DAMPING * np.eye(len(flat)), -2 * root.T @ value)
    return unravel(flat + gains * move)


def deep():
    return gq.nn.LEN(POINTS, [REGULAR, POINTS], None, "tanh", param_dtype=float, rngs=nnx.Rngs(0))


@pytest.mark.costly
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("invariant", (40,)),
        ("invariant", (9,)),
        ("short orbits to vectors", (20,)),
        ("deep", (9,)),
        *(pytest.param(name, (40,), marks=slow) for name in ("no group", "skewed", "no bias")),
        pytest.param("short orbits", (3,), marks=slow),
        pytest.param("vectors", (10, 4), marks=slow),
    ],
)
def test_a_step_is_damped_gauss_newton(name, shape):
    model = (NETS | {"deep": deep})[name]()
    rng = np.random.default_rng(0)
    nnx.update(model, jax.tree.map(jnp.asarray, oracles.random_like(nnx.state(model), rng)))
    x, y, weights = rows_for(model, *shape)
    got = gq.fit(model, x, y, sample_weight=weights, optimizer="lm", steps=1, penalty=PENALTY)
    wanted = gauss_newton_step(model, x, y, weights)
    moves = (
        ravel_pytree(params)[0] - ravel_pytree(model.params)[0]
        for params in (got.model.params, wanted)
    )
    oracles.assert_close(*moves, 1e-9)


@pytest.mark.costly
def test_a_net_past_the_limit_on_parameters_interpolates_a_few_rows(monkeypatch):
    monkeypatch.undo()
    model = gq.nn.GroupAveragedMLP(POINTS, 1700, None, "tanh", param_dtype=float, rngs=nnx.Rngs(0))
    x, y, _ = rows_for(model, 12)
    assert gq.risk(gq.fit(model, x, y, optimizer="lm", steps=200).model, x, y) < 1e-12


@pytest.mark.costly
def test_an_activation_with_only_a_reverse_rule_takes_the_same_step():
    tanh = jax.custom_vjp(lambda z: jnp.tanh(z))
    tanh.defvjp(lambda z: (jnp.tanh(z), z), lambda z, pull: (pull / jnp.cosh(z) ** 2,))
    models = [
        gq.nn.GroupAveragedMLP(POINTS, 2, None, activation, rngs=nnx.Rngs(0))
        for activation in (tanh, "tanh")
    ]
    x, y, _ = rows_for(models[1], 20)
    got, expected = (gq.fit(model, x, y, optimizer="lm", steps=1).model for model in models)
    oracles.assert_close(got.params, expected.params, 1e-6)
