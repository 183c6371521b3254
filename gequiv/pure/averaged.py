"""The group-averaged two-layer net."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from gequiv.errors import whole_number
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.types import Params
from gequiv.ops.activations import Activation, canonical, require_elementwise, resolve
from gequiv.ops.implementations import builder, cheapest
from gequiv.ops.tiles import TiledNet
from gequiv.ops.two_layer.implementations import IMPLEMENTATIONS, TwoLayerCase
from gequiv.ops.two_layer.neurons import Orbits
from gequiv.pure.base import compiled, set_fields
from gequiv.pure.matrices import Transposed
from gequiv.pure.network import Call, Dense, Network, barron_terms
from gequiv.pure.parameters import ParameterSpec


@dataclass(frozen=True)
class GroupAveragedMLP(Network):
    """A two-layer network averaged over the group, as a pure layer.

    Its arguments are those of `gequiv.nn.GroupAveragedMLP`, without `rngs`. Its parameters are a
    dict with `w` of shape `(width, rep_in.dim)`, `b` of shape `(width,)` and `a` of shape
    `(width, rep_out.dim)`.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> net = gq.pure.GroupAveragedMLP(gq.groups.plane_rotations(4), 8)
        >>> params = net.init(jax.random.key(0))
        >>> jax.tree.map(jnp.shape, params), net.apply(params, jnp.ones((2, 2))).shape
        ({'a': (8, 1), 'b': (8,), 'w': (8, 2)}, (2, 1))
    """

    rep_in: Rep
    width: int
    rep_out: Rep = None  # type: ignore[assignment]
    activation: Activation = "relu"

    def __post_init__(self) -> None:
        require_elementwise(self.activation)
        require_same_group(self.rep_in)
        set_fields(
            self,
            width=whole_number("width", self.width),
            rep_out=self.rep_in.group.trivial() if self.rep_out is None else self.rep_out,
            activation=canonical(self.activation),
        )
        require_same_group(self.rep_in, self.rep_out)
        self._settle_weights(self.rep_in, self.rep_out, layers=2)
        self._require_implementation(IMPLEMENTATIONS)
        self.rep_in.group.listing  # noqa: B018  (refuses a group too large to average over)

    @property
    def neurons(self) -> int:
        """The number of hidden units evaluated, which is the width times the group's order."""
        return self.width * self.rep_in.group.order

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into the matrices of a plain two-layer net, as `gequiv.to_dense` does.

        Returns:
            A list of two pairs `(W, b)`, whose matrices have the shapes `(rep_in.dim, neurons)` and
            `(neurons, rep_out.dim)`. The second bias is zero.
        """
        inner, outer = self._orbits(params).neurons()
        return [(inner[:-1], inner[-1]), (outer.T, jnp.zeros(len(outer), outer.dtype))]

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        m, d = self.width, self.rep_in.dim
        (inner, bias), (outer, _) = self._initializers(0), self._initializers(1)
        return {
            "w": ParameterSpec((m, d), d**-0.5, initializer=inner, matrices=Transposed((m, d))),
            "b": ParameterSpec((m,), 0.5, initializer=bias),
            "a": ParameterSpec((m, self.rep_out.dim), 2.0, initializer=outer),
        }

    def _orbits(self, params: Params) -> Orbits:
        return Orbits(self.rep_in, self.rep_out, params["w"], params["b"], params["a"])

    def _case(self, call: Call) -> TwoLayerCase:
        return TwoLayerCase(
            rows=call.rows,
            neurons=self.neurons,
            inputs=self.rep_in.dim,
            outputs=self.rep_out.dim,
            sigma=resolve(self.activation, call.numerics.dtype),
            numerics=call.numerics,
            first_order=call.first_order,
            averaged_over=self._ends,
        )

    def _choose(self, call: Call) -> str:
        return cheapest(IMPLEMENTATIONS, self._case(call))

    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        case = self._case(call)
        return builder(IMPLEMENTATIONS, implementation, case)(self._orbits(params), case)

    @compiled
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        """Return a vector whose 2-norm is the path norm of `params`, with `offset` as its `+ 1`."""
        return barron_terms(params["w"], params["b"], params["a"], offset)
