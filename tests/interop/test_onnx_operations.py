"""Single JAX operations in onnxruntime, on other inputs than the export has seen."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

import gequiv as gq
from gequiv.ops.indexing.reorder import GAP, take
from tests.interop.test_onnx import built, rows, run

SIDES = (7, 6, 5)
GRIDS = pytest.mark.parametrize("axes", [2, 1, 3])


@pytest.fixture
def check(tmp_path, full_products):
    def compare(operations, x):
        """All go into one file, since a compilation costs more than any of them."""

        def function(x):
            return [operation(x) for operation in operations]

        path = tmp_path / "operations.onnx"
        gq.export(function, path, example=x[:1] + 1)
        for got, wanted in zip(run(path, x=x), jax.jit(function)(x), strict=True):
            assert got.shape == wanted.shape
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-5)

    return compare


def avg_pool(*arguments, **options):
    with jax.numpy_dtype_promotion("standard"):  # Flax divides by an integer
        return nnx.avg_pool(*arguments, **options)


@pytest.mark.costly
@GRIDS
def test_flax_pools(axes, check):
    pools = nnx.max_pool, nnx.min_pool, avg_pool, partial(avg_pool, count_include_pad=False)
    settings = [
        ((2, 2, 2), (2, 2, 2), "VALID"),
        ((3, 2, 4), (2, 1, 3), "SAME"),
        ((2, 1, 3), (3, 2, 1), [(3, 1), (0, 2), (1, 0)][:axes]),  # some windows hold no cell
    ]
    operations = [
        partial(pool, window_shape=window[:axes], strides=strides[:axes], padding=padding)
        for pool in pools
        for window, strides, padding in settings
    ]
    check(operations, rows(3, *SIDES[:axes], 2))


def test_pools_with_more_batch_axes_with_dilation_and_after_zeros(check):
    window, strides = (1, 2, 1, 3, 2), (1, 1, 2, 2, 1)
    margins, dilations = [(0, 0), (1, 0), (0, 0), (-1, 2), (0, 0)], (1, 1, 1, 2, 1)
    operations = [
        lambda x: avg_pool(x, (2, 3), (2, 1), "SAME"),
        lambda x: jax.vmap(lambda image: nnx.max_pool(image, (2, 2)), 1, 1)(x),
        lambda x: nnx.max_pool(jnp.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)]), (2, 2)),
        lambda x: lax.reduce_window(
            x, 0.0, lax.add, window, strides, margins, dilations, dilations
        ),
    ]
    check(operations, rows(3, 2, 4, 5, 2))


@pytest.mark.costly
@GRIDS
def test_flax_convolutions(axes, check):
    def layer(kind, size, stride, **options):
        sizes, strides = (size, size + 1, size)[:axes], (stride,) * axes
        return built(lambda rngs: kind(4, 8, sizes, strides, **options, rngs=rngs))

    layers = [
        layer(nnx.ConvTranspose, size, stride, padding=padding)
        for size, stride in [(1, 3), (2, 2), (3, 2)]
        for padding in ("SAME", "VALID")
    ]
    layers += [
        layer(nnx.ConvTranspose, 3, 2, padding="CIRCULAR"),
        layer(nnx.ConvTranspose, 2, 3, kernel_dilation=(2,) * axes, transpose_kernel=True),
        layer(nnx.Conv, 2, 1, kernel_dilation=2, padding="REFLECT"),
        layer(nnx.Conv, 3, 2, feature_group_count=4),
        layer(nnx.Conv, 3, 1, feature_group_count=2, padding="CIRCULAR"),
    ]
    check(layers, rows(3, *SIDES[:axes], 4))


def test_convolutions_with_any_margins_strides_and_dilations(check):
    def convolved(x, spacing):
        images = x.reshape(-1, 4, 7, 6)
        margins, kernel = [(-1, 5), (4, -2)], rows(6, 2, 3, 2)
        y = lax.conv_general_dilated(images, kernel, (2, 3), margins, spacing, (1, 2), None, 2)
        return y.reshape(len(x), 2, *y.shape[1:])

    operations = [partial(convolved, spacing=spacing) for spacing in [(1, 1), (3, 2), (1, 2)]]
    check(operations, rows(3, 2, 4, 7, 6))


def resized(x, sides, method):
    return jax.image.resize(x, (len(x), *sides, x.shape[-1]), method)


@pytest.mark.costly
@GRIDS
def test_padding_repeating_and_resizing(axes, check):
    widths = [(0, 0), *[(1, 2), (8, 0), (2, 2)][:axes], (0, 0)]
    operations = [
        *(partial(jnp.pad, pad_width=widths, mode=mode) for mode in ("wrap", "reflect", "edge")),
        partial(jnp.pad, pad_width=widths, constant_values=3.0),
        partial(jnp.repeat, repeats=3, axis=axes),
        partial(jnp.repeat, repeats=np.array([3, 1]), axis=-1),
        *(
            partial(resized, sides=sides[:axes], method=method)
            for sides in [(14, 12, 10), (3, 7, 5)]
            for method in ("nearest", "linear")
        ),
    ]
    check(operations, rows(3, *SIDES[:axes], 2))


@pytest.mark.costly
def test_indexing_by_constants(check):
    first, second = np.array([[3, 0], [1, 1]]), np.array([2, 0])
    operations = [
        lambda x: x[:, ::-1, 1::2, 2],
        lambda x: x[:, 3:0:-2, ::-2],
        lambda x: x[:, first],
        lambda x: x[:, :, first, 1:],
        lambda x: x[:, first, :, second[None]].transpose(2, 0, 1, 3),
        lambda x: x[:, :, np.array([4, 2, 0])][:, np.array([1, 1])],
        lambda x: jnp.take(x, np.array([1, 9, 0]), axis=2, fill_value=7),
        lambda x: jnp.take(x, np.array([1, 9, 0]), axis=2, mode="clip"),
        lambda x: jnp.take_along_axis(x, np.arange(12).reshape(1, 4, 1, 3) % 5, axis=2),
        lambda x: jnp.stack(jnp.unstack(x, axis=2)[::2], axis=1),
        lambda x: jnp.concatenate(jnp.split(x, [1, 1, 3], axis=2)[::-1], axis=2),
        lambda x: jnp.tile(x, (1, 2, 1, 3)),
        lambda x: jnp.roll(x, (1, -2), (1, 2)),
        lambda x: lax.dynamic_slice_in_dim(x, jnp.int32(4), 2, axis=2),
        lambda x: lax.pad(x, 2.0, [(0, 0, 0), (-1, 2, 1), (7, -6, 0), (0, 0, 2)]),
        lambda x: jnp.pad(x > 0, [(0, 0), (1, 0), (0, 0), (0, 2)]),
        lambda x: take(x, np.array([3, GAP, 0]), 2),
    ]
    check(operations, rows(3, 4, 5, 3))


def test_integer_inputs_are_looked_up_even_past_the_tables_ends(check):
    table = jnp.asarray(rows(2, 5, 3))
    operations = [
        built(lambda rngs: nnx.Embed(5, 3, rngs=rngs)),
        lambda ids: table[0][ids],
        lambda ids: jnp.moveaxis(jnp.take(table, ids, axis=1, fill_value=7), 0, -1),
    ]
    check(operations, np.int32([[0, 4, 2], [-1, -5, 1], [5, -6, 99]]))


@pytest.mark.costly
def test_dot_product_attention(check):
    def attention(x, shared=1, **options):
        keys, values = x[:, 1, :, ::shared], x[:, 2, :, ::shared]
        return jax.nn.dot_product_attention(x[:, 0], keys, values, **options)

    operations = [
        attention,
        partial(attention, bias=rows(1, 4, 5, 5), is_causal=True),
        partial(attention, shared=2, local_window_size=1),
        lambda x: attention(x, mask=x[:, :1, None, :, 0, 0] > -1),
    ]
    check(operations, rows(3, 3, 5, 4, 2))


@pytest.mark.costly
def test_a_files_size_does_not_grow_with_the_image(tmp_path):
    up = built(lambda rngs: nnx.ConvTranspose(4, 4, (3, 3), (2, 2), rngs=rngs))

    def model(x):
        y = nnx.max_pool(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "wrap"), (3, 3), (2, 2))
        y = up(y)[:, ::-1] + jnp.repeat(jnp.repeat(y, 2, 1), 2, 2)
        return jnp.concatenate([y[..., np.array([2, 0, 1])], jnp.ones_like(y)], axis=-1)

    def size(side):
        gq.export(model, path := tmp_path / "net.onnx", example=rows(1, side, side, 4))
        return path.stat().st_size

    assert size(64) < 1.1 * size(8)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: jnp.take_along_axis(x, x.argmax(axis=1, keepdims=True), axis=1), "gather"),
        (lambda x: jnp.ones((3, 3))[x.argmax(axis=1), x.argmin(axis=1)], "gather"),
        (lambda x: lax.dynamic_slice_in_dim(x, x[0].argmax(), 1, axis=1), "dynamic_slice"),
    ],
)
def test_other_indexing_by_the_inputs_is_refused(function, name, tmp_path):
    with pytest.raises(gq.InputError, match=f"applies JAX's '{name}'"):
        gq.export(function, tmp_path / "net.onnx", example=rows(2, 3))


@pytest.mark.costly
@GRIDS
def test_the_layers_on_grids(axes, check):
    space = gq.groups.grid(("chain", "square", "cubic")[axes - 1])
    rep, rngs = gq.groups.grid_cells(space, 2), nnx.Rngs(0)
    operations = [
        gq.nn.Conv(space, rep, space, 1, rngs=rngs),
        gq.nn.Conv(space, rep, rep, 3, 1, "REFLECT", kernel_dilation=2, depthwise=True, rngs=rngs),
        gq.nn.ConvTranspose(space, rep, space, 4, 2, rngs=rngs),
        gq.nn.Pool(space, rep, 2),
        gq.nn.Pool(space, rep, 4, 2, padding="SAME"),
        gq.nn.Pool(space, rep, 2, reduction="mean"),
        gq.nn.Upsample(space, rep, 2),
        gq.nn.Upsample(space, rep, 3, "linear"),
        gq.nn.PositionEmbedding(space, 4, rep, rngs=rngs),
    ]
    check(operations, rows(3, *[4] * axes, rep.dim))
