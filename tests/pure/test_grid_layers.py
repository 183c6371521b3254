"""`Pool`, `Upsample` and `PositionEmbedding`, against plain operations averaged over the group."""

import pickle
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import NamedSharding, PartitionSpec
from scipy import ndimage

import gequiv as gq
from tests import oracles
from tests.pure.grids import (
    CHAIN,
    CUBIC,
    D4,
    HEXAGONAL,
    LEFT_RIGHT,
    ONE,
    SQUARE,
    commutes,
    group_average,
    mixed,
    windows,
)

KEY = jax.random.key(0)
REGULAR = D4.regular()


def pooled(size, strides, padding, reduction, x):
    cells = windows(x, size, strides, padding, fill=-np.inf if reduction == "max" else 0)
    return getattr(np, reduction)(cells, axis=tuple(range(-len(size) - 1, -1)))


@pytest.mark.parametrize("reduction", ["max", "mean"])
@pytest.mark.parametrize(
    ("space", "shape", "window", "strides", "padding"),
    [
        (SQUARE, (4, 6), 2, None, "VALID"),
        (SQUARE, (5, 7), 3, 2, "SAME"),
        (SQUARE, (4, 6), 2, 2, 1),
        (SQUARE, (3, 4), 3, 1, "CIRCULAR"),
        (CHAIN, (6,), 4, 2, "REFLECT"),
        (CUBIC, (2, 4, 6), 2, None, "VALID"),
        (LEFT_RIGHT, (7, 6), (2, 3), None, "VALID"),
    ],
)
def test_a_pool_is_the_plain_one_averaged(space, shape, window, strides, padding, reduction):
    rng = np.random.default_rng(0)
    rep = space.group.regular() if reduction == "max" else mixed(space, rng)
    layer = gq.pure.Pool(space, rep, window, strides, reduction, padding=padding)
    plain = partial(pooled, layer.window, layer.strides, layer.padding, reduction)
    x = rng.normal(size=(2, *shape, rep.dim)) - 1
    oracles.assert_close(layer.apply(x), group_average(plain, x, space, rep, rep), 1e-5)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_pool_is_accepted_exactly_where_it_is_equivariant(padding):
    rng = np.random.default_rng(0)
    for shape, size, stride in product([(6, 6), (7, 7), (6, 9), (4, 8)], range(1, 5), (1, 2, 3)):
        plain = partial(pooled, (size,) * 2, (stride,) * 2, padding, "mean")
        try:
            layer = gq.pure.Pool(SQUARE, ONE, size, stride, padding=padding)
            is_accepted = bool(jax.eval_shape(layer.apply, np.ones((*shape, 1))).shape)
        except gq.InputError:
            is_accepted = False
        assert is_accepted == commutes(plain, SQUARE, shape, "centre", False, rng)


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("space", "shape", "factor"),
    [(SQUARE, (2, 3), 3), (CHAIN, (4,), 2), (CUBIC, (1, 2, 3), 2), (LEFT_RIGHT, (3, 2), (1, 4))],
)
def test_upsampling_is_the_plain_one_averaged(space, shape, factor, method):
    rep = mixed(space, rng := np.random.default_rng(0))
    layer, x = gq.pure.Upsample(space, rep, factor, method), rng.normal(size=(2, *shape, rep.dim))
    options = {"order": int(method == "linear"), "mode": "nearest", "grid_mode": True}
    plain = partial(ndimage.zoom, zoom=(1, *layer.factor, 1), **options)
    oracles.assert_close(layer.apply(x), group_average(plain, x, space, rep, rep), 1e-5)


@pytest.mark.parametrize(
    ("space", "shape", "about"),
    [
        (SQUARE, (3, 3), "centre"),
        (SQUARE, (1, 1), "centre"),
        (CHAIN, (4,), "centre"),
        (CUBIC, (2, 2, 2), "centre"),
        (LEFT_RIGHT, (2, 3), "centre"),
        (HEXAGONAL, (3, 3), "zero"),
    ],
)
def test_the_embeddings_are_all_the_averages_of_plain_ones(space, shape, about):
    rep = mixed(space, rng := np.random.default_rng(0))
    layer = gq.pure.PositionEmbedding(space, shape, rep, periodic=about == "zero")
    [count], x = layer.init(KEY)["embedding"].shape, rng.normal(size=(1, *shape, rep.dim))
    ours = jax.vmap(lambda weights: layer.apply({"embedding": weights}, x))(np.eye(count)) - x[None]
    plain = [
        group_average(partial(np.add, values), x, space, rep, rep, about) - x
        for values in rng.normal(size=(count + 2, *x.shape))
    ]
    for some in (ours, plain, [*ours, *plain]):
        assert np.linalg.matrix_rank(np.reshape(some, (len(some), -1)), 1e-4) == count


def test_a_symmetry_may_leave_no_embedding():
    layer = gq.nn.PositionEmbedding(SQUARE, 1, SQUARE, rngs=nnx.Rngs(0))
    assert layer.embedding is None
    assert (layer(np.ones((1, 1, 2))) == 1).all()


@pytest.mark.parametrize(
    ("name", "arguments", "shape", "message"),
    [
        ("Pool", (SQUARE, ONE, 2), (7, 7), r"shape \(8, 8\) would work.*window=\(3, 3\)"),
        ("Pool", (SQUARE, ONE, 3, 2), (8, 6), r"shape \(9, 7\) would work.*window=\(4, 4\)"),
        ("Pool", (SQUARE, ONE, (2, 4)), (8, 8), r"as in window=\(4, 4\)"),
        ("Pool", (SQUARE, ONE, 2, (1, 2)), (8, 8), r"as in strides=\(2, 2\)"),
        ("Pool", (SQUARE, ONE, 2), (8,), r"Give shape \(..., side, side, 1\)"),
        ("Pool", (SQUARE, D4.sign(), 2), (8, 8), "reduction='mean'"),
        ("Pool", (SQUARE, ONE, 2, 2, "maximum"), (8, 8), "Did you mean 'max'"),
        ("Pool", (HEXAGONAL, HEXAGONAL.group.trivial(), 3), (9, 9), "keeps no box"),
        ("Pool", (SQUARE, CHAIN, 2), (8, 8), "group"),
        ("Upsample", (SQUARE, ONE, (2, 3)), (4, 4), r"as in factor=\(3, 3\)"),
        ("Upsample", (SQUARE, ONE, 1.75), (4, 4), "factor must be a whole number"),
        ("Upsample", (SQUARE, ONE, 2, "bilinear"), (4, 4), "Did you mean 'linear'"),
        ("Upsample", (REGULAR, ONE, 2), (4, 4), "not on its cells"),
        ("PositionEmbedding", (SQUARE, (3, 4), ONE), (3, 4), r"as in \(4, 4\)"),
        ("PositionEmbedding", (HEXAGONAL, 4, HEXAGONAL), (4, 4), r"as in \(5, 5\)"),
        ("PositionEmbedding", (SQUARE, 3, ONE), (5, 9), "before the cells are flattened"),
    ],
)
def test_refusals_name_the_cause_and_the_fix(name, arguments, shape, message):
    with pytest.raises(gq.InputError, match=message):
        getattr(gq.linen, name)(*arguments).init(KEY, np.ones((*shape, 1)))


LAYERS = {
    "max": ("Pool", (SQUARE, REGULAR, [2, 2])),
    "overlapping max": ("Pool", (SQUARE, REGULAR, 3, 1)),
    "mean": ("Pool", (SQUARE, REGULAR, 2, 1, "mean")),
    "nearest": ("Upsample", (SQUARE, REGULAR, [2, 2])),
    "linear": ("Upsample", (SQUARE, REGULAR, 2, "linear")),
    "embedding": ("PositionEmbedding", (SQUARE, [4, 4], REGULAR)),
    "transposed": ("ConvTranspose", (SQUARE, REGULAR, ONE, [4, 4], 2)),
}


def built(case):
    name, arguments = LAYERS[case]
    keys = {} if name in ("Pool", "Upsample") else {"rngs": nnx.Rngs(0)}
    return getattr(gq.nn, name)(*arguments, **keys)


@pytest.mark.costly
@pytest.mark.parametrize("case", LAYERS)
def test_the_fronts_agree_on_any_batch_axes_and_kinds_of_number(case):
    (name, arguments), module = LAYERS[case], pickle.loads(pickle.dumps(built(case)))
    x = np.random.default_rng(0).integers(-100, 100, (2, 3, 4, 4, 8), np.int8)
    y, in_linen = module(x), getattr(gq.linen, name)(*arguments)
    assert hash(in_linen) == hash(getattr(gq.linen, name)(*arguments))
    assert y.dtype == jnp.float32
    variables = {"params": getattr(module, "params", {})}
    oracles.assert_close(in_linen.apply(variables, np.float32(x[1, 2])), y[1, 2], 1e-6)
    assert module(x[:0]).shape == (0, *y.shape[1:])
    half = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), (variables, x))
    rough = in_linen.apply(*half)
    assert rough.dtype == jnp.bfloat16
    oracles.assert_close(rough, y, 2e-2)


@pytest.mark.costly
@pytest.mark.parametrize("case", LAYERS)
def test_vmap_and_two_derivatives_match_differences(case, x64):
    module, (x, step) = built(case), np.random.default_rng(0).normal(size=(2, 4, 4, 8))
    along = jax.value_and_grad(lambda t: jnp.sin(module(x + t * step)).sum())
    both = jax.jit(jax.vmap(lambda t: jax.jvp(along, (t,), (1.0,))))
    (values, slopes), (forward, curvatures) = both(np.array([-1e-6, 0, 1e-6]))
    oracles.assert_close([slopes[1], forward[1]], [(values[2] - values[0]) / 2e-6] * 2, 1e-6)
    oracles.assert_close(curvatures[1], (slopes[2] - slopes[0]) / 2e-6, 1e-6)


@pytest.mark.costly
@pytest.mark.parametrize("case", LAYERS)
def test_sharded_rows(case):
    module, x = built(case), np.random.default_rng(0).normal(size=(2, 4, 4, 8))
    both = jax.jit(jax.value_and_grad(lambda x: jnp.sin(module(x)).sum()))
    wanted = both(x)
    with jax.set_mesh(mesh := jax.make_mesh((min(2, jax.device_count()),), ("rows",))):
        rows = jax.device_put(x, NamedSharding(mesh, PartitionSpec("rows")))
        oracles.assert_close(both(rows), wanted, 1e-5)


def test_a_maximum_needs_a_cell_in_every_window():
    with pytest.raises(gq.InputError, match="no maximum. Pad each end by less"):
        gq.pure.Pool(SQUARE, ONE, 2, padding=np.array([2, 2]))


def test_complex_numbers_have_a_mean_and_no_maximum():
    x = np.full((2, 2, 1), 1 + 2j, np.complex64)
    assert gq.pure.Pool(SQUARE, ONE, 2, reduction="mean").apply(x).item() == 1 + 2j
    with pytest.raises(gq.InputError, match="no maximum"):
        gq.pure.Pool(SQUARE, ONE, 2).apply(x)


def test_a_saved_model_knows_its_pools(tmp_path):
    def model(*pool):
        return nnx.Sequential(built("embedding"), gq.nn.Pool(SQUARE, REGULAR, *pool))

    gq.save_model(model(2), tmp_path)
    gq.restore_model(model([2, 2], 2), tmp_path)
    with pytest.raises(gq.InputError, match="reduction was max"):
        gq.restore_model(model(2, 2, "mean"), tmp_path)
