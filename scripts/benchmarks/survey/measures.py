"""Functions of a model or of data, each beside its formula."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import gequiv as gq
from benchmarks.survey.entries import Draw, Entry, Timing, warm
from benchmarks.survey.layers import averaged_net, label, layer_wise, linear, regular, rows
from benchmarks.timing import require_close

PENALTY = 1e-3


class Job(NamedTuple):
    """Two functions that give the same result for these arguments."""

    sizes: str
    ours: Callable
    plain: Callable
    arguments: tuple
    eager: Callable[[], Any] | None = None
    """The call that users make outside `jit`, if it is not `ours`."""


def barron_norm(params: dict) -> jax.Array:
    reach = jnp.abs(params["w"]).sum(axis=1) + jnp.abs(params["b"]) + 1
    return jnp.sqrt(jnp.mean((params["a"][:, 0] * reach) ** 2))


def path_norm(draw: Draw) -> Job:
    case = averaged_net("relu", draw)
    net = case.ours.nnx
    eager = partial(gq.path_norm, net)
    return Job(f"width {net.width}", net.pure.path_norm, barron_norm, (net.params,), eager)


def risk(draw: Draw) -> Job:
    case = averaged_net("relu", draw)
    net, x, y = case.ours.nnx, draw.normal("x", *case.shape), draw.normal("y", case.shape[0], 1)

    def plain(params: dict, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.mean((case.plain.pure(params, x) - y) ** 2) + PENALTY * barron_norm(params) ** 2

    ours, eager = partial(net.pure.risk, penalty=PENALTY), partial(gq.risk, net, x, y, PENALTY)
    return Job(case.sizes, ours, plain, (net.params, x, y), eager)


def to_dense(draw: Draw) -> Job:
    """By hand, a table says which free weight each entry holds."""
    case = linear(draw)
    net = case.ours.nnx
    numbers = {name: np.arange(len(value), dtype=np.float32) for name, value in net.params.items()}
    kernel, bias = (jnp.rint(table).astype(int) for table in net.pure.to_dense(numbers)[0])

    def plain(params: dict) -> list:
        return [(params["kernel"][kernel], params["bias"][bias])]

    return Job(case.sizes, net.pure.to_dense, plain, (net.params,), partial(gq.to_dense, net))


def by_orbit(rep: gq.Rep, values: Any) -> Any:
    """Each orbit's mean, on all of its features."""
    return values.reshape(-1, rep.group.order).mean(axis=1).repeat(rep.group.order)


def moments(draw: Draw) -> Job:
    name, rep = regular(draw)

    def plain(mean: jax.Array, variance: jax.Array) -> tuple:
        centre = by_orbit(rep, mean)
        return centre, by_orbit(rep, variance + (mean - centre) ** 2)

    arguments = draw.normal("mean", rep.dim), draw.normal("variance", rep.dim) ** 2
    return Job(label(name, rep.dim), partial(gq.symmetrize_moments, rep), plain, arguments)


def normalizer_update(draw: Draw) -> Job:
    name, rep = regular(draw)
    norm, x = gq.pure.Normalizer(rep), draw.normal("x", rows(draw, (2000, 4000)), rep.dim)

    def plain(state: dict, x: jax.Array) -> dict:
        mean, count = by_orbit(rep, x.mean(axis=0)), state["count"] + len(x)
        variance = by_orbit(rep, ((x - mean) ** 2).mean(axis=0))
        share, gap = len(x) / count, mean - state["mean"]
        variance = (1 - share) * (state["variance"] + share * gap**2) + share * variance
        return {"mean": state["mean"] + share * gap, "variance": variance, "count": count}

    return Job(label(name, *x.shape), norm.update, plain, (norm.init(), x))


def scaling(draw: Draw) -> Job:
    name, rep = regular(draw, (8, 24), (32, 64))
    x = np.float64(draw.normal("x", draw.number("rows", (100, 300), (20_000, 40_000)), rep.dim))

    def ours(x: np.ndarray, y: np.ndarray) -> tuple:
        found = gq.data.Scaling.fit(x, y, rep, rep.group.trivial())
        return found.x_shift, found.x_scale, found.y_shift, found.y_scale

    def plain(x: np.ndarray, y: np.ndarray) -> tuple:
        shift = by_orbit(rep, x.mean(axis=0))
        return shift, by_orbit(rep, ((x - shift) ** 2).mean(axis=0)) ** 0.5, y.mean(0), y.std(0)

    return Job(label(name, *x.shape), ours, plain, (x, x.max(axis=1, keepdims=True)))


def equivariance_error(draw: Draw) -> Job:
    """Of a net with a small fault, so that there is an error to agree on."""
    case = layer_wise(draw)
    rep, x = case.ours.nnx.rep_in, draw.normal("x", *case.shape)
    matrices = [np.float32(rep.act(np.eye(rep.dim), i)) for i in range(rep.group.num_generators)]
    fault = draw.normal("fault", rep.dim)
    net = partial(jax.jit(lambda params, x: case.plain.pure(params, x) + fault), case.plain.params)

    def plain(x: jax.Array) -> float:
        y, x = np.asarray(net(x)), np.asarray(x)
        return max(np.linalg.norm(np.asarray(net(x @ g)) - y @ g) for g in matrices) / (
            np.linalg.norm(y)
        )

    return Job(case.sizes, partial(gq.equivariance_error, net, rep, rep), plain, (x,))


WAYS: dict[str, Callable[[Callable], Callable]] = {
    "pure, jit": jax.jit,
    "pure, gradient": lambda function: jax.jit(jax.value_and_grad(function)),
    "eager": lambda function: function,
}
MEASURES: dict[str, tuple[Callable[[Draw], Job], list[str]]] = {
    "risk": (risk, [*WAYS]),
    "path_norm": (path_norm, [*WAYS]),
    "to_dense": (to_dense, ["pure, jit", "eager"]),
    "symmetrize_moments": (moments, ["pure, jit", "eager"]),
    "Normalizer.update": (normalizer_update, ["pure, jit", "eager"]),
    "Scaling.fit": (scaling, ["eager"]),
    "equivariance_error": (equivariance_error, ["eager"]),
}


def measure(way: str, draw: Draw) -> Timing:
    job = MEASURES[draw.feature][0](draw)
    ours, plain = (partial(WAYS[way](side), *job.arguments) for side in (job.ours, job.plain))
    ours = job.eager if way == "eager" and job.eager else ours
    require_close(draw.feature, ours(), plain())
    return warm(job.sizes, ours, plain)


ENTRIES = [
    Entry(name, way, partial(measure, way)) for name, (_, ways) in MEASURES.items() for way in ways
]
