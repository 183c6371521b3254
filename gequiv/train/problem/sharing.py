"""How several devices share one run: its rows, and the weights that its module shards."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import prod

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from gequiv.jax_tools.types import Array, Device, PyTree
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch

MIN_SHARED_WORK = 2**24
"""Rows times neurons in a step, from which a run is worth sharing out unasked."""

NO_MESH = Mesh(np.empty((), object), ())
"""For `jax.set_mesh`, which takes None only from JAX 0.10 on."""

RowSum = Callable[[PyTree, Batch], PyTree]
"""Of what all rows have in common, and some rows: a sum over those that are real."""


@dataclass(frozen=True)
class Sharing:
    """Rows are split along every axis of the mesh that no weight is split along."""

    declared: Mesh
    """The mesh with the axis types that its owner gave it."""
    specs: Weights | None = None
    """A `PartitionSpec` for each of the model's arrays. None if every device holds them all."""
    explicit: bool = False
    """Whether the model is called under the declared axis types, and not left to the compiler."""

    @classmethod
    def if_worthwhile(cls, work: int, devices: Sequence[Device]) -> "Sharing | None":
        if len(devices) == 1 or work < MIN_SHARED_WORK:
            return None
        return cls(Mesh(np.array(devices), ("rows",)))

    @property
    def mesh(self) -> Mesh:
        """The same devices, on which the compiler lays out whatever is not pinned down."""
        names = self.declared.axis_names
        return Mesh(self.declared.devices, names, (AxisType.Auto,) * len(names))

    @property
    def explicit_axes(self) -> tuple[str, ...]:
        axes = zip(self.declared.axis_names, self.declared.axis_types, strict=True)
        return tuple(name for name, kind in axes if kind == AxisType.Explicit)

    @property
    def row_axes(self) -> tuple[str, ...]:
        taken = jax.tree.leaves([tuple(spec) for spec in jax.tree.leaves(self.specs)])
        return tuple(name for name in self.declared.axis_names if name not in taken)

    @property
    def parts(self) -> int:
        """Into how many the rows are split."""
        return prod(self.declared.shape[name] for name in self.row_axes)

    def active(self) -> AbstractContextManager[None]:
        """Trace under this, so that a module's own sharding constraints find the mesh."""
        return jax.set_mesh(self.mesh)

    def even_rows(self, rows: int) -> PartitionSpec:
        """For arrays that JAX splits only into equal parts."""
        return PartitionSpec(self.row_axes if self.parts > 1 and rows % self.parts == 0 else None)

    def call(self, function: Callable, weights: Weights, x: PyTree) -> PyTree:
        """`function(weights, x)` on split rows. It still sees the whole batch, as on one device."""
        if not self.explicit:
            split = NamedSharding(self.mesh, PartitionSpec(self.row_axes))
            return function(weights, jax.lax.with_sharding_constraint(x, split))
        rows = jax.tree.map(lambda leaf: self.even_rows(len(leaf)), x)
        typed = jax.sharding.explicit_axes(function, axes=self.explicit_axes)
        return typed(weights, x, in_sharding=(self.specs, rows))

    def summed(self, total: RowSum, shared: PyTree, batch: Batch) -> PyTree:
        """`total(shared, batch)`, with each device summing over its own rows."""
        axes, share = self.row_axes, -(-batch.size // self.parts)
        if self.parts == 1:
            return total(shared, batch)

        def on_device(shared: PyTree, rows: Batch, count: jax.Array) -> PyTree:
            used = jnp.clip(count - share * jax.lax.axis_index(axes), 0, share)
            return jax.lax.psum(total(shared, rows._replace(used=used)), axes)

        def padded(leaf: Array) -> jax.Array:
            extra = share * self.parts - batch.size
            return jnp.pad(leaf, [(0, extra)] + [(0, 0)] * (leaf.ndim - 1), mode="edge")

        whole = PartitionSpec()
        return jax.shard_map(
            on_device,
            mesh=self.mesh,
            in_specs=(whole, PartitionSpec(axes), whole),
            out_specs=whole,
            check_vma=False,  # Pallas calls do not say how they vary
        )(shared, batch.map_rows(padded), jnp.asarray(batch.real, jnp.int32))
