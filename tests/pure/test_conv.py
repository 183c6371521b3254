"""`Conv`, against a plain convolution in NumPy that is averaged over the group."""

import ast
import re
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import NamedSharding, PartitionSpec

import gequiv as gq
from tests import oracles
from tests.pure.grids import (
    ANTIDIAGONAL,
    CHAIN,
    CUBIC,
    D4,
    DIAGONAL,
    HEXAGONAL,
    LEFT_RIGHT,
    ONE,
    RECTANGLE,
    SHEARED,
    SQUARE,
    UNFAITHFUL,
    commutes,
    group_average,
    images,
    mixed,
    plain,
)

KEY = jax.random.key(0)


def averaged(layer, kernel, bias, x):
    """The group average of the plain convolution."""

    def convolved(x):
        if isinstance(layer, gq.pure.ConvTranspose):
            return transposed(x, kernel, layer.strides, layer.padding) + bias
        return plain(x, kernel, layer.strides, layer.padding, layer.kernel_dilation) + bias

    about = "zero" if layer.padding == "CIRCULAR" else "centre"
    return group_average(convolved, x, layer.space, layer.rep_in, layer.rep_out, about)


def transposed(x, kernel, strides, padding):
    axes = "XYZ"[: len(strides)]
    layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    options = {"dimension_numbers": layout, "precision": "highest"}
    return np.asarray(jax.lax.conv_transpose(x, kernel, strides, padding, **options))


def random_kernels(layer, rng):
    """A plain kernel on the support and a bias, then their averages over the group."""
    matrices, ins, outs = oracles.elements(layer.space, layer.rep_in, layer.rep_out)
    kernel = rng.normal(size=(*layer.kernel_size, layer.rep_in.dim, layer.rep_out.dim))
    bias, mean = rng.normal(size=layer.rep_out.dim), np.zeros_like(kernel)
    for offset in np.ndindex(layer.kernel_size):
        if None in (places := images(matrices, layer.kernel_size, np.array(offset), "centre")):
            kernel[offset] = 0
            continue
        for place, a, b in zip(places, ins, outs, strict=True):
            mean[offset] += a.T @ kernel[place] @ np.linalg.inv(b).T / len(matrices)
    return (kernel, bias), (mean, (outs @ bias).mean(axis=0))


CASES = {
    "chain": (CHAIN, (7,), 5, {"strides": 2}),
    "unfaithful": (UNFAITHFUL, (6,), 3, {"padding": "CIRCULAR"}),
    "square": (SQUARE, (4, 4), 3, {}),
    "even kernel": (SQUARE, (6, 6), 2, {"strides": 2, "padding": "VALID"}),
    "oblong kernel": (SQUARE, (5, 5), (3, 5), {}),
    "free axis": (LEFT_RIGHT, (6, 5), (2, 3), {"strides": (3, 2)}),
    "kernel wider than torus": (RECTANGLE, (2, 3), (7, 3), {"padding": "CIRCULAR"}),
    "hexagonal torus": (HEXAGONAL, (4, 4), 3, {"padding": "CIRCULAR"}),
    "hexagon": (HEXAGONAL, (9, 9), 5, {"strides": 2, "mask_corners": True}),
    "cubic": (CUBIC, (3, 3, 3), 3, {"strides": 2}),
    "oblong image": (SQUARE, (4, 6), 4, {"strides": 2, "padding": 1, "mask_corners": True}),
    "oblong torus": (SQUARE, (3, 5), 3, {"padding": "CIRCULAR"}),
    "oblong volume": (CUBIC, (2, 3, 4), 3, {"padding": "REFLECT"}),
    "dilated": (SQUARE, (5, 6), 2, {"kernel_dilation": 2}),
    "dilated hexagon": (HEXAGONAL, (7, 7), 3, {"kernel_dilation": 2, "mask_corners": True}),
    "causal axis": (LEFT_RIGHT, (4, 5), 3, {"padding": [(2, 0), 1]}),
    "pointwise": (SQUARE, (3, 5), 1, {"strides": 2}),
    "padded pointwise": (SQUARE, (3, 4), 1, {"padding": 1}),
    "transposed": (SQUARE, (2, 3), 4, {"strides": 2}),
    "transposed chain": (CHAIN, (3,), 5, {"strides": 2, "padding": "VALID"}),
    "transposed volume": (CUBIC, (1, 2, 3), 2, {"strides": 2}),
    "transposed free axis": (LEFT_RIGHT, (3, 2), (2, 5), {"strides": 3}),
    "transposed hexagon": (
        HEXAGONAL,
        (3, 3),
        3,
        {"strides": 2, "padding": "VALID", "mask_corners": True},
    ),
}


@pytest.mark.costly
@pytest.mark.parametrize("case", CASES)
def test_it_is_a_plain_convolution_averaged_over_the_group(case):
    (space, shape, size, options), rng = CASES[case], np.random.default_rng(0)
    rep_out = mixed(space, rng) + (D4.regular() if space.group == D4 else space)
    kind = gq.pure.ConvTranspose if "transposed" in case else gq.pure.Conv
    layer = kind(space, mixed(space, rng), rep_out, size, **options)
    free, equivariant = random_kernels(layer, rng)
    params = layer.from_dense(*equivariant)
    x = rng.normal(size=(2, *shape, layer.rep_in.dim))
    oracles.assert_close(layer.apply(params, x), averaged(layer, *free, x), 1e-5)
    oracles.assert_close(layer.to_dense(params), equivariant, 1e-5)


@pytest.mark.parametrize(
    ("space", "size", "offsets"),
    [(CHAIN, 4, 4), (SQUARE, 3, 9), (HEXAGONAL, 3, 7), (HEXAGONAL, 5, 19), (CUBIC, 3, 27)],
)
def test_the_support_and_the_number_of_free_weights(space, size, offsets):
    """A map onto the regular representation is free at one of its features."""
    layer = gq.pure.Conv(space, space.group.trivial(), space.group.regular(), size, 2, "VALID")
    assert layer.parameter_specs()["kernel"].shape == (offsets,)
    [(kernel, _)] = layer.to_dense({"kernel": np.ones(offsets), "bias": np.ones(1)})
    assert np.asarray(kernel).any(axis=(-2, -1)).sum() == offsets


def is_equivariant(space, shape, size, strides, padding, masked, dilation, rng):
    """Whether a plain convolution with a symmetric kernel commutes with the group here."""
    (matrices,) = oracles.elements(space)
    weights, kernel = rng.normal(size=size), np.zeros((*size, 1, 1))
    for offset in np.ndindex(size):
        if None not in (places := images(matrices, size, np.array(offset), "centre")):
            kernel[offset] = sum(weights[place] for place in places)
    abouts = ["zero"] if padding == "CIRCULAR" else []
    if space.is_orthogonal or not abouts:
        abouts.append("centre")

    def function(x):
        return plain(x, kernel, strides, padding, dilation) + 1

    return kernel.any() and all(commutes(function, space, shape, at, masked, rng) for at in abouts)


def refusal(space, shape, size, strides, padding, masked, dilation):
    plane, options = space.group.trivial(), {"mask_corners": masked, "kernel_dilation": dilation}
    try:
        layer = gq.pure.Conv(space, plane, plane, size, strides, padding, **options)
        layer._windows.require_fitting(shape)
    except gq.InputError as error:
        return str(error)
    return None


@pytest.mark.parametrize("padding", ["SAME", "VALID", "CIRCULAR", "REFLECT", ((1, 1),), ((0, 1),)])
def test_a_chain_is_accepted_exactly_where_it_is_equivariant(padding):
    rng = np.random.default_rng(0)
    for side, size, stride, dilation in product(range(9, 15), range(1, 6), (1, 2, 3), (1, 2)):
        case = CHAIN, (side,), (size,), (stride,), padding, False, dilation
        assert (refusal(*case) is None) == is_equivariant(*case, rng), case


@pytest.mark.costly
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_transposed_chain_is_accepted_exactly_where_it_is_equivariant(padding):
    rng, one = np.random.default_rng(0), CHAIN.group.trivial()
    for size, stride in product(range(1, 6), (1, 2, 3)):
        half = rng.normal(size=(size, 1, 1))
        function = partial(transposed, kernel=half + half[::-1], strides=(stride,), padding=padding)
        build = partial(gq.pure.ConvTranspose, CHAIN, one, one, strides=stride, padding=padding)
        if commutes(function, CHAIN, (4,), "centre", False, rng):
            layer, x = build(size), rng.normal(size=(1, 4, 1))
            y = layer.apply(layer.from_dense(half + half[::-1]), x)
            oracles.assert_close(y, function(x), 1e-5)
            continue
        with pytest.raises(gq.InputError, match="half a cell") as refused:
            build(size)
        assert build(int(re.search(r"such as \((\d)", str(refused.value))[1]))


@pytest.mark.parametrize(
    "space", [SQUARE, RECTANGLE, LEFT_RIGHT, DIAGONAL, ANTIDIAGONAL, HEXAGONAL, SHEARED]
)
def test_whatever_is_accepted_or_advised_is_equivariant(space):
    rng, accepted, advised = np.random.default_rng(0), 0, 0

    def pair(stop):
        first, second = rng.integers(1, stop, 2).tolist()
        return first, first if rng.random() < 0.7 else second

    for _ in range(400):
        paddings = "SAME", "VALID", "CIRCULAR", "REFLECT", tuple((n, n) for n in pair(3))
        padding = paddings[rng.integers(len(paddings))]
        masked = not space.is_orthogonal and padding != "CIRCULAR" and rng.random() < 0.8
        shape, options = pair(9), (pair(5), pair(4), padding, masked, pair(3))
        if (message := refusal(space, shape, *options)) is None:
            accepted += 1
        elif advice := re.search(r"shape (\([\d, ]*\)) would work", message):
            if other := re.search(r"so would kernel_size=(\([\d, ]*\))", message):
                widened = ast.literal_eval(other[1]), *options[1:]
                assert refusal(space, shape, *widened) is None
                assert is_equivariant(space, shape, *widened, rng), (shape, widened)
            shape, advised = ast.literal_eval(advice[1]), advised + 1
            assert refusal(space, shape, *options) is None
        else:
            continue
        assert is_equivariant(space, shape, *options, rng), (shape, options)
    assert accepted >= 10
    assert advised >= 5


@pytest.mark.parametrize(
    ("space", "shape", "size", "options", "message"),
    [
        (SQUARE, (8, 8), 3, {"strides": 2}, r"nearer one end.*\(9, 9\) would.*size=\(4, 4\)"),
        (SQUARE, (8, 5), 3, {"strides": 2, "padding": 1}, r"shape \(9, 5\) would work\."),
        (HEXAGONAL, (4, 8), 3, {"padding": "CIRCULAR"}, r"sides differ.*\(8, 8\) would work"),
        (SQUARE, (5, 5), 3, {"kernel_dilation": (1, 2)}, r"as in kernel_dilation=\(2, 2\)"),
        (SQUARE, (5, 5), 3, {"padding": (1, 2)}, "equal padding"),
        (SQUARE, (5, 5), 3, {"padding": [(2, 0)] * 2}, "half a cell.*Pad evenly"),
        (SQUARE, (5, 5), 3, {"padding": -1}, "padding must be a whole number of at least 0"),
        (SQUARE, (5, 5), 3, {"padding": (1, 1, 1)}, "space has 2 coordinate"),
        (HEXAGONAL, (5, 5), 3, {"padding": "REFLECT"}, "reflecting at them"),
        (SQUARE, (7, 7), (3, 5), {"padding": "VALID"}, "the output's. Use equal kernel sides"),
        (SQUARE, (2, 2), 3, {"padding": "VALID"}, r"no window fits.*\(3, 3\) would work"),
        (SQUARE, (5, 5), 3, {"strides": (1, 2)}, "their strides differ"),
        (SQUARE, (8, 8), 3, {"strides": 2, "padding": "CIRCULAR"}, "cell 0.*Use strides=1"),
        (SQUARE, (5, 5), 2, {}, "half a cell.*such as .3, 3"),
        (SQUARE, (5, 5), (2, 3), {}, "would be empty"),
        (SQUARE, (5, 5), (3, 3, 3), {}, "space has 2 coordinate"),
        (SQUARE, (5, 5), 3, {"strides": 0}, "strides must be a whole number"),
        (SQUARE, (5, 5), 3, {"padding": "same"}, "Did you mean 'SAME'"),
        (SQUARE, (5,), 3, {}, r"Give shape \(..., side, side, 1\)"),
        (HEXAGONAL, (5, 5), 3, {}, 'padding="CIRCULAR".*mask_corners=True'),
        (HEXAGONAL, (6, 6), 3, {"mask_corners": True}, r"every cell.*\(7, 7\) would work"),
        (HEXAGONAL, (5, 5), 3, {"mask_corners": True, "padding": "CIRCULAR"}, "no corners"),
        (gq.groups.plane_rotations(6), (5, 5), 3, {}, "not integers"),
        (gq.groups.board(5).natural(), (5, 5), 3, {}, "not on its cells"),
    ],
)
def test_refusals_name_the_cause_and_the_fix(space, shape, size, options, message):
    def call():
        plane = space.group.trivial()
        layer = gq.pure.Conv(space, plane, plane, size, **options)
        jax.eval_shape(lambda: layer.apply(layer.init(KEY), jnp.ones((*shape, 1))))

    with pytest.raises(gq.InputError, match=message):
        call()


def test_a_hexagonal_transposed_kernel_is_advised_to_drop_its_padding():
    with pytest.raises(gq.InputError, match='Use padding="VALID"'):
        gq.pure.ConvTranspose(HEXAGONAL, HEXAGONAL, HEXAGONAL, 3, 2, mask_corners=True)


def test_a_hexagonal_transposed_kernel_is_not_advised_a_padding_that_it_lacks():
    layer = gq.pure.ConvTranspose(HEXAGONAL, HEXAGONAL, HEXAGONAL, 3, 2, "VALID")
    with pytest.raises(gq.InputError, match=r"symmetry\. For a hexagon stored"):
        jax.eval_shape(lambda: layer.apply(layer.init(KEY), jnp.ones((5, 5, 2))))


def test_derivatives_and_vmap_match_the_oracle(x64):
    rng = np.random.default_rng(0)
    rep = mixed(HEXAGONAL, rng)
    layer = gq.pure.Conv(HEXAGONAL, rep, rep, 3, padding="CIRCULAR", param_dtype=jnp.float64)
    (free, params), (free_step, step) = (
        (drawn, layer.from_dense(*mean))
        for drawn, mean in (random_kernels(layer, rng) for _ in "ab")
    )
    x, dx = rng.normal(size=(2, 2, 3, 3, rep.dim))

    def oracle(t):
        kernel, bias = (a + t * b for a, b in zip(free, free_step, strict=True))
        return np.sin(averaged(layer, kernel, bias, x + t * dx)).sum()

    def slope(params, x):
        grads = jax.grad(lambda *given: jnp.sin(layer.apply(*given)).sum(), (0, 1))(params, x)
        return sum(map(jnp.vdot, jax.tree.leaves(grads), jax.tree.leaves((step, dx))))

    first, second = jax.jit(lambda: jax.jvp(slope, (params, x), (step, dx)))()
    low, middle, high = map(oracle, (-1e-5, 0, 1e-5))
    oracles.assert_close(first, (high - low) / 2e-5, 1e-6)
    oracles.assert_close(second, (high - 2 * middle + low) / 1e-10, 1e-5)
    both = jax.tree.map(lambda *pair: np.stack(pair), (params, x), (step, dx))
    wanted = np.stack([averaged(layer, *free, x), averaged(layer, *free_step, dx)])
    oracles.assert_close(jax.jit(jax.vmap(layer.apply))(*both), wanted, 1e-12)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("options", "given", "result", "tolerance"),
    [
        ({"param_dtype": jnp.complex64}, jnp.complex64, jnp.complex64, 1e-5),
        ({"param_dtype": jnp.complex64}, jnp.float32, jnp.complex64, 1e-5),
        ({}, jnp.complex64, jnp.complex64, 1e-5),
        ({}, jnp.int8, jnp.float32, 1e-5),
        ({"dtype": jnp.bfloat16}, jnp.float32, jnp.bfloat16, 2e-2),
        ({"param_dtype": jnp.float16}, jnp.float16, jnp.float16, 3e-3),
    ],
)
def test_kinds_of_number(options, given, result, tolerance):
    rng = np.random.default_rng(0)
    layer = gq.pure.Conv(SQUARE, SQUARE + ONE, D4.regular(), 3, **options)
    kernels = random_kernels(layer, rng)
    if layer.param_dtype == jnp.complex64:
        kernels = jax.tree.map(lambda a, b: a + 1j * b, kernels, random_kernels(layer, rng))
    params = layer.from_dense(*kernels[1])
    x = 4 * oracles.random_like(np.empty((2, 3, 3, 3), np.result_type(given, np.float32)), rng)
    x = x.astype(given)
    y = layer.apply(params, x)
    assert y.dtype == result
    oracles.assert_close(y, averaged(layer, *kernels[0], oracles.doubled(x)), tolerance)
    gradient = jax.eval_shape(lambda: jax.vjp(lambda p: layer.apply(p, x), params)[1](y))
    assert gradient[0]["kernel"].dtype == layer.param_dtype


def test_any_batch_axes_and_sharded_rows():
    rng, layer = np.random.default_rng(0), gq.pure.Conv(SQUARE, ONE, SQUARE + ONE, 3)
    free, equivariant = random_kernels(layer, rng)
    params, x = layer.from_dense(*equivariant), rng.normal(size=(6, 4, 4, 1))
    y = averaged(layer, *free, x)
    oracles.assert_close(layer.apply(params, x[0]), y[0], 1e-5)
    oracles.assert_close(layer.apply(params, x.reshape(2, 3, 4, 4, 1))[1], y[3:], 1e-5)
    assert layer.apply(params, x[:0]).shape == (0, 4, 4, 3)
    with jax.set_mesh(mesh := jax.make_mesh((min(2, jax.device_count()),), ("rows",))):
        rows = jax.device_put(x, NamedSharding(mesh, PartitionSpec("rows")))
        oracles.assert_close(layer.apply(params, rows), y, 1e-5)


def test_the_corners_of_a_hexagon_are_never_read():
    plane = HEXAGONAL.group.trivial()
    layer = gq.pure.Conv(HEXAGONAL, plane, plane, 3, mask_corners=True)
    outside = np.abs(np.indices((5, 5)).sum(axis=0) - 4) > 2
    x = np.where(outside, np.nan, 1)[..., None]
    y = np.asarray(layer.apply({"kernel": np.ones(2), "bias": np.ones(1)}, x))[..., 0]
    assert (y[outside] == 0).all()
    assert (y[~outside] > 1).all()


def test_the_precision_reaches_the_convolution():
    def program(**options):
        layer = gq.pure.Conv(SQUARE, ONE, ONE, 3, **options)
        params = jax.eval_shape(layer.init, KEY)
        text = jax.jit(layer.apply).lower(params, np.ones((3, 3, 1))).as_text()
        return next(line for line in text.splitlines() if "stablehlo.convolution" in line)

    assert "HIGHEST" in program()
    assert "HIGHEST" not in program(precision=None)


def test_a_symmetry_may_leave_no_weights():
    layer = gq.pure.Conv(SQUARE, ONE, D4.sign(), 3)
    assert layer.init(KEY) == {}
    assert not layer.apply({}, np.ones((3, 3, 1))).any()


@pytest.mark.costly
@pytest.mark.parametrize("space", [SQUARE, HEXAGONAL])
def test_the_first_weights_keep_the_variance(space):
    """With unit inputs, a feature's variance is the sum of the squares of its weights."""
    rng, G = np.random.default_rng(0), space.group
    kinds = [G.trivial(), G.sign(), G.regular(), oracles.skewed(space, rng)]
    for rep_in in (mixed(space, rng) + G.regular(), 3 * kinds[-1]):
        layer = gq.pure.Conv(space, rep_in, sum(400 * kind for kind in kinds), 3)
        kernel = np.asarray(jax.jit(lambda conv=layer: conv.to_dense(conv.init(KEY))[0][0])())
        variances = np.square(kernel).sum(axis=(0, 1, 2))
        parts = np.split(variances, np.cumsum([400 * kind.dim for kind in kinds[:-1]]))
        np.testing.assert_allclose([part.mean() for part in parts], 1, atol=0.15)


def test_the_layout_is_pinned():
    """One weight for each orbit of offsets in C order, over the root of the orbit's size."""
    [(kernel, _)] = gq.pure.Conv(SQUARE, ONE, ONE, 3, use_bias=False).to_dense(
        {"kernel": np.array([2.0, 4.0, 3.0])}
    )
    oracles.assert_close(kernel[..., 0, 0], np.array([[1, 2, 1], [2, 3, 2], [1, 2, 1]]), 1e-6)
    G = HEXAGONAL.group
    layer = gq.pure.Conv(HEXAGONAL, G.trivial(2), G.regular(), 3, use_bias=False)
    [(kernel, _)] = layer.to_dense({"kernel": np.arange(1.0, 15.0)})
    wanted = [[[0, 0], [1, 2], [3, 4]], [[5, 6], [13, 14], [7, 8]], [[9, 10], [11, 12], [0, 0]]]
    oracles.assert_close(kernel[..., 0], np.array(wanted), 1e-6)
    prints = [space.fingerprint[:8] for space in (CHAIN, RECTANGLE, SQUARE, HEXAGONAL, CUBIC)]
    assert prints == ["f6b9786c", "926a6344", "d9fa653c", "f40f0346", "793e7f86"]


@pytest.mark.costly
@pytest.mark.parametrize(
    ("padding", "strides"),
    [("SAME", 2), ("VALID", 2), ("CIRCULAR", 1), ("REFLECT", 2), ([(0, 2), (1, 1)], 2)],
)
def test_the_fronts_and_flaxs_own_layer_agree(padding, strides):
    rng, arguments = np.random.default_rng(0), (LEFT_RIGHT, LEFT_RIGHT, LEFT_RIGHT, [4, 3])
    options = {"strides": [3, strides], "padding": padding}
    x = rng.normal(size=(2, 8, 5, 2)).astype(np.float32)
    module = gq.linen.Conv(*arguments, **options)
    variables = oracles.random_like(jax.eval_shape(module.init, KEY, x), rng)
    conv = gq.nn.Conv(*arguments, **options, rngs=nnx.Rngs(0))
    conv.set_dense(*module.apply(variables, method="to_dense")[0])
    oracles.assert_close(conv.params, variables, 1e-6)
    flax = nnx.Conv(2, 2, (4, 3), **options, precision="highest", rngs=nnx.Rngs(0))
    [(flax.kernel[...], flax.bias[...])] = gq.to_dense(conv)
    oracles.assert_close([conv(x), module.apply(variables, x)], [flax(x)] * 2, 1e-5)
    assert hash(module) == hash(gq.linen.Conv(*arguments, **options))


def test_a_plain_kernel_must_be_equivariant():
    plane = HEXAGONAL.group.trivial()
    layer = gq.pure.Conv(HEXAGONAL, plane, plane, 3)
    for kernel, message in [
        (np.ones((3, 3)), "out of its box"),
        (np.diag([1, 1], 1), "not equivariant: the nearest"),
        (np.ones((5, 5)), r"shape \(3, 3, 1, 1\)"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            layer.from_dense(kernel[..., None, None])


@pytest.mark.parametrize("kind", [gq.nn.Conv, gq.nn.ConvTranspose])
@pytest.mark.parametrize("space", [SQUARE, HEXAGONAL])
def test_projecting_takes_the_nearest_kernel(kind, space):
    """Between permutations, that is the average over the group, and zero off the support."""
    rng, rep = np.random.default_rng(0), space.group.regular() + space.group.trivial()
    layer = kind(space, rep, rep, 3, rngs=nnx.Rngs(0))
    (kernel, bias), nearest = random_kernels(layer, rng)
    layer.set_dense(np.where(kernel == 0, 1, kernel), bias, project=True)
    oracles.assert_close(layer.to_dense(), nearest, 1e-5)
    with pytest.raises(gq.InputError, match="project=True"):
        layer.set_dense(kernel, bias)
    with pytest.raises(gq.InputError, match="NaN"):
        layer.set_dense(kernel * np.nan, project=True)


def test_projecting_a_matrix_leaves_a_remainder_orthogonal_to_all_that_the_layer_can_hold():
    rng = np.random.default_rng(0)
    rep, mask = mixed(SQUARE, rng) + D4.regular(), np.ones((12, 12), bool)
    mask[:4, 4:] = False
    layer = gq.nn.LENLinear(rep, rep, mask=mask, rngs=nnx.Rngs(0))
    other, matrix = np.asarray(layer.to_dense()[0]), rng.normal(size=mask.shape)
    layer.set_dense(matrix, project=True)
    nearest = np.asarray(layer.to_dense()[0])
    assert np.linalg.norm(nearest) > 1
    np.testing.assert_allclose(
        [np.vdot(matrix - nearest, w) for w in (other, nearest)], 0, atol=1e-4
    )


@pytest.mark.parametrize(("space", "shape", "size"), [(SQUARE, (5, 7), 3), (CHAIN, (5,), 1)])
def test_a_depthwise_kernel_is_the_average_of_a_filter_for_each_feature(space, shape, size):
    rng, rep = np.random.default_rng(0), 2 * space.group.regular() + space.group.trivial()
    layer = gq.pure.Conv(space, rep, rep, size, 2, depthwise=True)
    kernel, bias = rng.normal(size=(*layer.kernel_size, 1, rep.dim)), rng.normal(size=rep.dim)
    x = rng.normal(size=(2, *shape, rep.dim))
    y = layer.apply(layer.from_dense(kernel, bias, project=True), x)
    oracles.assert_close(y, averaged(layer, kernel * np.eye(rep.dim), bias, x), 1e-5)
    for ends in ((space, space), (rep, space.group.regular())):
        with pytest.raises(gq.InputError, match="same permutation representation"):
            gq.pure.Conv(space, *ends, 3, depthwise=True)


def test_a_pointwise_kernel_takes_the_linear_implementations():
    def operations(layer):
        given = jax.eval_shape(layer.init, KEY), jax.ShapeDtypeStruct((8, 16, 16, rep.dim), "f4")
        return jax.jit(layer.apply).lower(*given).cost_analysis()["flops"]

    rep = 64 * D4.regular()
    ours = operations(gq.pure.Conv(SQUARE, rep, rep, 1))
    assert ours == operations(gq.pure.LENLinear(rep, rep))
    assert 3 * ours < operations(gq.pure.LENLinear(rep, rep, implementation="dense"))


def test_the_cells_move_as_the_catalogues_do():
    for kind, shape in (("square", (4, 4)), ("rectangle", (3, 4))):
        G = gq.groups.board(*shape)
        assert gq.groups.grid_cells(gq.groups.grid(kind, group=G), shape) == G.natural()
    lattice = gq.groups.lattice((4, 4), point_group=True, kind="triangular")
    cells = gq.groups.grid_cells(HEXAGONAL, 4, periodic=True)
    assert (cells.generators.perms == lattice.generators.perms[2:]).all()
    assert sorted(map(len, gq.groups.grid_cells(HEXAGONAL, 3).orbits())) == [1, 1, 1, 6]
    with pytest.raises(gq.InputError, match="Make those sides equal"):
        gq.groups.grid_cells(SQUARE, (3, 5))
    with pytest.raises(gq.InputError, match="Did you mean 'hexagonal'"):
        gq.groups.grid("hexagon")


def network(space=SQUARE, seed=0, padding="SAME"):
    rngs, hidden = nnx.Rngs(seed), D4.regular()
    first = gq.nn.Conv(space, ONE, hidden, 3, padding=padding, rngs=rngs)
    return nnx.Sequential(first, jnp.tanh, gq.nn.Conv(space, hidden, ONE, 1, rngs=rngs))


def test_weights_are_restored_for_their_own_space_alone(tmp_path):
    gq.save_model(model := network(), tmp_path)
    restored = gq.restore_model(network(seed=1), tmp_path)
    oracles.assert_close(nnx.state(restored), nnx.state(model), 0)
    other = gq.Rep.from_matrices(SQUARE.generator_matrices().swapaxes(1, 2), group=D4)
    with pytest.raises(gq.InputError, match="layers.0.space differs"):
        gq.restore_model(network(other), tmp_path)
    with pytest.raises(gq.InputError, match="padding was SAME"):
        gq.restore_model(network(padding="CIRCULAR"), tmp_path)


def test_fit_trains_and_resumes(tmp_path):
    x = np.random.default_rng(0).normal(size=(16, 5, 5, 1)).astype(np.float32)
    y = plain(x, np.full((3, 3, 1, 1), 0.2), (1, 1), "SAME")
    options = {"schedule": "constant", "learning_rate": 0.03, "progress": False}
    whole = gq.fit(network(), x, y, steps=100, **options)
    gq.fit(network(), x, y, steps=50, checkpoint_dir=tmp_path, **options)
    resumed = gq.fit(network(), x, y, steps=100, checkpoint_dir=tmp_path, **options)
    oracles.assert_close(nnx.state(resumed.model), nnx.state(whole.model), 1e-6)
    assert whole.history["train_loss"][-1] < 0.05 * y.var()
    cells = gq.groups.grid_cells(SQUARE, 5)
    gq.assert_equivariant(
        lambda x: whole.model(x.reshape(-1, 5, 5, 1)).reshape(-1, 25), cells, cells
    )
    with pytest.raises(gq.InputError, match="model"):
        gq.fit(network(padding="CIRCULAR"), x, y, steps=100, checkpoint_dir=tmp_path, **options)
