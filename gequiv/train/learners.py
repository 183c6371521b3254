"""What the loop needs from a model, for pure networks and for any NNX module."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.sharding import Mesh, PartitionSpec

from gequiv.nn.measures import Loss, path_terms, risk, with_output_axis
from gequiv.ops.losses import row_loss
from gequiv.ops.tiles import sum_rows
from gequiv.ops.types import Params
from gequiv.pure import GroupAveragedMLP
from gequiv.pure.network import Network

Count = jax.Array | None
"""How many of the rows are real. None: all of them."""


@dataclass(frozen=True)
class NetLearner:
    """A pure network. With a mesh, its rows are shared out over the devices."""

    net: Network
    loss: str
    plus_one: bool = True
    mesh: Mesh | None = None

    def mean_loss(
        self, params: Params, rest: Any, x: jax.Array, y: jax.Array, count: Count, training: bool
    ) -> tuple[jax.Array, Any]:
        def total(params: Params, x: jax.Array, y: jax.Array, count: Count) -> jax.Array:
            kernel, x = self.net.kernel_for(params, x, first_order=training)
            return sum_rows(kernel, row_loss(self.loss), x, y, count)

        return self.summed(total, params, x, y, count) / (len(x) if count is None else count), rest

    def summed(self, total: Callable, shared: Any, x: Any, y: Any, count: Count) -> jax.Array:
        """`total(shared, x, y, count)`, a sum over rows, with each device taking its share."""
        if self.mesh is None:
            return total(shared, x, y, count)
        (axis,), share = self.mesh.axis_names, -(-len(x) // self.mesh.size)

        def on_device(shared: Any, x: jax.Array, y: jax.Array, count: Any) -> jax.Array:
            own = jnp.clip(count - share * jax.lax.axis_index(axis), 0, share)
            return jax.lax.psum(total(shared, x, y, own), axis)

        padding = ((0, share * self.mesh.size - len(x)), (0, 0))
        whole, split = PartitionSpec(), PartitionSpec(axis)
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=(whole, split, split, whole),
            out_specs=whole,
            check_vma=False,  # Pallas calls do not say how they vary
        )(shared, jnp.pad(x, padding), jnp.pad(y, padding), len(x) if count is None else count)

    @property
    def dense_size(self) -> int:
        """The entries of the expanded matrices, of which a Jacobian holds one set for each row."""
        layers = getattr(self.net, "layers", ())
        return sum(layer.rep_in.dim * layer.rep_out.dim for layer in layers)

    def outputs(self, params: Params, rest: Any, x: jax.Array) -> jax.Array:
        """For Jacobians, row by row. There, moving a row is far cheaper than moving the weights."""
        if isinstance(self.net, GroupAveragedMLP):
            return replace(self.net, implementation="reference").apply(params, x)
        return self.net.apply(params, x)

    def path_terms(self, params: Params, rest: Any) -> jax.Array:
        return self.net.path_terms(params, float(self.plus_one))


class ModuleLearner:
    """An NNX module, as two lists of arrays: its parameters, and the rest of its state."""

    dense_size = 0

    def __init__(self, module: nnx.Module, loss: Loss, plus_one: bool) -> None:
        self.loss, self.plus_one = loss, plus_one
        self._graph = nnx.graphdef(module)
        params, rest = nnx.state(module, nnx.Param, ...)
        self._trees = jax.tree.structure(params), jax.tree.structure(rest)
        self._key_kinds = [
            jax.random.key_impl(v) if is_key(v) else None for v in jax.tree.leaves(rest)
        ]

    @staticmethod
    def arrays(module: nnx.Module) -> tuple[list, list]:
        params, rest = (jax.tree.leaves(state) for state in nnx.state(module, nnx.Param, ...))
        return params, [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in rest]

    def module(self, params: list, rest: list, training: bool = True) -> Any:
        pairs = zip(rest, self._key_kinds, strict=True)
        rest = [v if kind is None else jax.random.wrap_key_data(v, impl=kind) for v, kind in pairs]
        module = nnx.merge(self._graph, *map(jax.tree.unflatten, self._trees, (params, rest)))
        if not training:
            module.eval()
        return module

    def mean_loss(
        self, params: list, rest: list, x: jax.Array, y: jax.Array, count: Count, training: bool
    ) -> tuple[jax.Array, list]:
        module = self.module(params, rest, training)
        loss = risk(module, x, y, loss=self.loss)
        pairs = zip(self.arrays(module)[1], rest, strict=True)
        return loss, [jnp.asarray(new, old.dtype) for new, old in pairs]

    def summed(self, total: Callable, shared: Any, x: Any, y: Any, count: Count) -> jax.Array:
        return total(shared, x, y, count)

    def outputs(self, params: list, rest: list, x: jax.Array) -> jax.Array:
        return with_output_axis(self.module(params, rest, False)(x), x.ndim)

    def path_terms(self, params: list, rest: list) -> jax.Array:
        return path_terms(self.module(params, rest), self.plus_one)


Learner = NetLearner | ModuleLearner


def is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
