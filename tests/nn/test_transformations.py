"""Every layer under JAX's transformations and dtypes."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gequiv as gq
from tests import oracles

G = gq.groups.symmetric(3)
REP = G.natural() + G.sign()
HIDDEN = 2 * G.regular()


def normalizer(**options):
    norm = gq.nn.Normalizer(REP, **options)
    norm.update(np.random.default_rng(0).normal(1, 2, (9, 4)))
    return norm


def layer(kind, *arguments, **fixed):
    return lambda **options: kind(*arguments, **fixed, **options, rngs=nnx.Rngs(0))


class PlainLinear(nnx.Linear):
    def __call__(self, x):
        with jax.numpy_dtype_promotion("standard"):  # Flax relies on it for mixed dtypes
            return super().__call__(x)


LAYERS = {
    "averaged": layer(gq.nn.GroupAveragedMLP, REP, 90, REP, "silu"),
    "rectified": layer(gq.nn.GroupAveragedMLP, REP, 90),
    "spectral": layer(
        gq.nn.GroupAveragedMLP, gq.groups.cyclic(4).natural(), 9, implementation="spectral"
    ),
    "parity": layer(gq.nn.GroupAveragedMLP, REP, 90, implementation="parity"),
    "linear": layer(gq.nn.LENLinear, REP, REP),
    "two-layer": layer(gq.nn.LEN, REP, [90 * G.regular()], REP, "tanh"),
    "fourier": layer(gq.nn.LEN, REP, [HIDDEN] * 2, REP, "tanh", implementation="fourier"),
    "symmetrize": lambda **options: gq.nn.Symmetrize(
        nnx.Sequential(PlainLinear(4, 4, **options, rngs=nnx.Rngs(0)), jnp.tanh),
        REP,
        REP,
        chunk_size=4,
    ),
    "layer norm": layer(gq.nn.LayerNorm, REP),
    "rms norm": layer(gq.nn.RMSNorm, REP),
    "normalizer": normalizer,
    "pool": lambda **_: gq.nn.InvariantPool(REP, "rms"),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


@pytest.mark.costly
@each_layer
@pytest.mark.usefixtures("x64")
def test_batch_axes_vmap_scan_and_derivatives(name):
    module = LAYERS[name](param_dtype=jnp.float64)
    x, step = np.random.default_rng(0).normal(size=(2, 3, 2, 4))

    @nnx.jit
    def results(module, x):
        def scalar(row):
            return jnp.sin(module(row)).sum()

        scanned = jax.lax.scan(lambda _, rows: (None, module(rows)), None, x)[1]
        slope = jax.jvp(module, (x,), (step,))[1]
        derivatives = jax.grad(scalar)(x[0, 0]), jax.hessian(scalar)(x[0, 0])
        return module(x), jax.vmap(jax.vmap(module))(x), scanned, slope, *derivatives

    out, mapped, scanned, slope, _, hessian = results(module, x)
    ahead, behind = (results(module, x + h * step) for h in (1e-6, -1e-6))
    assert out.dtype == jnp.float64
    oracles.assert_close((mapped, scanned), (out, out), 1e-12)
    oracles.assert_close(slope, (ahead[0] - behind[0]) / 2e-6, 1e-6)
    np.testing.assert_allclose(hessian @ step[0, 0], (ahead[4] - behind[4]) / 2e-6, atol=1e-6)


@pytest.mark.costly
@each_layer
def test_one_module_serves_with_and_without_x64(name):
    """As `fit` uses it under "adam" and then "lm". The traces stay alive, as in JAX's caches."""
    module, traces = LAYERS[name](), []
    for wide in (False, True):
        with jax.enable_x64(wide):
            traces.append(jax.make_jaxpr(lambda x: module(x))(jnp.ones((5, 4))))
    assert [trace.out_avals[0].dtype for trace in traces] == [jnp.float32, jnp.float64]


@pytest.mark.costly
@each_layer
def test_bfloat16_and_empty_batches(name):
    x = jnp.asarray(np.random.default_rng(0).normal(size=(600, 4)), jnp.bfloat16)
    module = LAYERS[name](param_dtype=jnp.bfloat16)
    call = nnx.jit(lambda module, x: (module(x), module(x[:0])))
    (out, empty), (wanted, _) = call(module, x), call(module, x.astype(jnp.float32))
    assert (out.dtype, wanted.dtype) == (jnp.bfloat16, jnp.float32)
    assert empty.shape == (0, out.shape[1])
    oracles.assert_close(out, wanted, 0.05)


@cache
def on_one_device(name):
    """A loss, its arguments, and its value and gradient."""
    graph, params, rest = nnx.split(LAYERS[name](), nnx.Param, ...)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1200, 4)).astype(np.float32)
    y = np.ones(jax.eval_shape(lambda: nnx.merge(graph, params, rest)(x)).shape, np.float32)

    def loss(params, x, y):
        module = nnx.merge(graph, params, rest)
        return gq.risk(module, x, y) + module(x).mean()

    return loss, (params, x, y), jax.jit(jax.value_and_grad(loss))(params, x, y)


@pytest.mark.costly
@pytest.mark.parametrize("axes", ["manual", "explicit"])
@each_layer
def test_a_sharded_batch(name, axes):
    loss, (params, x, y), wanted = on_one_device(name)
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), (AxisType.Explicit,))
    with jax.set_mesh(mesh):
        x, y = jax.device_put((x, y), NamedSharding(mesh, P("rows")))
        sharded = jax.shard_map(lambda *a: jax.lax.pmean(loss(*a), "rows"), out_specs=P())
        got = jax.jit(jax.value_and_grad(sharded if axes == "manual" else loss))(params, x, y)
    oracles.assert_close(got, wanted, 2e-5)


@pytest.mark.usefixtures("two_devices")
def test_a_mirrors_batch_that_the_compiler_shards_is_never_gathered():
    rep = 3 * gq.groups.cyclic(2).regular()
    net = gq.pure.LEN(rep, [rep, rep], rep, "silu", implementation="fourier")
    mesh = jax.make_mesh((2,), ("rows",), (AxisType.Auto,))
    x = jax.device_put(np.ones((64, rep.dim), np.float32), NamedSharding(mesh, P("rows")))
    gradient = jax.jit(jax.grad(lambda params, x: net.apply(params, x).sum()))
    program = gradient.lower(net.init(jax.random.key(0)), x).compile().as_text()
    assert "all-reduce" in program
    assert "all-gather" not in program


def test_dtype_sets_the_arithmetic_and_leaves_the_parameters():
    net = LAYERS["averaged"](dtype=jnp.bfloat16)
    x = jnp.ones((600, 4))
    grads = nnx.jit(nnx.grad(gq.risk))(net, x, x)
    assert (net(x[0]).dtype, grads["w"].dtype) == (jnp.bfloat16, jnp.float32)
