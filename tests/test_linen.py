import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import gequiv as gq
from tests import oracles

G = gq.groups.symmetric(3)
REP = G.natural() + G.sign()
KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(9, 4)).astype(np.float32)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("GroupAveragedMLP", (REP, 5, REP, "silu")),
        ("LENLinear", (REP, REP)),
        ("LEN", (REP, [2 * G.regular()] * 2, REP, "tanh")),
        ("LayerNorm", (REP,)),
        ("RMSNorm", (REP,)),
    ],
)
def test_both_fronts_hold_the_same_parameters_and_function(name, arguments):
    module, twin = getattr(gq.linen, name)(*arguments), getattr(gq.nn, name)
    variables = oracles.random_like(jax.eval_shape(module.init, KEY, X), np.random.default_rng(0))
    twin = twin(*arguments, rngs=nnx.Rngs(0))
    state = nnx.state(twin)
    nnx.update(twin, jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(variables)))
    oracles.assert_close(jax.jit(module.apply)(variables, X), twin(X), 1e-6)
    assert hash(module) == hash(getattr(gq.linen, name)(*arguments))
    if hasattr(module, "risk"):
        risk = module.apply(variables, X, X, penalty=0.1, method="risk")
        oracles.assert_close(risk, gq.risk(twin, X, X, penalty=0.1), 1e-5)
        oracles.assert_close(module.apply(variables, method="path_norm"), gq.path_norm(twin), 1e-6)
        oracles.assert_close(module.apply(variables, method="to_dense"), gq.to_dense(twin), 1e-6)


class Noisy(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(use_running_average=not train)(linen.Dense(4)(x))
        return linen.Dropout(0.5, deterministic=not train)(jnp.tanh(x))


class Model(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        norm, hidden = gq.linen.Normalizer(REP), 8 * G.regular()
        if train:
            norm.update(x)
        x = gq.linen.Symmetrize(Noisy(), REP, REP, chunk_size=4)(norm(x), train)
        x = gq.linen.Dropout(hidden, 0.5)(gq.linen.LENLinear(REP, hidden)(x), not train)
        return gq.linen.InvariantPool(hidden, "max")(x)


@pytest.mark.costly
def test_stateful_layers_inside_a_users_module():
    model = Model()
    variables = jax.jit(model.init, static_argnums=2)(KEY, X, True)

    @jax.jit
    def train(x):
        return model.apply(variables, x, True, rngs={"dropout": KEY}, mutable="batch_stats")

    gq.assert_equivariant(lambda x: train(x)[0], REP, x=X)
    stats = train(X)[1]["batch_stats"]
    assert stats["Normalizer_0"]["count"] == 9
    assert stats["Noisy_0"]["BatchNorm_0"]["mean"].any()
    evaluate = jax.jit(lambda x: model.apply(variables | {"batch_stats": stats}, x, False))
    gq.assert_equivariant(evaluate, REP)


@pytest.mark.parametrize("front", [gq.nn, gq.linen])
@pytest.mark.parametrize("name", gq.pure.__all__)
def test_a_front_takes_the_pure_layers_arguments(front, name):
    def arguments(function):
        parameters = inspect.signature(function).parameters.values()
        flaxs = ("self", "rngs", "deterministic", "use_running_average", "parent", "name")
        return [(p.name, p.kind, p.default) for p in parameters if p.name not in flaxs]

    assert arguments(getattr(front, name).__init__) == arguments(getattr(gq.pure, name))


def test_a_missing_argument_is_named():
    with pytest.raises(TypeError, match="LEN.*missing.*'rngs'"):
        gq.nn.LEN(REP, [G.regular()])


def test_bad_arguments_are_refused_at_construction():
    with pytest.raises(gq.InputError, match="does not commute"):
        gq.linen.LEN(REP, [REP])
