"""The implementations "pooling" and "lattice", and what a layer does without its matrix."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import gequiv as gq
from gequiv import memory
from gequiv.groups.bases import pairs
from gequiv.ops.linear import dense, implementations
from gequiv.ops.linear.torus import transform
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import whole_batch
from gequiv.pure.commuting import is_elementwise
from tests import oracles
from tests.devices import pretend
from tests.groups.test_structure import matrix, power, retyped
from tests.ops.layers import expanded, random_params, value_and_gradients

NODES = gq.groups.symmetric(5).natural()
SQUARE = gq.groups.lattice((4, 4), point_group=True)


def mixed(rep):
    return rep + rep.group.trivial(2) + rep


CASES = {
    "pairs of two points": ("pooling", power(gq.groups.symmetric(2).natural(), 2)),
    "pairs of three": ("pooling", power(gq.groups.symmetric(3).natural(), 2)),
    "typed pairs": ("pooling", retyped(power(gq.groups.symmetric(8).natural(), 2))),
    "a typed matrix": ("pooling", retyped(matrix(3, 8))),
    "triples": ("pooling", NODES.group.cosets(power(NODES, 3).stabilizer(7))),
    "a long ring": ("lattice", gq.groups.cyclic(70).natural()),
    "a typed lattice": ("lattice", retyped(gq.groups.lattice((4, 6), point_group=True).natural())),
    "signs": (
        "lattice",
        SQUARE.natural().tensor(SQUARE.sign([1, 1, -1, 1, -1])) + SQUARE.regular(),
    ),
}


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("implementation", "rep"), CASES.values(), ids=CASES)
def test_an_implementation_is_the_dense_matrix(implementation, rep):
    rng = np.random.default_rng(0)
    layer = gq.pure.LENLinear(mixed(rep), rep.group.trivial() + rep, param_dtype=float)
    params, x = random_params(layer, rng), rng.normal(size=(3, layer.rep_in.dim))
    got = value_and_gradients(replace(layer, implementation=implementation), params, x)
    wanted = value_and_gradients(replace(layer, implementation="dense"), params, x)
    oracles.assert_close(got, wanted, 1e-11)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("shape", [(2,), (7,), (4, 6), (12, 12), (3, 37), (5, 6, 8), (210,)])
def test_the_transform_is_numpys(shape):
    fourier, numerics = transform(shape), Numerics(np.float64, "highest")
    x = np.random.default_rng(0).normal(size=shape)
    spectrum = np.asarray(jax.jit(fourier.analyse, static_argnums=1)(x.reshape(-1, 1), numerics))
    moduli = np.repeat(np.linalg.norm(spectrum, axis=(1, 2)), fourier.multiplicity.astype(int))
    wanted = np.abs(np.fft.fftn(x, norm="ortho")).ravel()
    oracles.assert_close(np.sort(moduli), np.sort(wanted), 1e-12)
    back = jax.jit(fourier.synthesise, static_argnums=1)
    oracles.assert_close(
        back(spectrum * fourier.multiplicity[:, None, None], numerics), x.reshape(-1, 1), 1e-12
    )


def test_a_large_set_needs_no_table_of_pairs(monkeypatch):
    def thin_only(source, target):
        assert 1 in (source.dim, target.dim)
        return table(source, target)

    table, n = pairs.pair_orbits, 6000  # past the limit for a table
    monkeypatch.setattr(pairs, "pair_orbits", thin_only)
    points = gq.Rep.from_cycles([[(0, 1)], [range(n)]])
    layer, x = gq.pure.LENLinear(points, points), np.random.default_rng(0).normal(size=(2, n))
    params = {"kernel": np.float32([2, -3]), "bias": np.float32([0.5])}
    others = (x.sum(axis=1, keepdims=True) - x) / (n - 1) ** 0.5
    oracles.assert_close(layer.apply(params, x), 2 * x - 3 * others + 0.5, 1e-5)
    oracles.assert_close(layer.path_norm(params), n * (2 + 3 * (n - 1) ** 0.5), 1e-5)

    hidden = 2 * points
    net, norm = gq.pure.LEN(points, [hidden], hidden), gq.pure.LayerNorm(hidden)
    weights, scales = (random_params(part, np.random.default_rng(1)) for part in (net, norm))
    pool = gq.pure.InvariantPool(hidden, "max")
    gq.assert_equivariant(
        jax.jit(lambda x: pool.apply(norm.apply(scales, net.apply(weights, x)))), points
    )
    assert np.isfinite(net.risk(weights, x, np.tile(x, 2), penalty=1e-3))


def test_half_precision_does_not_overflow_in_a_long_sum():
    points = gq.groups.symmetric(1000).natural()
    layer = gq.pure.LENLinear(points, points, False, dtype=jnp.float16)
    out = layer.apply({"kernel": np.float32([0, 1e-2])}, np.full(1000, 100.0))
    oracles.assert_close(out, np.full(1000, 999**0.5), 3e-3)


def test_a_dense_matrix_that_would_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**33)
    monkeypatch.setattr("gequiv.device.memory.free_device_bytes", lambda: 2**33)
    rep = 64 * gq.groups.symmetric(1000).natural()
    layer = gq.pure.LENLinear(rep, rep, implementation="dense")
    params = jax.eval_shape(layer.init, jax.random.key(0))
    for call in (layer.to_dense, lambda params: layer.apply(params, jnp.ones(rep.dim))):
        with pytest.raises(gq.LimitError, match="from 64,000 to 64,000 features would need about"):
            jax.eval_shape(call, params)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_path_norm_is_that_of_the_matrices(depth):
    rng, group = np.random.default_rng(depth), gq.groups.dihedral(4)
    signed = group.natural().tensor(group.sign())
    hidden = 2 * group.natural() + group.regular() + signed
    net = gq.pure.LEN(
        mixed(signed), [hidden] * depth, mixed(group.natural()), "tanh", param_dtype=float
    )
    params = random_params(net, rng)
    layers = jax.tree.map(np.abs, expanded(net, params))
    if depth == 1:
        (w, b), (a, _) = layers
        orbits = hidden.orbits()
        terms = [
            len(o) * np.linalg.norm(a[o[0]]) * (w[:, o[0]].sum() + b[o[0]] + 1) for o in orbits
        ]
        wanted = len(orbits) ** 0.5 * np.linalg.norm(terms)
    else:
        wanted = (oracles.dense_net(layers, np.ones(net.rep_in.dim), abs) - layers[-1][1]).sum()
    oracles.assert_close(net.path_norm(params), wanted, 1e-12)


@pytest.mark.costly
@pytest.mark.parametrize(
    "names", [("dense", "pooling", "dense"), ("pooling", "fourier", "pooling")]
)
def test_features_pass_between_any_two_implementations(names, monkeypatch):
    nodes, rng = gq.groups.symmetric(4).natural(), np.random.default_rng(0)
    net = gq.pure.LEN(
        nodes, [mixed(power(nodes, 2))] * 2, nodes, "softplus", implementation="pooling"
    )
    monkeypatch.setattr(implementations, "chosen", lambda *_: names)
    params, x = random_params(net, rng), rng.normal(size=(3, 4))
    wanted = oracles.dense_net(expanded(net, params), x, lambda z: np.logaddexp(0, z))
    got = jax.jit(lambda: whole_batch(*net.tiled_for(params, x)))()  # `apply` keeps its trace
    oracles.assert_close(got, wanted, 1e-5)


def clipped(z):
    return z / jnp.maximum(1, jnp.linalg.norm(z, axis=-1, keepdims=True) / 1000)


def on_rows_only(z):
    assert z.ndim == 2
    return jnp.tanh(z)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("implementation", "sigma"),
    [("fourier", jax.nn.softmax), ("pooling", clipped), ("pooling", on_rows_only)],
)
def test_an_activation_that_is_not_elementwise_sees_whole_rows(implementation, sigma):
    net = gq.pure.LEN(NODES, [mixed(NODES)], NODES, sigma, implementation=implementation)
    rng = np.random.default_rng(0)
    params, x = random_params(net, rng), rng.normal(size=(3, 5)) * (1000 if sigma is clipped else 1)
    wanted = oracles.dense_net(expanded(net, params), x, lambda z: oracles.doubled(sigma(z)))
    oracles.assert_close(net.apply(params, x), wanted, 1e-5)


def test_a_users_elementwise_activation_is_seen_to_be_so():
    assert is_elementwise(lambda z: jnp.where(z > 0, jax.nn.selu(z), jnp.zeros_like(z)))
    assert not is_elementwise(lambda z: z / z.shape[-1])


@pytest.mark.costly
@pytest.mark.parametrize("implementation", ["pooling", "lattice"])
def test_a_sharded_batch_and_an_empty_one(implementation):
    rep = retyped(power(NODES, 2) if implementation == "pooling" else SQUARE.natural())
    net, rng = (
        gq.pure.LEN(rep, [2 * rep], rep, implementation=implementation),
        np.random.default_rng(0),
    )
    params, x = random_params(net, rng), rng.normal(size=(4, rep.dim)).astype(np.float32)
    assert net.apply(params, x[:0]).shape == (0, rep.dim)
    wanted = value_and_gradients(net, params, x)
    with jax.set_mesh(jax.make_mesh((len(jax.devices()[:2]),), ("rows",))):
        got = value_and_gradients(net, params, jax.device_put(x, PartitionSpec("rows")))
    oracles.assert_close(got, wanted, 1e-5)


def test_a_small_matrix_is_the_same_from_one_gather(monkeypatch):
    rng = np.random.default_rng(0)
    signed = SQUARE.natural().tensor(SQUARE.sign([1, 1, 1, -1, 1]))
    layer = gq.pure.LENLinear(mixed(signed), SQUARE.regular() + signed + SQUARE.natural())
    weights = layer._affine(random_params(layer, rng))
    gathered = jax.jit(lambda: dense.plain(weights))()
    pretend(monkeypatch, max_gathered_entries=0)
    oracles.assert_close(gathered, jax.jit(lambda: dense.plain(weights))(), 1e-6)
