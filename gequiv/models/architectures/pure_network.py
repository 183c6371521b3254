"""One of gequiv's own networks as an architecture. A narrow one can sit inside a wider one."""

from functools import lru_cache
from itertools import cycle, pairwise
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from gequiv import pure
from gequiv.device.platform import platform
from gequiv.groups import Rep
from gequiv.jax_tools.types import Params
from gequiv.models.architectures.base import Architecture
from gequiv.ops.linear import lattice, layout
from gequiv.ops.linear.costs import MAX_AUTO_ORDER
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer import implementations as two_layer
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.models import NetworkModel

if TYPE_CHECKING:
    from flax import nnx

Net = pure.GroupAveragedMLP | pure.LEN | DeepAveraged

MAX_REFERENCE_WEIGHTS = 2**26
_COMPACT = {"fourier", "lattice", "pooling", "spectral"}
"""The implementations that never write out a layer's whole matrix."""


class NetworkArchitecture(Architecture):
    def __init__(self, net: Net) -> None:
        self.net = net
        self.model = NetworkModel(net)
        self.neurons = net.neurons
        self.dtype = np.dtype(net.param_dtype).name
        self.mean_field_width = net.width if isinstance(net, pure.GroupAveragedMLP) else None
        specs = net.parameter_specs()
        self.shapes = Weights(
            jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, self.dtype), specs)
        )

    def first_weights(self, seed: int) -> Weights:
        """Drawn from a stream that NumPy has frozen, so that nothing is compiled."""
        rng = np.random.RandomState([seed, 2])
        specs = self.net.parameter_specs()
        return Weights(jax.tree.map(lambda s: s.mean + s.std * rng.normal(size=s.shape), specs))

    def scales(self, output_gain: float) -> Params:
        ones = jax.tree.map(lambda _: np.ones((), self.dtype), self.shapes.params)
        return ones | {"a": np.array(output_gain, self.dtype)} if "a" in ones else ones

    def module(self, weights: Weights) -> "nnx.Module":
        from gequiv.models.architectures.network_modules import module_of

        return module_of(self.net, weights.params)

    def implementation_for(self, rows: int) -> str:
        return self.net.implementation_for(rows, first_order=True)

    @property
    def multiplications(self) -> int:
        return _multiplications(self.net)

    @property
    def implementations(self) -> tuple[str, ...]:
        net = _unaveraged(self.net)
        structured = _structured_implementations(net)
        if structured and _multiplications(net) > MAX_REFERENCE_WEIGHTS:
            return tuple(structured)
        is_shallow = not isinstance(net, pure.LEN) or len(net.hidden) == 1
        names = ["reference", *two_layer.IMPLEMENTATIONS] if is_shallow else ["dense"]
        group = net.rep_in.group
        if isinstance(net, pure.LEN) and group.has_at_most(MAX_AUTO_ORDER) and group.order > 1:
            names.append("fourier")
        return tuple(dict.fromkeys(names + structured))

    def tile(self, rows: int) -> int:
        return min(rows, self._tiling(rows, first_order=True)[0])

    def hidden_entries(self, rows: int, tile: int | None, first_order: bool) -> int:
        default_tile, stored = self._tiling(rows, first_order)
        return int(stored * min(rows, tile or default_tile) * self.net.neurons)

    def _tiling(self, rows: int, first_order: bool) -> tuple[int, float]:
        with jax.enable_x64(self.dtype == "float64"):
            implementation = self.net.implementation_for(rows, first_order=first_order)
            return _tiling(self, implementation, rows, first_order, platform())

    def expanded_weights(self, rows: int) -> int:
        net = _unaveraged(self.net)
        implementations = self.implementation_for(rows).split(", ")
        if not isinstance(net, pure.LEN):
            return self.parameter_count if implementations[0] in _COMPACT else _multiplications(net)
        # Unless all are signed permutations, the path norm that ends a run needs the matrices.
        if not all(rep.is_signed_permutation for rep in (net.rep_in, *net.hidden, net.rep_out)):
            return _multiplications(net)
        return sum(map(_expanded, net.layers, cycle(implementations)))

    def places_of(self, narrow: Architecture) -> Params:
        return _places(narrow.model.network, self.net)

    def path_factor(self, narrow: Architecture) -> float:
        net = _unaveraged(self.net)
        is_deep = isinstance(net, pure.LEN) and len(net.hidden) != 1
        return 1.0 if is_deep else narrow.hidden_units / self.hidden_units


def _unaveraged(net: Net) -> pure.GroupAveragedMLP | pure.LEN:
    """The plain net that a deep averaged one evaluates. Any other net is its own."""
    return net.plain if isinstance(net, DeepAveraged) else net


@lru_cache(maxsize=256)
def _tiling(
    architecture: NetworkArchitecture,
    implementation: str,
    rows: int,
    first_order: bool,
    platform: str,
) -> tuple[int, float]:
    """A `TiledNet`'s `tile` and `stored`. They depend on all the arguments, which key the cache."""
    traced: list[TiledNet] = []

    def trace(params: Params, x: jax.Array) -> None:
        traced.append(architecture.net.tiled_for(params, x, first_order=first_order)[0])

    x = jax.ShapeDtypeStruct((rows, architecture.net.rep_in.dim), architecture.dtype)
    jax.eval_shape(trace, architecture.shapes.params, x)
    return traced[0].tile, traced[0].stored


def _structured_implementations(net: Net) -> list[str]:
    """Of those that need a structure, the ones that "auto" takes for some layer."""
    chosen = {name for rows in (1, 1024) for name in net.implementation_for(rows).split(", ")}
    return sorted(chosen & {"lattice", "pooling"})


def _expanded(layer: pure.LENLinear, implementation: str) -> int:
    entries = layer.rep_in.dim * layer.rep_out.dim
    if implementation == "lattice":
        return entries // lattice.shifts_of(layer.rep_in).count
    if implementation in _COMPACT:
        return layout.weight_count(layer.rep_in, layer.rep_out)
    return entries


def _multiplications(net: Net) -> int:
    if isinstance(net, DeepAveraged):
        return net.order * _multiplications(net.plain)
    hidden = [rep.dim for rep in net.hidden] if isinstance(net, pure.LEN) else [net.neurons]
    return sum(a * b for a, b in pairwise([net.rep_in.dim, *hidden, net.rep_out.dim]))


@lru_cache(maxsize=256)
def _places(net: Any, wide: Any) -> Params:
    """`places_of`, for two layers of one class."""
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

    trivial = net.rep_in.group.trivial()
    places = {"kernel": of(net.rep_in, wide.rep_in), "bias": of(trivial, trivial)}
    return {name: places[name] for name in net.parameter_specs()}
