"""The group average of a deep plain net: what a config's `kind = "averaged"` means at depth > 1."""

from dataclasses import dataclass, field
from functools import partial

import jax

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.averaging.symmetrize import group_average
from gequiv.ops.tiles import TiledNet
from gequiv.pure.base import set_fields
from gequiv.pure.len import LEN
from gequiv.pure.network import Call, Dense, Network


@dataclass(frozen=True)
class DeepAveraged(Network):
    """`Symmetrize(plain, rep_in, rep_out)` as a `Network`, so that the trainer can tile it."""

    plain: LEN
    rep_in: Rep
    rep_out: Rep
    order: int = field(init=False)

    def __post_init__(self) -> None:
        set_fields(self, order=self.rep_in.group.listing.order)

    @property
    def neurons(self) -> int:
        return self.plain.neurons * self.order

    def to_dense(self, params: Params) -> Dense:
        raise InputError("An averaged deep net is no single stack of matrices.")

    def parameter_specs(self) -> Params:
        return self.plain.parameter_specs()

    def _choose(self, call: Call) -> str:
        return self.plain._implementation(call._replace(first_order=False))

    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        weights, forward, tile, stored = self.plain._tiled(params, implementation, call)

        def averaged(weights: PyTree, x: jax.Array) -> jax.Array:
            # The rows come in tiles, so all elements fit at once and nothing is recomputed.
            return group_average(
                partial(forward, weights), x, self.rep_in, self.rep_out, self.order
            )

        return TiledNet(weights, averaged, max(8, 4 * tile // self.order), stored)

    def path_terms(self, params: Params, offset: float) -> jax.Array:
        return self.plain.path_terms(params, offset)
