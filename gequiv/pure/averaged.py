"""The group-averaged two-layer net."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from gequiv.errors import whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.activations import Activation, canonical, resolve
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import Kernel, map_rows
from gequiv.ops.two_layer import dispatch
from gequiv.ops.two_layer.neurons import Orbits
from gequiv.pure.base import Initial, Params, compiled, settle
from gequiv.pure.network import Dense, Network, barron_terms


@dataclass(frozen=True)
class GroupAveragedMLP(Network):
    """`gequiv.nn.GroupAveragedMLP`, with parameters `{"w": (m, d), "b": (m,), "a": (m, k)}`."""

    rep_in: Rep
    width: int
    rep_out: Rep = None  # type: ignore[assignment]
    activation: Activation = "relu"

    def __post_init__(self) -> None:
        require_same_group(self.rep_in)
        settle(
            self,
            width=whole_number("width", self.width),
            rep_out=self.rep_in.group.trivial() if self.rep_out is None else self.rep_out,
            activation=canonical(self.activation),
        )
        require_same_group(self.rep_in, self.rep_out)
        self._require_implementation([*dispatch.IMPLEMENTATIONS, "spectral"])
        self.rep_in.group.listing  # noqa: B018  (refuses a group too large to average over)

    @property
    def neurons(self) -> int:
        """The hidden units evaluated: the width times the group's order."""
        return self.width * self.rep_in.group.order

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        return map_rows(*self._prepare(params, x))

    @compiled
    def to_dense(self, params: Params) -> Dense:
        inner, outer = self._orbits(params).neurons()
        return [(inner[:-1], inner[-1]), (outer.T, jnp.zeros(len(outer), outer.dtype))]

    def _initial(self) -> Params:
        m, d = self.width, self.rep_in.dim
        return {
            "w": Initial((m, d), d**-0.5),
            "b": Initial((m,), 0.5),
            "a": Initial((m, self.rep_out.dim), 2.0),
        }

    def _orbits(self, params: Params) -> Orbits:
        return Orbits(self.rep_in, self.rep_out, params["w"], params["b"], params["a"])

    def _choose(self, rows: int, numerics: Numerics, first_order: bool) -> str:
        if dispatch.spectral_wins(self.rep_in):
            return "spectral"
        ends, sigma = (self.rep_in.dim, self.rep_out.dim), resolve(self.activation)
        return dispatch.choose(rows, self.neurons, ends, sigma, numerics, first_order)

    def _kernel(self, params: Params, route: str, numerics: Numerics) -> Kernel:
        return dispatch.orbits_kernel(
            route, self._orbits(params), resolve(self.activation), numerics
        )

    @compiled
    def _path_terms(self, params: Params, offset: float) -> jax.Array:
        return barron_terms(params["w"], params["b"], params["a"], offset)
