"""The table of layers on grids, each with its plain twin in Flax."""

from collections.abc import Callable
from functools import partial

import jax
from flax import linen, nnx

import gequiv as gq
from benchmarks.survey.entries import Draw
from benchmarks.survey.forms import Forms, by_hand, of_flax, of_gequiv
from benchmarks.survey.layers import RNGS, Case, images, label

LIMIT = 1.1


def convolution(name: str, size: int, draw: Draw, **options: object) -> Case:
    space, rep, shape = images(draw)
    ours = of_gequiv(name, space, rep, rep, size, **options)
    params = dict(zip(("kernel", "bias"), ours.nnx.to_dense(), strict=True))
    if options.pop("depthwise", False):
        options["feature_group_count"] = rep.dim
    if "strides" in options:
        options["strides"] = ours.nnx.strides
    module = getattr(nnx, name)(rep.dim, rep.dim, (size, size), **options, rngs=RNGS)
    in_linen = getattr(linen, name)(rep.dim, (size, size), **options)
    return Case(label("D4", *shape), shape, ours, of_flax(module, in_linen, params))


def resampling(name: str, arguments: tuple, plain: Callable, draw: Draw) -> Case:
    space, rep, shape = images(draw, (16, 32))
    module, in_linen = (getattr(front, name)(space, rep, *arguments) for front in (gq.nn, gq.linen))
    ours = Forms(lambda _, x: module.pure.apply(x), {}, module, in_linen, {})
    return Case(label("D4", *shape), shape, ours, by_hand(lambda _, x: plain(x)))


def doubled(method: str, x: jax.Array) -> jax.Array:
    batch, rows, columns, features = x.shape
    return jax.image.resize(x, (batch, 2 * rows, 2 * columns, features), method)


def position_embedding(draw: Draw) -> Case:
    space, rep, (batch, side, _, _) = images(draw, (16, 32), (192, 384))
    ours, shape = of_gequiv("PositionEmbedding", space, side, rep), (batch, side, side, rep.dim)
    values = ours.nnx(jax.numpy.zeros(shape[1:]))
    plain = by_hand(lambda params, x: x + params["values"][None], values=values)
    return Case(label("D4", *shape), shape, ours, plain)


def pool(window: int, stride: int, reduction: str) -> Callable[[Draw], Case]:
    flax = nnx.max_pool if reduction == "max" else nnx.avg_pool
    plain = partial(flax, window_shape=(window, window), strides=(stride, stride))
    return partial(resampling, "Pool", (window, stride, reduction), plain)


GRID_LAYERS: dict[str, Callable[[Draw], Case]] = {
    "Conv": partial(convolution, "Conv", 3),
    "Conv, 1x1": partial(convolution, "Conv", 1),
    "Conv, dilated": partial(convolution, "Conv", 3, kernel_dilation=2, padding="REFLECT"),
    "Conv, depthwise": partial(convolution, "Conv", 5, depthwise=True),
    "ConvTranspose, 2x2": partial(convolution, "ConvTranspose", 2, strides=2),
    "ConvTranspose, 4x4": partial(convolution, "ConvTranspose", 4, strides=2),
    "Pool, max": pool(2, 2, "max"),
    "Pool, overlapping max": pool(4, 2, "max"),
    "Pool, mean": pool(2, 2, "mean"),
    **{
        f"Upsample, {how}": partial(resampling, "Upsample", (2, how), partial(doubled, how))
        for how in ("nearest", "linear")
    },
    "PositionEmbedding": position_embedding,
}
