"""A robot's policy, a narrow LEN under one mirror or two, beside a plain MLP of its widths."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

import gequiv as gq
from benchmarks.timing import geometric_mean, print_row, require_close, that_fit
from gequiv.device.timing import TimedCall, milliseconds

GROUPS = {"one": gq.groups.lattice((2,)), "two": gq.groups.lattice((2, 2))}
WIDTHS = (48, 512, 256, 128, 12)
BATCHES = (256, 4096)


def policy(group: gq.Group) -> gq.pure.LEN:
    rep_in, *hidden, rep_out = (width // group.order * group.regular() for width in WIDTHS)
    return gq.pure.LEN(rep_in, hidden, rep_out, "silu")


def mlp(layers: list, x: jax.Array) -> jax.Array:
    for matrix, bias in layers[:-1]:
        x = jax.nn.silu(x @ matrix + bias)
    return x @ layers[-1][0] + layers[-1][1]


def gradient(apply: Callable) -> Callable:
    return jax.value_and_grad(lambda params, x: jnp.square(apply(params, x)).mean())


def compare(net: gq.pure.LEN, batch: int, work: str, repeats: int) -> dict[str, float]:
    params = net.init(jax.random.key(0))
    x = jax.random.normal(jax.random.key(1), (batch, net.rep_in.dim))
    wrap = gradient if work == "gradient" else lambda apply: apply
    sides = that_fit(
        {
            "gequiv": partial(TimedCall, wrap(net.apply), params, x),
            "plain": partial(TimedCall, wrap(mlp), net.to_dense(params), x),
        }
    )
    require_close("The LEN", *(jax.tree.leaves(side())[0] for side in sides.values()))
    return milliseconds(sides, repeats)


def run(options: Namespace) -> None:
    print(f"Widths {'-'.join(map(str, WIDTHS))}; times in ms.\n")
    columns = "mirrors", "batch", "work", "implementation", "gequiv", "plain MLP", "x plain"
    print_row(*columns, header=True)
    gains = []
    for mirrors, group in GROUPS.items():
        net = policy(group)
        for batch in BATCHES:
            for work in ("inference", "gradient"):
                ours, plain = compare(net, batch, work, options.repeats).values()
                gains.append(plain / ours)
                figures = (f"{figure:.2f}" for figure in (ours, plain, gains[-1]))
                print_row(mirrors, batch, work, net.implementation_for(batch), *figures)
    print(f"\nGeometric mean: {geometric_mean(gains):.2f}x; least: {min(gains):.2f}x")
