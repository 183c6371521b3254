"""`Symmetrize` on grids."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx

import gequiv as gq

SQUARE = gq.groups.grid("square")
G = SQUARE.group
PLANE, FLOW = gq.Field(SQUARE, G.trivial()), gq.Field(SQUARE, SQUARE)


def drawn(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def lopsided(x):
    """On a grid whose sides are two cells shorter."""
    return x[:, 2:, :-2] * x[:, :-2, 1:-1, ::-1] + x[:, 1:-1, 2:, :1]


def turned(flow, turns):
    for _ in range(turns % 4):
        flow = np.rot90(np.stack([-flow[..., 1], flow[..., 0]], axis=-1), axes=(1, 2))
    return flow


def mirrored(flow, is_mirrored):
    return np.flip(flow, 2) * np.float32([1, -1]) if is_mirrored else flow


def averaged(function, x):
    elements = itertools.product(range(4), (False, True))
    terms = [mirrored(turned(function(turned(mirrored(x, m), k)), -k), m) for k, m in elements]
    return np.mean(terms, axis=0)


@pytest.mark.parametrize("chunk_size", [None, 1, 3])
@pytest.mark.parametrize("grid", [(4, 6), (5, 5)])
def test_a_flow_is_averaged_as_numpy_does(grid, chunk_size):
    layer, x = gq.nn.Symmetrize(lopsided, FLOW, FLOW, chunk_size=chunk_size), drawn(2, *grid, 2)
    assert np.allclose(jax.jit(lambda x: layer(x))(x), averaged(lopsided, x), atol=1e-6)


def test_every_front_takes_fields_outside_jit():
    x = drawn(2, 4, 6, 2)
    pure = pickle.loads(pickle.dumps(gq.pure.Symmetrize(np.add, FLOW, FLOW)))
    assert (pure.rep_in, pure.rep_out) == (FLOW, FLOW)
    for y in (
        gq.pure.Symmetrize(lambda _, x: lopsided(x), FLOW, FLOW).apply({}, x),
        gq.linen.Symmetrize(lopsided, FLOW, FLOW, chunk_size=1).apply({}, x),
    ):
        assert np.allclose(y, averaged(lopsided, x), atol=1e-6)


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_the_gradient_of_an_invariant_is_the_mean_of_the_gradients(chunk_size):
    def energy(x):
        return lopsided(x).sum()

    layer = gq.nn.Symmetrize(energy, FLOW, chunk_size=chunk_size)
    x = drawn(2, 4, 6, 2)
    wanted = averaged(lambda x: np.asarray(jax.grad(energy)(x)), x)
    assert np.allclose(jax.jit(jax.grad(lambda x: layer(x)))(x), wanted, atol=1e-5)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("kind", "grid", "periodic"),
    [
        ("hexagonal", (5, 5), False),
        ("hexagonal", (4, 4), True),
        ("square", (3, 4), True),
        ("chain", (5,), False),
        ("cubic", (2, 3, 4), False),
    ],
)
def test_every_grid_gives_an_equivariant_average(kind, grid, periodic):
    space = gq.groups.grid(kind)
    field, x = gq.Field(space, space, periodic=periodic), drawn(2, *grid, space.dim)

    def plain(x):
        return jnp.tanh(jnp.cumsum(x, axis=1) + x[..., :1])

    layer = gq.nn.Symmetrize(plain, field, field)
    assert gq.equivariance_error(plain, field, field, x) > 0.1
    gq.assert_equivariant(jax.jit(lambda x: layer(x)), field, field, x)
    same = gq.nn.Symmetrize(lambda x: x, field, field)
    assert np.allclose(jax.jit(lambda x: same(x))(x), x, atol=1e-5)


@pytest.mark.costly
def test_a_large_group_may_also_exchange_colours():
    both = G * gq.groups.symmetric(4)
    field = gq.Field(both.lift(SQUARE), both.lift(gq.groups.symmetric(4).natural()))
    layer = gq.nn.Symmetrize(lambda x: jnp.tanh(lopsided(x)), field, field)
    gq.assert_equivariant(jax.jit(lambda x: layer(x)), field, field, drawn(2, 4, 5, 4))


@pytest.mark.costly
@pytest.mark.parametrize("grid", [(3, 4), (3, 1)])
def test_fields_mix_with_representations_and_may_lack_their_last_axis(grid):
    def player(given):
        scores = jnp.cumsum(given["flow"][..., 0], axis=1) * given["wind"][:, :1, None]
        return scores, scores[:, 0, 0], given["flow"][:, 0, 0]

    reps = {"flow": FLOW, "wind": SQUARE}, (PLANE, G.trivial(), SQUARE)
    x = {"flow": drawn(2, *grid, 2), "wind": drawn(2, 2, seed=1)}
    layer = gq.nn.Symmetrize(player, *reps)
    assert [y.shape for y in layer(x)] == [(2, *grid), (2,), (2, 2)]
    gq.assert_equivariant(layer, *reps, x)
    assert gq.equivariance_error(player, *reps, x) > 0.1


def test_logarithms_are_averaged_on_a_grid():
    x = drawn(2, 3, 4, 1)
    logs = gq.nn.Symmetrize(lambda x: x.cumsum(1), PLANE, PLANE, reduction="logmeanexp")
    plain = gq.nn.Symmetrize(lambda x: jnp.exp(x.cumsum(1)), PLANE, PLANE)
    assert np.allclose(np.exp(logs(x)), plain(x), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "rep_out", "grid"),
    [(lambda x: x, None, (3, 4)), (lambda x: x[:, 1:], PLANE, (3, 3))],
)
def test_outputs_of_unequal_shapes_are_refused(function, rep_out, grid):
    with pytest.raises(gq.InputError, match="have no average"):
        gq.nn.Symmetrize(function, PLANE, rep_out)(drawn(2, *grid, 1))


def test_an_input_without_a_grid_is_refused():
    with pytest.raises(gq.InputError, match="after those of a Field's grid"):
        gq.nn.Symmetrize(lopsided, FLOW, FLOW)(drawn(5, 2))


def test_linen_wraps_a_plain_convolution():
    net, x = gq.linen.Symmetrize(linen.Conv(2, (3, 3)), PLANE, FLOW), drawn(2, 4, 5, 1)
    variables = jax.jit(net.init)(jax.random.key(0), x)
    gq.assert_equivariant(jax.jit(lambda x: net.apply(variables, x)), PLANE, FLOW, x)


def convolution(rep_in=PLANE):
    plain = nnx.Conv(1, 1, (3, 3), precision="highest", rngs=nnx.Rngs(0))
    return gq.nn.Symmetrize(plain, rep_in, PLANE)


@pytest.mark.costly
def test_it_trains_freezes_and_saves(tmp_path):
    model, x = convolution(), drawn(32, 4, 5, 1)
    before = gq.risk(model, x, 2 * x)
    model = gq.fit(model, x, 2 * x, steps=100, learning_rate=0.1).model
    assert gq.risk(model, x, 2 * x) < before / 100
    assert np.allclose(gq.freeze(model, x)(x), model(x), atol=1e-5)
    gq.save_model(model, tmp_path / "net")
    assert np.allclose(gq.restore_model(convolution(), tmp_path / "net")(x), model(x))
    with pytest.raises(gq.InputError, match="rep_in"):
        gq.restore_model(convolution(gq.Field(SQUARE, G.sign([1, -1]))), tmp_path / "net")


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 2])
def test_it_exports_to_onnx(tmp_path, chunk_size):
    runtime = pytest.importorskip("onnxruntime")
    model, x = gq.nn.Symmetrize(lopsided, FLOW, FLOW, chunk_size=chunk_size), drawn(3, 4, 6, 2)
    with pytest.raises(gq.InputError, match="example=x"):
        gq.export(model, tmp_path / "net.onnx")
    gq.export(model, tmp_path / "net.onnx", example=x)
    [y] = runtime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})
    assert np.allclose(y, averaged(lopsided, x), atol=1e-5)
