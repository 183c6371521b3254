"""A two-layer net's weights, and the expansion of orbits into neurons."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.jax_tools.types import Array
from gequiv.ops.averaging.actions import element_table


class Neurons(NamedTuple):
    """The net `sigma([x, 1] @ inner) @ outer.T`."""

    inner: jax.Array
    """(inputs + 1, neurons); the last row holds the biases."""
    outer: jax.Array
    """(outputs, neurons)."""

    def neurons(self) -> "Neurons":
        """Itself, so that an implementation can take this or `Orbits`."""
        return self


class Orbits(NamedTuple):
    """The net `1/(m |G|) sum_i sum_g rep_out(g)^-1 a_i sigma(w_i . g x + b_i)`."""

    rep_in: Rep
    rep_out: Rep
    w: jax.Array
    b: jax.Array
    a: jax.Array

    def inner(self, elements: Array | slice = slice(None)) -> jax.Array:
        """(inputs + 1, elements, m). Moving the weights is far cheaper than moving the data."""
        if self.rep_in.group.order == 1:
            return jnp.vstack([self.w.T, self.b])[:, None]
        table = element_table(self.rep_in, "transpose", small_as_dense=True).take(elements)
        moved = table.on_columns(self.w.T)
        return jnp.concatenate([moved, jnp.broadcast_to(self.b, (1, *moved.shape[1:]))])

    def outer(self, elements: Array | slice = slice(None)) -> jax.Array:
        """(outputs, elements, m)."""
        m, outputs = self.a.shape
        order = self.rep_in.group.order
        shares = self.a.T / (m * order)
        if self.rep_out.is_trivial:
            return jnp.broadcast_to(shares[:, None], (outputs, len(np.arange(order)[elements]), m))
        table = element_table(self.rep_out, "inverse", small_as_dense=True).take(elements)
        return table.on_columns(shares)

    def neurons(self) -> Neurons:
        """Neuron `g * m + i` is orbit i under element g."""
        return Neurons(*(part.reshape(len(part), -1) for part in (self.inner(), self.outer())))


def with_ones(x: jax.Array) -> jax.Array:
    return jnp.concatenate([x, jnp.ones_like(x[..., :1])], axis=-1)
