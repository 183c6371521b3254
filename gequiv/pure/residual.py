"""A LEN plus a penalised plain net: what a config's `kind = "residual"` means."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import block_diag

from gequiv.groups import Rep
from gequiv.jax_tools.types import Params, PyTree
from gequiv.ops.activations import Activation
from gequiv.ops.tiles import TiledNet
from gequiv.pure.base import compiled, set_fields
from gequiv.pure.len import LEN
from gequiv.pure.linear import LENLinear
from gequiv.pure.network import Call, Dense, Network

FIRST_SHARE = 0.1
"""The plain part's first outputs, beside the equivariant part's."""


@dataclass(frozen=True)
class Residual(Network):
    """The sum of two nets of one depth, with parameters `{"equivariant": ..., "free": ...}`.

    Training adds `penalty` times the sum of the squares of the free net's parameters, so that it
    carries only what the other cannot. The path norm is that of the equivariant net.
    """

    equivariant: LEN
    free: LEN
    penalty: float
    rep_in: Rep = field(init=False)
    rep_out: Rep = field(init=False)

    def __post_init__(self) -> None:
        set_fields(self, rep_in=self.equivariant.rep_in, rep_out=self.equivariant.rep_out)

    @property
    def activation(self) -> Activation:
        return self.equivariant.activation

    @property
    def neurons(self) -> int:
        return self.equivariant.neurons + self.free.neurons

    @property
    def layers(self) -> tuple[LENLinear, ...]:
        return self.equivariant.layers + self.free.layers

    def parameter_specs(self) -> Params:
        free = self.free.parameter_specs()
        last = free["layers"][-1]
        last["kernel"] = replace(last["kernel"], deviation=FIRST_SHARE * last["kernel"].deviation)
        return {"equivariant": self.equivariant.parameter_specs(), "free": free}

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """The two nets side by side."""
        both = self.equivariant.to_dense(params["equivariant"]), self.free.to_dense(params["free"])
        (first, *inner, last) = (tuple(zip(*pair, strict=True)) for pair in zip(*both, strict=True))
        return [
            (jnp.hstack(first[0]), jnp.hstack(first[1])),
            *((block_diag(*matrices), jnp.hstack(biases)) for matrices, biases in inner),
            (jnp.vstack(last[0]), jnp.add(*last[1])),
        ]

    def _choose(self, call: Call) -> str:
        return self.equivariant._implementation(call)

    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        shared = self.equivariant._tiled(params["equivariant"], implementation, call)
        free = self.free._tiled(params["free"], self.free._implementation(call), call)
        forwards = shared.forward, free.forward

        def forward(weights: PyTree, x: jax.Array) -> jax.Array:
            return forwards[0](weights[0], x) + forwards[1](weights[1], x)

        return TiledNet(
            (shared.weights, free.weights),
            forward,
            tile=min(shared.tile, free.tile),
            stored=max(shared.stored, free.stored),
        )

    def path_terms(self, params: Params, offset: float) -> jax.Array:
        return self.equivariant.path_terms(params["equivariant"], offset)

    def standing_terms(self, params: Params) -> jax.Array:
        return self.penalty**0.5 * ravel_pytree(params["free"])[0]
