"""One of gequiv's own networks as an architecture. A narrow one can sit inside a wider one."""

from functools import lru_cache
from itertools import cycle, pairwise
from typing import Any

import jax
import numpy as np
from flax import nnx

from gequiv import nn, pure
from gequiv.device.platform import platform
from gequiv.groups import Rep
from gequiv.groups.rebuilding import rebuilding
from gequiv.jax_tools.types import Params
from gequiv.models.architecture import Architecture
from gequiv.ops.linear import lattice, layout
from gequiv.ops.linear.costs import MAX_AUTO_ORDER
from gequiv.ops.two_layer import implementations as two_layer
from gequiv.pure.base import arguments
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.store.state import Weights
from gequiv.train.problem.models import NetworkModel

Net = pure.GroupAveragedMLP | pure.LEN | DeepAveraged

MAX_REFERENCE_WEIGHTS = 2**26
_COMPACT_ROUTES = {"fourier", "lattice", "pooling", "spectral"}
"""They never write out a layer's whole matrix."""


class NetworkArchitecture(Architecture):
    def __init__(self, net: Net) -> None:
        self.net, self.model, self.neurons = net, NetworkModel(net), net.neurons
        self.dtype = np.dtype(net.param_dtype).name
        self.mean_field_width = net.width if isinstance(net, pure.GroupAveragedMLP) else None
        specs = net.parameter_specs()
        self.shapes = Weights(
            jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, self.dtype), specs)
        )

    def first_weights(self, seed: int) -> Weights:
        """Drawn from a stream that NumPy has frozen, so that nothing is compiled."""
        rng, specs = np.random.RandomState([seed, 2]), self.net.parameter_specs()
        return Weights(jax.tree.map(lambda s: s.mean + s.std * rng.normal(size=s.shape), specs))

    def scales(self, output_gain: float) -> Params:
        ones = jax.tree.map(lambda _: np.ones((), self.dtype), self.shapes.params)
        return ones | {"a": np.array(output_gain, self.dtype)} if "a" in ones else ones

    def module(self, weights: Weights) -> nnx.Module:
        return _module_of(self.net, weights.params)

    def implementation_for(self, rows: int) -> str:
        return self.net.implementation_for(rows, first_order=True)

    @property
    def multiplications(self) -> int:
        return _multiplications(self.net)

    @property
    def routes(self) -> tuple[str, ...]:  # type: ignore[override]
        net = getattr(self.net, "plain", self.net)
        is_shallow = not isinstance(net, pure.LEN) or len(net.hidden) == 1
        group = net.rep_in.group
        has_basis = isinstance(net, pure.LEN) and group.has_at_most(MAX_AUTO_ORDER)
        names = ["reference", *two_layer.IMPLEMENTATIONS] if is_shallow else ["dense"]
        names += ["fourier"] * (has_basis and group.order > 1)
        structured = _structured_routes(net)
        is_vast = structured and _multiplications(net) > MAX_REFERENCE_WEIGHTS
        return tuple(structured if is_vast else dict.fromkeys(names + structured))

    def tile(self, rows: int) -> int:
        return min(rows, self._kernel_sizes(rows, True)[0])

    def hidden_entries(self, rows: int, tile: int | None, first_order: bool) -> int:
        own, stored = self._kernel_sizes(rows, first_order)
        return int(stored * min(rows, tile or own) * self.net.neurons)

    def _kernel_sizes(self, rows: int, first_order: bool) -> tuple[int, float]:
        with jax.enable_x64(self.dtype == "float64"):
            route = self.net.implementation_for(rows, first_order=first_order)
            return _kernel_sizes(self, route, rows, first_order, platform())

    def expanded_weights(self, rows: int) -> int:
        net = getattr(self.net, "plain", self.net)
        routes = self.implementation_for(rows).split(", ")
        if not isinstance(net, pure.LEN):
            return self.parameter_count if routes[0] in _COMPACT_ROUTES else _multiplications(net)
        # Unless all are signed permutations, the path norm that ends a run needs the matrices.
        if not all(rep.is_signed_permutation for rep in (net.rep_in, *net.hidden, net.rep_out)):
            return _multiplications(net)
        return sum(map(_expanded, net.layers, cycle(routes)))

    def places_of(self, narrow: Architecture) -> Params:
        return _places(narrow.model.network, self.net)

    def path_factor(self, narrow: Architecture) -> float:
        layers = len(getattr(getattr(self.net, "plain", self.net), "hidden", [0]))
        return narrow.hidden_units / self.hidden_units if layers == 1 else 1.0


@lru_cache(maxsize=256)
def _kernel_sizes(
    own: NetworkArchitecture, route: str, rows: int, first_order: bool, platform: str
) -> tuple:
    """A `TiledNet`'s `tile` and `stored`. They depend on all the arguments, which key the cache."""
    sizes: list = []

    def trace(params: Params, x: jax.Array) -> None:
        sizes.extend(own.net.tiled_for(params, x, first_order=first_order)[0][2:])

    x = jax.ShapeDtypeStruct((rows, own.net.rep_in.dim), own.dtype)
    jax.eval_shape(trace, own.shapes.params, x)
    return tuple(sizes)


def _structured_routes(net: Net) -> list[str]:
    """Of those that need a structure, the ones that "auto" takes for some layer."""
    chosen = {name for rows in (1, 1024) for name in net.implementation_for(rows).split(", ")}
    return sorted(chosen & {"lattice", "pooling"})


def _expanded(layer: pure.LENLinear, route: str) -> int:
    entries = layer.rep_in.dim * layer.rep_out.dim
    if route == "lattice":
        return entries // lattice.shifts_of(layer.rep_in).count
    return layout.weight_count(layer.rep_in, layer.rep_out) if route in _COMPACT_ROUTES else entries


def _multiplications(net: Net) -> int:
    if isinstance(net, DeepAveraged):
        return net.order * _multiplications(net.plain)
    hidden = [rep.dim for rep in net.hidden] if isinstance(net, pure.LEN) else [net.neurons]
    return sum(a * b for a, b in pairwise([net.rep_in.dim, *hidden, net.rep_out.dim]))


@lru_cache(maxsize=256)
def _places(net: Any, wide: Any) -> Params:
    """Of two layers of one class."""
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

    one = net.rep_in.group.trivial()
    both = {"kernel": of(net.rep_in, wide.rep_in), "bias": of(one, one)}
    return {name: both[name] for name in net.parameter_specs()}


@rebuilding()
def _module_of(net: Net, params: Params) -> nnx.Module:
    """It holds `params` in the widest dtype that JAX allows."""
    if isinstance(net, DeepAveraged):
        return nn.Symmetrize(_module_of(net.plain, params), net.rep_in, net.rep_out)
    dtype, front = jax.dtypes.canonicalize_dtype(net.param_dtype), getattr(nn, type(net).__name__)
    options = arguments(net) | {"param_dtype": dtype}
    module = nnx.eval_shape(lambda: front(**options, rngs=nnx.Rngs(0)))
    arrays = [jax.device_put(leaf.astype(dtype)) for leaf in jax.tree.leaves(params)]
    nnx.update(module, jax.tree.unflatten(jax.tree.structure(nnx.state(module)), arrays))
    return module
