from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import PartitionSpec as P

import gequiv as gq
from gequiv.errors import InputError
from gequiv.jax_tools.jaxprs import equations
from tests import oracles

REP = gq.groups.cyclic(4).regular()
X = np.random.default_rng(0).normal(size=(3, REP.dim)).astype(np.float32)


def policy(**options):
    return gq.nn.LEN(REP, [8 * REP, 8 * REP], REP, "silu", rngs=nnx.Rngs(0), **options)


@pytest.mark.parametrize("implementation", ["dense", "fourier"])
def test_a_frozen_net_is_its_plain_matrices_under_every_transformation(implementation):
    net = policy(implementation=implementation)
    *hidden, last = gq.to_dense(net)

    def plain(x):
        for matrix, bias in hidden:
            x = jax.nn.silu(x @ matrix + bias)
        return x @ last[0] + last[1]

    def uses(f):
        return jax.jit(f)(X[0]), jax.vmap(f)(X), jax.jacrev(f)(X[0]), jax.jacfwd(f)(X[0])

    oracles.assert_close(uses(gq.freeze(net, X[0])), uses(plain), 1e-5)


def test_what_depends_on_the_weights_alone_is_not_computed_again():
    weights = jnp.arange(4.0)
    frozen = gq.freeze(lambda x: jax.jit(lambda w, x: jnp.cos(x * jnp.sin(w)))(weights, x), X[0])
    steps = {step.primitive.name for step in equations(jax.make_jaxpr(frozen)(X[0]))}
    assert "cos" in steps
    assert "sin" not in steps
    oracles.assert_close(frozen(X[0]), np.cos(X[0] * np.sin(np.arange(4))), 1e-6)


def test_a_frozen_net_keeps_the_weights_that_it_was_given():
    net = policy()
    before, first = net(X), gq.freeze(net, X)
    nnx.update(net, jax.tree.map(lambda weights: 2 * weights, nnx.state(net, nnx.Param)))
    oracles.assert_close(first(X), before, 1e-5)
    oracles.assert_close(gq.freeze(net, X)(X), net(X), 1e-5)
    assert not np.allclose(net(X), before)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jitted"])
def test_weights_may_then_be_overwritten_or_donated(wrap):
    on_host, on_device = np.full((3, 4), 2, np.float32), jnp.full((3, 4), 3.0)
    frozen = gq.freeze(wrap(lambda x: x * on_host * on_device), X)
    on_host *= 5
    on_device.delete()
    oracles.assert_close(frozen(X), 6 * X, 1e-6)
    np.testing.assert_array_equal(jax.grad(lambda x: frozen(x).sum())(X), np.full((3, 4), 6))


def test_traced_weights_are_refused():
    with pytest.raises(InputError, match="outside jit, grad and vmap"):
        jax.grad(lambda w: gq.freeze(lambda x: w * x, X)(X).sum())(1.0)


def test_a_linen_convolution_is_frozen_with_its_variables():
    space = gq.groups.grid("square")
    conv = gq.linen.Conv(space, space.group.trivial(), 2 * space.group.regular(), 3)
    x = np.random.default_rng(0).normal(size=(1, 5, 5, 1)).astype(np.float32)
    apply = partial(conv.apply, conv.init(jax.random.key(0), x))
    oracles.assert_close(gq.freeze(apply, x)(x), apply(x), 1e-5)


def test_trees_keys_loops_and_a_models_own_derivative_are_kept():
    @jax.custom_vjp
    def rounded(x):
        return jnp.round(x)

    rounded.defvjp(lambda x: (jnp.round(x), None), lambda _, cotangent: (3 * cotangent,))

    def model(inputs, key):
        total = jax.lax.scan(lambda s, row: (s + rounded(row), None), jnp.zeros(4), inputs["x"])[0]
        return {"total": total + rounded(inputs["x"][0]), "noise": jax.random.normal(key, (2,))}

    key = jax.random.key(1)
    frozen = gq.freeze(model, {"x": X}, jax.random.key(0))
    oracles.assert_close(frozen({"x": X}, key), model({"x": X}, key), 1e-6)
    slopes = jax.grad(lambda x: frozen({"x": x}, key)["total"].sum())(X)
    np.testing.assert_array_equal(slopes, [[6] * 4, [3] * 4, [3] * 4])


def test_a_model_that_maps_itself_over_devices_is_frozen():
    net, mesh = policy(), jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,))
    mapped = jax.shard_map(lambda x: net(x), mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    oracles.assert_close(gq.freeze(mapped, X)(X), net(X), 1e-5)


@pytest.mark.parametrize("front", [gq.linen, gq.pure])
def test_a_layer_without_its_weights_is_refused(front):
    with pytest.raises(InputError, match=r"model\.apply"):
        gq.freeze(front.LENLinear(REP, REP), X)


def test_other_inputs_are_refused():
    with pytest.raises(InputError, match="needs an example"):
        gq.freeze(policy())
    with pytest.raises(InputError, match=r"float32\[4\].*was given.*float32\[3, 4\].*vmap"):
        gq.freeze(policy(), X[0])(X)


def test_a_model_that_changes_its_state_is_refused_until_it_is_in_eval_mode():
    norm = gq.nn.BatchNorm(REP, rngs=nnx.Rngs(0))
    with pytest.raises(InputError, match=r"eval\(\)"):
        gq.freeze(norm, X)
    norm.eval()
    oracles.assert_close(gq.freeze(norm, X)(X), norm(X), 1e-6)
