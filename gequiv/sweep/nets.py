"""The network of a run, and its place inside a wider one."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from flax import nnx

from gequiv import nn, pure
from gequiv.errors import InputError, LimitError, suggest
from gequiv.groups import Rep, cyclic
from gequiv.ops.linear import layout
from gequiv.ops.types import Params
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.sweep.runs import Run

MAX_NEURONS = 2**24

Net = pure.GroupAveragedMLP | pure.LEN | DeepAveraged


@dataclass(frozen=True)
class Spaces:
    """The symmetry of a sweep's data, and the names of the coded inputs."""

    rep_in: Rep
    rep_out: Rep
    features: tuple[str, ...]


def net_of(run: Run, spaces: Spaces) -> Net:
    shape = run.kind, run.width, run.depth, run.orbits, run.activation
    return _net(spaces, *shape, run.dtype, run.precision, run.implementation)


@lru_cache(maxsize=1024)
def _net(
    spaces: Spaces,
    kind: str,
    width: int,
    depth: int,
    orbits: str | None,
    activation: str,
    dtype: str,
    precision: str,
    implementation: str,
) -> Net:
    options: dict = {"param_dtype": dtype, "precision": precision, "implementation": implementation}
    ends = spaces.rep_in, spaces.rep_out
    if kind == "len":
        kinds = json.loads(orbits) if orbits else [{"count": width}]
        parts = [(orbit["count"], _orbit(orbit, spaces)) for orbit in kinds]
        _limit_neurons(sum(count * rep.dim for count, rep in parts))
        hidden: Any = sum(count * rep for count, rep in parts)
        return pure.LEN(ends[0], [hidden] * depth, ends[1], activation, **options)
    _limit_neurons(width * ends[0].group.order if kind == "averaged" else width)
    free_in, free_hidden, free_out = map(cyclic(1).trivial, (ends[0].dim, width, ends[1].dim))
    if depth == 1:
        rep_in, rep_out = ends if kind == "averaged" else (free_in, free_out)
        return pure.GroupAveragedMLP(rep_in, width, rep_out, activation, **options)
    plain = pure.LEN(free_in, [free_hidden] * depth, free_out, activation, **options)
    return DeepAveraged(plain, *ends, **options) if kind == "averaged" else plain


def _limit_neurons(neurons: int) -> None:
    if neurons > MAX_NEURONS:
        raise LimitError(
            f"This width makes {neurons:,} neurons a layer; the limit is {MAX_NEURONS:,}. Lower "
            'it, or use kind = "len" with short orbits.'
        )


@lru_cache(maxsize=64)
def _feature_orbit(name: str, spaces: Spaces) -> Rep:
    if name not in spaces.features:
        raise InputError(f"orbits: there is no input {name!r}. {suggest(name, spaces.features)}")
    return spaces.rep_in.group.cosets(spaces.rep_in.stabilizer(spaces.features.index(name)))


def _orbit(orbit: dict[str, Any], spaces: Spaces) -> Rep:
    group = spaces.rep_in.group
    if "feature" in orbit:
        return _feature_orbit(orbit["feature"], spaces)
    if not (words := orbit.get("stabilizer")):
        return group.regular()
    if all([letter] in words for letter in range(group.num_generators)):
        return group.trivial()  # which needs no list of the elements
    return group.cosets(group.subgroup(words))


def parameter_count(net: Net) -> int:
    return sum(int(np.prod(leaf.shape)) for leaf in jax.tree.leaves(net.parameter_specs()))


def first_weights(net: Net, seed: int) -> Params:
    """Drawn on the host, from a stream that NumPy has frozen, so that nothing is compiled."""
    rng = np.random.RandomState([seed, 2])
    return jax.tree.map(
        lambda leaf: leaf.mean + leaf.std * rng.normal(size=leaf.shape), net.parameter_specs()
    )


def flattened(params: Params) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def unflattened(net: Net, weights: np.ndarray) -> Params:
    leaves, tree = jax.tree.flatten(net.parameter_specs())
    parts = np.split(weights, np.cumsum([np.prod(leaf.shape) for leaf in leaves[:-1]], dtype=int))
    shaped = [part.reshape(leaf.shape) for part, leaf in zip(parts, leaves, strict=True)]
    return jax.tree.unflatten(tree, shaped)


@dataclass(frozen=True)
class Embedding:
    """A net as a solver sees it: inside a wider one, and with `a` divided by `output_gain`."""

    net: Net
    wide: Net
    output_gain: float

    @property
    def places(self) -> Params:
        """For each parameter, its flat position in the wider net's."""
        return _places(self.net, self.wide)

    def padded(self, params: Params) -> Params:
        return self._spread(_times_a(params, 1 / self.output_gain))

    def _spread(self, params: Params) -> Params:
        def place(values: np.ndarray, places: np.ndarray, like: Any) -> np.ndarray:
            leaf = np.zeros(like.shape, self.wide.param_dtype)
            leaf.flat[places] = np.ravel(values)
            return leaf

        return jax.tree.map(place, params, self.places, self.wide.parameter_specs())

    def own(self, padded: Params) -> np.ndarray:
        """The narrow net's parameters, flattened."""
        return flattened(_times_a(jax.tree.map(np.take, padded, self.places), self.output_gain))

    def gain(self) -> Params:
        """Factors that silence the padding, and undo the wider net's division by its width."""
        ones = self._spread(jax.tree.map(np.ones_like, self.places))
        return _times_a(ones, self.output_gain * self.wide.neurons / self.net.neurons)

    @property
    def path_factor(self) -> float:
        """The narrow net's squared path norm over the wider one's."""
        one_layer = len(getattr(getattr(self.net, "plain", self.net), "hidden", [0])) == 1
        return self.net.neurons / self.wide.neurons if one_layer else 1.0


def _times_a(params: Params, factor: float) -> Params:
    return params | {"a": params["a"] * factor} if "a" in params else params


@lru_cache(maxsize=256)
def _places(net: Any, wide: Any) -> Params:
    if isinstance(net, pure.GroupAveragedMLP):
        return jax.tree.map(lambda leaf: np.arange(np.prod(leaf.shape)), net.parameter_specs())
    if isinstance(net, DeepAveraged):
        return _places(net.plain, wide.plain)
    if isinstance(net, pure.LEN):
        return {"layers": list(map(_places, net.layers, wide.layers))}

    def of(small_in: Rep, large_in: Rep) -> np.ndarray:
        grids = layout.pieces(small_in, net.rep_out), layout.pieces(large_in, wide.rep_out)
        parts = [
            np.arange(large.start, large.stop).reshape(large.shape)[*map(slice, small.shape)]
            for rows in zip(*grids, strict=True)
            for small, large in zip(*rows, strict=True)
        ]
        return np.concatenate([part.ravel() for part in parts])

    both = {"kernel": of(net.rep_in, wide.rep_in), "bias": of(net._one, wide._one)}
    return {name: both[name] for name in net.parameter_specs()}


def module_of(net: Any, params: Params) -> nnx.Module:
    """The NNX module of a net, holding `params` in the widest dtype that JAX allows."""
    if isinstance(net, DeepAveraged):
        return nn.Symmetrize(module_of(net.plain, params), net.rep_in, net.rep_out)
    dtype = jax.dtypes.canonicalize_dtype(net.param_dtype)
    front: Any
    front, size = (
        (nn.LEN, net.hidden) if isinstance(net, pure.LEN) else (nn.GroupAveragedMLP, net.width)
    )
    options = {"param_dtype": dtype, "precision": net.precision}
    module = nnx.eval_shape(
        lambda: front(net.rep_in, size, net.rep_out, net.activation, **options, rngs=nnx.Rngs(0))
    )
    arrays = [jax.device_put(leaf.astype(dtype)) for leaf in jax.tree.leaves(params)]
    nnx.update(module, jax.tree.unflatten(jax.tree.structure(nnx.state(module)), arrays))
    return module
