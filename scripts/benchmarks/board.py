"""Loss and gradient of a 3x3 `Conv` on a Go board, beside a plain one of the same total width."""

from argparse import Namespace
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import gequiv as gq
from benchmarks.timing import print_row, require_close
from gequiv.device.timing import TimedCall, milliseconds

BATCH, SIDE = 64, 19
WIDTHS = (32, 64, 128)
TARGET = 1.15


def plain(params: tuple[jax.Array, jax.Array], x: jax.Array) -> jax.Array:
    kernel, bias = params
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout) + bias


def side(apply: Callable, params: object, x: np.ndarray) -> TimedCall:
    return TimedCall(jax.value_and_grad(lambda *a: jnp.square(apply(*a)).mean(), (0, 1)), params, x)


def compare(width: int, repeats: int) -> dict[str, float]:
    space, rng = gq.groups.grid("square"), np.random.default_rng(0)
    rep = width // space.group.order * space.group.regular()
    layer = gq.pure.Conv(space, rep, rep, 3)
    params = layer.init(jax.random.key(0))
    params["bias"] = rng.normal(size=params["bias"].shape).astype(np.float32)
    x = rng.normal(size=(BATCH, SIDE, SIDE, width)).astype(np.float32)
    dense, pull_back = jax.vjp(lambda params: layer.to_dense(params)[0], params)
    sides = {"gequiv": side(layer.apply, params, x), "plain": side(plain, dense, x)}
    value, (slopes, slope) = sides["plain"]()
    require_close("Conv", sides["gequiv"](), (value, (*pull_back(slopes), slope)))
    return milliseconds(sides, repeats)


def run(options: Namespace) -> None:
    print(f"Regular features of D4; gradients for weights and input; ms. Target: {TARGET}.\n")
    print_row("width", "gequiv", "plain convolution", "time over plain", header=True)
    for width in WIDTHS:
        times = compare(width, options.repeats)
        print_row(width, *times.values(), f"{times['gequiv'] / times['plain']:.2f}")
