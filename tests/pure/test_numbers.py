"""Complex values and wide integers, over layers, dtypes and random groups, against the oracles."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.groups.rebuilding import rebuilding
from gequiv.jax_tools.conversion import as_array
from gequiv.ops import tiles
from tests import oracles
from tests.ops.layers import expanded, random_params

KEY = jax.random.key(0)
PAIR = gq.groups.symmetric(2).natural()
SITES = gq.groups.cyclic(4).natural()
# The parameters' dtype, and how rows are drawn.
NUMBERS = {
    "complex rows": (np.float32, lambda rng, shape: rng.normal(0, 0.3, (*shape, 2)) @ [1, 1j]),
    "complex weights": (np.complex64, lambda rng, shape: rng.normal(0, 0.3, shape)),
    "int64": (np.float32, lambda rng, shape: rng.integers(-(2**40), 2**40, shape)),
    "uint64": (np.float32, lambda rng, shape: rng.integers(0, 2**40, shape, np.uint64)),
    "uint32": (np.float32, lambda rng, shape: rng.integers(0, 2**32, shape, np.uint32)),
    "int8": (np.float32, lambda rng, shape: rng.choice([-128, -1, 127], shape).astype(np.int8)),
    "bool": (np.float32, lambda rng, shape: rng.random(shape) < 0.5),
}


@pytest.mark.costly
@pytest.mark.parametrize(("seed", "kind"), list(zip([1, 9, 2, 6, 4, 7, 8], NUMBERS, strict=True)))
def test_every_layer_gives_what_the_oracle_does(seed, kind):
    rng, (dtype, draw) = np.random.default_rng(seed), NUMBERS[kind]
    group = oracles.random_group(rng)
    rep = oracles.random_rep(group, rng) + group.natural().determinant() + group.trivial()
    hidden = oracles.random_rep(group, rng, permutation=True)
    x = draw(rng, (5, rep.dim))
    exact, (moves,) = oracles.doubled(x), oracles.elements(rep)
    sigma, name = (np.tanh, "tanh") if "complex" in kind else (partial(np.maximum, 0), "relu")

    def built(layer):
        return layer, random_params(layer, rng)

    net, params = built(gq.pure.GroupAveragedMLP(rep, 3, rep, name, param_dtype=dtype))
    wanted = oracles.averaged_net(*map(params.get, "wba"), exact, rep, rep, sigma)
    oracles.assert_close(net.apply(params, x), wanted, 1e-4)
    assert net.risk(params, x, x) == pytest.approx(np.mean(abs(wanted - exact) ** 2), rel=1e-4)

    with rebuilding():  # some outputs get no weights
        net, params = built(gq.pure.LEN(rep, [hidden], rep, name, param_dtype=dtype))
    wanted = oracles.dense_net(expanded(net, params), exact, sigma)
    oracles.assert_close(net.apply(params, x), wanted, 1e-4)

    squares, firsts = oracles.mean_squares(exact, rep), [orbit[0] for orbit in rep.orbits()]
    pooled = jax.jit(lambda: gq.pure.InvariantPool(rep, "rms").apply(x))()
    oracles.assert_close(pooled, np.sqrt(squares[:, firsts]), 1e-5)
    norm = gq.pure.RMSNorm(rep, param_dtype=dtype)
    wanted = exact / np.sqrt(squares.mean(axis=1, keepdims=True) + 1e-6)
    oracles.assert_close(norm.apply(norm.init(KEY), x), wanted, 1e-5)

    average = gq.pure.Symmetrize(lambda _, x: jnp.roll(x, 1, axis=-1), rep, rep)
    matrix = np.mean(np.linalg.inv(moves) @ np.roll(np.eye(rep.dim), 1, axis=0) @ moves, axis=0)
    oracles.assert_close(jax.jit(lambda: average.apply({}, x))(), exact @ matrix.T, 1e-5)


@pytest.mark.costly
@pytest.mark.parametrize(("seed", "kind"), [(9, "complex rows"), (4, "int64"), (6, "int8")])
def test_the_remaining_layers_commute_with_every_element(seed, kind):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep = oracles.random_rep(group, rng) + group.trivial()
    x = NUMBERS[kind][1](rng, (5, rep.dim))
    norm, dropout = gq.pure.LayerNorm(rep), gq.pure.Dropout(rep, 0.5)
    dropped = jax.jit(jax.vmap(partial(dropout.apply, KEY)))
    running = gq.pure.Normalizer(rep, param_dtype=complex if np.iscomplexobj(x) else float)
    for function in (
        partial(norm.apply, oracles.random_like(norm.init(KEY), rng)),
        partial(running.apply, running.update(running.init(), x)),
        lambda x: dropped(as_array(x).reshape(-1, 5, rep.dim)),
    ):
        exact = oracles.doubled(x)
        oracles.assert_close(function(x), function(exact), 1e-6)
        moves = oracles.elements(rep)[0].swapaxes(1, 2)
        oracles.assert_close(function(exact @ moves), oracles.doubled(function(x)) @ moves, 1e-4)


@pytest.mark.parametrize(
    "implementation", ["tiled", "parity", "spectral", "xla", "reference", "dense", "fourier"]
)
def test_real_weights_take_complex_rows_on_every_implementation(implementation):
    rng, hidden = np.random.default_rng(0), [2 * SITES]
    z = rng.normal(0, 0.3, (5, 4, 2)) @ [1, 1j]
    if implementation in ("dense", "fourier"):
        net = gq.pure.LEN(SITES, hidden, SITES, "tanh", implementation=implementation)
    else:
        net = gq.pure.GroupAveragedMLP(SITES, 3, SITES, "tanh", implementation=implementation)
    params = oracles.random_like(jax.eval_shape(net.init, KEY), rng)
    wanted = oracles.dense_net(net.to_dense(params), z, np.tanh)
    oracles.assert_close(net.apply(params, z), wanted, 1e-5)


@pytest.mark.costly
@pytest.mark.parametrize(
    "x", [np.array([[2**32 + 1, 0]]), [[2**70, -1]], [[2**63, -1]], [2**32, 0.5]]
)
def test_every_front_takes_wide_integers_as_floats(x):
    for name, arguments in {
        "GroupAveragedMLP": (PAIR, 3),
        "LENLinear": (PAIR, PAIR),
        "InvariantPool": (PAIR, "max"),
        "Normalizer": (PAIR,),
        "Symmetrize": (lambda x: x[..., 0], PAIR),
    }.items():
        options = {"rngs": nnx.Rngs(0)} if name in ("GroupAveragedMLP", "LENLinear") else {}
        linen, floats = getattr(gq.linen, name)(*arguments), np.array(x, float)
        module = getattr(gq.nn, name)(*arguments, **options)
        for front in (module, partial(linen.apply, linen.init(KEY, floats))):
            np.testing.assert_array_equal(front(x), front(floats))


def test_small_integers_reach_an_averaged_function_as_indices():
    table = jnp.array([10.0, 20.0, 40.0])
    assert gq.nn.Symmetrize(lambda x: table[x[..., 0]], PAIR)(np.array([0, 2])) == 25


def test_signs_and_sums_never_wrap_round():
    flip = gq.groups.sign_flips(1).natural()
    for x in (np.array([-128], np.int8), np.array([2**32 - 1], np.uint32), np.array([-(2**31)])):
        halved = gq.nn.Symmetrize(lambda x: jnp.maximum(x, 0), flip)(x)
        assert halved[0] == pytest.approx(abs(float(x[0])) / 2)
    assert gq.nn.InvariantPool(PAIR, "sum")(np.full(2, 2**30, np.int32))[0] == 2.0**31
    assert gq.nn.InvariantPool(PAIR, "rms")(np.full(2, 300, np.float16))[0] == 300


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", [np, jnp])
def test_a_representation_negates_the_ends_of_each_integer_type(library):
    flip = gq.groups.sign_flips(1).natural()
    for dtype in (np.int8, np.uint8, np.int32, np.uint32):
        for value in (np.iinfo(dtype).min, np.iinfo(dtype).max):
            x = library.asarray(np.array([value], dtype))
            assert float(flip.act(x, 0)[0]) == float(flip.orbit(x)[1, 0]) == pytest.approx(-value)
    board = library.ones(1, np.int8)
    assert flip.act(board, 0).dtype == jax.jit(lambda x: flip.act(x, 0))(board).dtype == np.int8


@pytest.mark.costly
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision_parameters_do_not_round_integers(dtype):
    x, options = np.array([[100_001, 100_000]]), {"param_dtype": dtype}
    for layer in (
        gq.nn.LENLinear(PAIR, PAIR, rngs=nnx.Rngs(0), **options),
        gq.nn.LayerNorm(PAIR, **options),
        gq.nn.Normalizer(PAIR, **options),
    ):
        np.testing.assert_array_equal(layer(x), layer(x.astype(float)))
        assert layer(np.ones(2, np.int8)).dtype == dtype


@pytest.mark.parametrize("dtype", [">f4", ">i4", ">i8", ">c8", np.longdouble])
def test_number_formats_that_jax_lacks_are_converted(dtype):
    pool = gq.nn.InvariantPool(PAIR)
    assert pool(np.array([1, 3], dtype))[0] == 2


@pytest.mark.parametrize("x", [["1", "2"], [1, None], [[1, 2], [1]], {"a": np.ones(2)}])
def test_what_is_no_array_of_numbers_is_refused(x):
    for layer in (gq.nn.RMSNorm(PAIR), gq.nn.Symmetrize(jnp.sum, PAIR)):
        with pytest.raises(gq.InputError, match="one array of numbers"):
            layer(x)


def test_norms_of_complex_rows():
    oracles.assert_close(gq.nn.RMSNorm(PAIR)([1, 1j]), np.array([1, 1j]), 1e-5)
    rep, rng = gq.groups.cyclic(4).natural(), np.random.default_rng(0)
    z = rng.normal(size=(6, 4, 2)) @ [1, 1j]
    wanted = (z - z.mean(axis=1, keepdims=True)) / z.std(axis=1, keepdims=True)
    oracles.assert_close(gq.nn.LayerNorm(rep)(z), wanted, 1e-5)
    running = gq.nn.Normalizer(rep, param_dtype=jnp.complex64)
    running.update(z[:3])
    running.update(z[3:])
    oracles.assert_close(running(z), (z - z.mean()) / z.std(), 1e-5)


AVERAGED = gq.pure.GroupAveragedMLP(SITES, 3, SITES, "tanh", param_dtype=complex)
DEEP = gq.pure.LEN(SITES, [2 * SITES] * 2, SITES, "tanh", param_dtype=complex)


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("net", "implementation"),
    [
        *((AVERAGED, implementation) for implementation in ("tiled", "parity", "spectral", "xla")),
        (DEEP, "fourier"),
    ],
)
def test_complex_risks_and_their_gradients_on_every_implementation(
    net, implementation, small_tiles
):
    net, rng = replace(net, implementation=implementation), np.random.default_rng(0)
    params, step = (oracles.random_like(jax.eval_shape(net.init, KEY), rng) for _ in range(2))
    x, y = rng.normal(0, 0.2, (2, tiles.tile_rows(12) + 9, 4, 2)) @ [1, 1j]

    def risk(params):
        if "w" in params:
            out = oracles.averaged_net(*map(params.get, "wba"), x, SITES, SITES, np.tanh)
            reach = np.abs(params["w"]).sum(axis=1) + np.abs(params["b"]) + 1
            squared_norm = np.mean((np.linalg.norm(params["a"], axis=1) * reach) ** 2)
        else:
            layers = expanded(DEEP, params)
            out = oracles.dense_net(layers, x, np.tanh)
            (w1, b1), (w2, b2), (w3, _) = jax.tree.map(np.abs, layers)
            squared_norm = (((w1.sum(axis=0) + b1) @ w2 + b2) @ w3).sum() ** 2
        return np.mean(np.abs(out - y) ** 2) + 1e-4 * squared_norm

    value, gradient = jax.device_get(
        jax.jit(jax.value_and_grad(net.risk))(params, x, y, penalty=1e-4)
    )
    slope = sum(jax.tree.leaves(jax.tree.map(lambda g, s: (g * s).sum().real, gradient, step)))
    ahead, behind = (jax.tree.map(lambda p, s, h=h: p + h * s, params, step) for h in (1e-6, -1e-6))
    assert value == pytest.approx(risk(params), rel=1e-10)
    assert slope == pytest.approx((risk(ahead) - risk(behind)) / 2e-6, rel=1e-6)


def phase(z):
    return jnp.exp(1j * jnp.asarray(z, jnp.complex64))


def test_a_complex_activation_keeps_its_phase_in_a_complex_dtype():
    net, x = gq.pure.GroupAveragedMLP(PAIR, 3, None, phase, dtype=jnp.complex64), np.eye(2)
    params = jax.tree.map(np.asarray, net.init(KEY))
    wanted = oracles.averaged_net(
        *map(params.get, "wba"), x, PAIR, net.rep_out, lambda z: np.exp(1j * z)
    )
    oracles.assert_close(net.apply(params, x), wanted, 1e-5)


def test_a_complex_matrix_is_set_whole():
    layer = gq.nn.LENLinear(PAIR, PAIR, param_dtype=jnp.complex64, rngs=nnx.Rngs(0))
    dense = np.array([[1, 2j], [2j, 1]]), np.array([1j, 1j])
    layer.set_dense(*dense)
    oracles.assert_close(layer.to_dense(), dense, 1e-6)
    with pytest.raises(gq.InputError, match="not equivariant"):
        layer.set_dense([[1, 2j], [3j, 1]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda z, rngs: gq.nn.GroupAveragedMLP(PAIR, 2, rngs=rngs)(z), "relu is for real"),
        (lambda z, rngs: gq.nn.LEN(PAIR, [PAIR] * 2, None, "gelu", rngs=rngs)(z), "gelu is for"),
        (
            lambda z, rngs: gq.nn.LEN(PAIR, [PAIR], None, phase, rngs=rngs)(z.real),
            "activation returns complex",
        ),
        (lambda z, rngs: gq.risk(gq.nn.LENLinear(PAIR, PAIR, rngs=rngs), z, z, 1j), "penalty is"),
        (lambda z, _: gq.nn.InvariantPool(PAIR, "max")(z), "no maximum"),
        (lambda z, _: gq.nn.Normalizer(PAIR).update(z), "param_dtype=jnp.complex64"),
        (lambda z, _: gq.nn.RMSNorm(PAIR, dtype=jnp.float32)(z), "cannot hold the complex"),
        (lambda z, _: gq.nn.RMSNorm(PAIR, dtype=jnp.int32)(z.real), "cannot hold the fractions"),
        (lambda z, _: gq.pure.LENLinear(PAIR, PAIR).from_dense([z, z[::-1]]), "is complex"),
    ],
)
def test_what_would_lose_part_of_a_number_is_refused(call, words):
    with pytest.raises(gq.InputError, match=words):
        call(np.array([1, 1j]), nnx.Rngs(0))
