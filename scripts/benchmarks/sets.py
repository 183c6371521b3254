"""Loss and gradient of LENs on sets, pairs and matrices, beside pooling written by hand.

Both sides slow down faster than their work grows, since glibc returns large temporaries to the
system, and the next call faults them in again. To stop that, set
`MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=2000000000 MALLOC_ARENA_MAX=1`.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import gequiv as gq
from benchmarks import by_hand
from benchmarks.build import symmetric
from benchmarks.linear import side
from benchmarks.timing import print_row, require_close
from gequiv.device.timing import TimedCall, milliseconds

LAYERS = 3


def cases() -> Iterator[tuple]:
    """A name, the sites, their shape, the structure, input and hidden channels, and the batch."""
    for n in (1000, 3000, 10_000):
        yield f"{n:,} points", gq.groups.symmetric(n).natural(), (n,), by_hand.SET, 3, 64, 8
    yield "1,000 points, from generators", symmetric(1000), (1000,), by_hand.SET, 3, 64, 8
    nodes = gq.groups.symmetric(30).natural()
    yield "30x30 pairs", nodes.tensor(nodes), (30, 30), by_hand.GRAPH, 1, 16, 32
    typed = gq.Rep.from_permutations(symmetric(100).tensor(symmetric(100)).generators.perms)
    yield "100x100 pairs, from generators", typed, (100, 100), by_hand.GRAPH, 1, 16, 8
    rows, columns = gq.groups.symmetric(40), gq.groups.symmetric(25)
    both = rows * columns
    cells = both.lift(rows.natural()).tensor(both.lift(columns.natural()))
    yield "40x25 matrix", cells, (40, 25), by_hand.MATRIX, 1, 32, 16
    typed = gq.Rep.from_permutations(cells.generators.perms)
    yield "40x25 matrix, from generators", typed, (40, 25), by_hand.MATRIX, 1, 32, 16


def squared_error(apply: Callable, params: object, x: jax.Array) -> jax.Array:
    return jnp.square(apply(params, x) - 1).mean()


def require_same_maps(sites: gq.Rep, shape: tuple, structure: by_hand.Structure) -> None:
    """The two sides are parametrised differently, so check that they span the same maps."""
    layer = gq.pure.LENLinear(sites, sites, use_bias=False)
    x = np.random.default_rng(0).normal(size=(2, *shape, 1)).astype(np.float32)
    units = np.eye(structure.maps, dtype=np.float32)
    ours = np.array([layer.apply({"kernel": w}, x.reshape(2, -1)).ravel() for w in units], float)
    theirs = np.array([structure.layer(w[:, None, None], x).ravel() for w in units], float)
    require_close("by hand", theirs.T @ np.linalg.lstsq(theirs.T, ours.T)[0], ours.T)


def sides(
    sites: gq.Rep, shape: tuple, structure: by_hand.Structure, inputs: int, width: int, batch: int
) -> tuple[str, dict[str, TimedCall]]:
    rng = np.random.default_rng(0)

    def drawn(*shape: int) -> np.ndarray:
        return (rng.normal(size=shape) / width**0.5).astype(np.float32)

    net = gq.pure.LEN(sites.tensor(sites.group.trivial(inputs)), [width * sites] * LAYERS)
    x, pooled = drawn(batch, *shape, inputs), width * len(sites.orbits())
    hidden = [
        (drawn(structure.maps, n, width), drawn(width)) for n in [inputs] + [width] * (LAYERS - 1)
    ]
    gradient = jax.value_and_grad(squared_error, 1)
    return net.implementation_for(batch), {
        "gequiv": TimedCall(
            partial(gradient, net.apply), net.init(jax.random.key(0)), x.reshape(batch, -1)
        ),
        "by hand": TimedCall(
            partial(gradient, partial(by_hand.net, structure)),
            [*hidden, (drawn(pooled, 1), drawn(1))],
            x,
        ),
    }


def lone_layer(n: int, width: int = 64, batch: int = 8) -> tuple[str, dict[str, TimedCall]]:
    """Its gradient for weights and input. By hand, channels come last; in `64 * points`, first."""
    rep, rng = width * gq.groups.symmetric(n).natural(), np.random.default_rng(0)
    layer = gq.pure.LENLinear(rep, rep, use_bias=False)
    x, w = (np.float32(rng.normal(size=size)) for size in ((batch, n, width), (2, width, width)))
    return layer.implementation_for(batch), {
        "gequiv": side(layer.apply, layer.init(jax.random.key(0)), x.reshape(batch, -1)),
        "by hand": side(by_hand.SET.layer, w, x),
    }


def compare(labels: tuple, both: dict[str, TimedCall], repeats: int) -> None:
    times = list(milliseconds(both, repeats).values())
    memory = [call.megabytes for call in both.values()]
    ratios = (f"{ours / theirs:.2f}" for ours, theirs in (times, memory))
    print_row(*labels, *times, next(ratios), *memory, next(ratios))


def run(options: Namespace) -> None:
    print("Times in ms, temporaries in MB.\n")
    print_row(
        "case",
        "copies",
        "batch",
        "implementation",
        "gequiv",
        "by hand",
        "time ratio",
        "MB",
        "MB, by hand",
        "memory ratio",
        header=True,
    )
    for name, sites, shape, structure, *sizes in cases():
        require_same_maps(sites, shape, structure)
        chosen, both = sides(sites, shape, structure, *sizes)
        compare((name, *sizes[1:], chosen), both, options.repeats)
    for n in (1000, 10_000):
        chosen, both = lone_layer(n)
        compare((f"one layer, {n:,} points", 64, 8, chosen), both, options.repeats)
