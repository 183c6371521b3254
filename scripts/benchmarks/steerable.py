"""One D4 network on images, in gequiv and in escnn, which you must install yourself.

A stage is a 3x3 convolution to regular features, a batch norm, a ReLU and a 2x2 max pool. A
training step is plain gradient descent on the squared error of the last stage's cells.
"""

import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import gequiv as gq
from benchmarks.timing import print_row
from gequiv.device.timing import milliseconds, relative_gap

# escnn imports this for rotations in space, which D4 never needs. It is built for NumPy 1 alone.
sys.modules["lie_learn.representations.SO3.wigner_d"] = SimpleNamespace(wigner_D_matrix=None)
# escnn would pass scikit-learn an np.matrix, which that refuses. Without it, escnn takes SciPy.
sys.modules["sklearn.utils.extmath"] = None
try:
    import escnn.gspaces
    import escnn.nn
    import torch
except ModuleNotFoundError:
    escnn = None

BATCH, SIDE, PLANES, STAGES = 32, 32, 3, 3
WIDTHS = (32, 256)
RATE = 1e-3


class Net(NamedTuple):
    weights: int
    """The free weights of its kernels."""
    step: Callable[[], object]
    frozen: Callable[[], dict[str, Callable[[np.ndarray], Any]]]
    """Its ways of inference. Each maps (rows, side, side, planes) to (rows, side, side, width)."""
    turns: list[tuple[np.ndarray, np.ndarray]]
    """Each element's matrices for the row and column of a cell, and for the outputs' features."""


def in_gequiv(width: int, x: np.ndarray) -> Net:
    space, rngs, layers = gq.groups.grid("square"), nnx.Rngs(0), []
    hidden = width // space.group.order * space.group.regular()
    pool = gq.nn.Pool(space, hidden, 2)
    for reps in pairwise([space.group.trivial(PLANES), *[hidden] * STAGES]):
        conv = gq.nn.Conv(space, *reps, 3, use_bias=False, rngs=rngs)
        layers += [conv, gq.nn.BatchNorm(hidden, momentum=0.9), jax.nn.relu, pool]
    model = nnx.Sequential(*layers)
    graph, *state = nnx.split(model, nnx.Param, ...)
    images = jnp.asarray(x)

    def loss(params: nnx.State, statistics: nnx.State, x: jax.Array) -> tuple[jax.Array, nnx.State]:
        net = nnx.merge(graph, params, statistics, copy=True)
        return jnp.square(net(x) - 1).mean(), nnx.state(net, nnx.Not(nnx.Param))

    @jax.jit
    def stepped(params: nnx.State, statistics: nnx.State, x: jax.Array) -> list[nnx.State]:
        slopes, statistics = jax.grad(loss, has_aux=True)(params, statistics, x)
        return [jax.tree.map(lambda value, slope: value - RATE * slope, params, slopes), statistics]

    def step() -> None:
        state[:] = jax.block_until_ready(stepped(*state, images))

    def frozen() -> dict[str, Callable]:
        nnx.update(model, *state)
        model.eval()
        function = gq.freeze(model, images)
        return {"gequiv": lambda x: np.asarray(function(x))}

    weights = sum(conv.kernel.size for conv in layers[::4])
    turns = list(zip(space.matrices(), hidden.matrices(), strict=True))
    return Net(weights, step, frozen, turns)


def in_escnn(width: int, x: np.ndarray) -> Net:
    torch.manual_seed(0)
    nn, space, layers = escnn.nn, escnn.gspaces.flipRot2dOnR2(4), []
    planes = nn.FieldType(space, PLANES * [space.trivial_repr])
    hidden = nn.FieldType(space, width // space.fibergroup.order() * [space.regular_repr])
    for fields in pairwise([planes, *[hidden] * STAGES]):
        conv = nn.R2Conv(*fields, 3, padding=1, bias=False)
        layers += [conv, nn.InnerBatchNorm(hidden), nn.ReLU(hidden, inplace=True)]
        layers += [nn.PointwiseMaxPool(hidden, 2)]
    model = nn.SequentialModule(*layers)

    def channels_first(x: np.ndarray) -> Any:
        return torch.from_numpy(x).permute(0, 3, 1, 2)

    images = planes(channels_first(x).contiguous())

    def step() -> None:
        model.zero_grad()
        (model(images).tensor - 1).square().mean().backward()
        for value in model.parameters():  # torch's optimisers take seconds to import
            value.data.sub_(value.grad, alpha=RATE)

    @torch.inference_mode()
    def infer(function: Callable, x: np.ndarray) -> np.ndarray:
        return function(channels_first(x)).permute(0, 2, 3, 1).numpy()

    def frozen() -> dict[str, Callable]:
        plain = model.eval().export().to(memory_format=torch.channels_last)
        return {
            "escnn": partial(infer, lambda x: model(planes(x.contiguous())).tensor),
            "escnn, exported": partial(infer, plain),
        }

    axes = np.array([[0, -1], [1, 0]])  # escnn's coordinates point right and up
    turns = [
        (axes @ space.basespace_action(g) @ axes.T, hidden.representation(g))
        for g in space.fibergroup.elements
    ]
    return Net(sum(conv.weights.numel() for conv in layers[::4]), step, frozen, turns)


def moved(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The images, with the cell at p taken to `matrix @ p` about their centre."""
    centre = (x.shape[1] - 1) / 2
    cells = np.tensordot(matrix.T, np.indices(x.shape[1:3]) - centre, 1) + centre
    return np.ascontiguousarray(x[:, *np.rint(cells).astype(int)])


def equivariance_error(function: Callable, turns: list, x: np.ndarray) -> float:
    y = function(x)
    return max(
        relative_gap(function(moved(x, cells)), moved(y, cells) @ features.T)
        for cells, features in turns
    )


def timed(function: Callable, *arguments: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def compare(width: int, repeats: int) -> None:
    x = np.random.default_rng(0).normal(size=(BATCH, SIDE, SIDE, PLANES)).astype(np.float32)
    nets, starts = {}, {}
    for name, build in {"gequiv": in_gequiv, "escnn": in_escnn}.items():
        nets[name], seconds = timed(build, width, x)
        starts[name] = seconds, timed(nets[name].step)[1]
    steps = milliseconds({name: net.step for name, net in nets.items()}, repeats)
    ways = {way: (name, f) for name, net in nets.items() for way, f in net.frozen().items()}
    inference = milliseconds({way: partial(f, x) for way, (_, f) in ways.items()}, repeats)
    for way, (name, function) in ways.items():
        training = (*(f"{s:.2f}" for s in starts[name]), steps[name]) if way == name else [""] * 3
        error = equivariance_error(function, nets[name].turns, x)
        print_row(width, way, f"{nets[name].weights:,}", *training, inference[way], f"{error:.0e}")


def run(options: Namespace) -> None:
    if escnn is None or jax.default_backend() != "cpu":
        print("Skipped: this suite runs on a CPU, and needs escnn. See docs/benchmarks.md.")
        return
    print(
        f"escnn {escnn.__version__} on torch {torch.__version__}; {STAGES} stages, on {BATCH} "
        f'images of {SIDE}x{SIDE}. "Exported" is escnn\'s plain torch module, with channels last.\n'
    )
    columns = "build, s", "first step, s", "step, ms", "inference, ms", "equivariance error"
    print_row("width", "library", "kernel weights", *columns, header=True)
    for width in WIDTHS:
        compare(width, options.repeats)
