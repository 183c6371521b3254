"""Layer-wise equivariant networks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.groups.rebuilding import refuse_new
from gequiv.jax_tools.types import Params
from gequiv.ops.activations import Activation, canonical, resolve
from gequiv.ops.implementations import builder, cheapest
from gequiv.ops.indexing import gathers
from gequiv.ops.indexing.reorder import undone
from gequiv.ops.linear import dense, paths
from gequiv.ops.linear import implementations as linear
from gequiv.ops.linear.costs import LinearCase
from gequiv.ops.linear.features import as_given, by_block
from gequiv.ops.linear.layout import Affine, pieces
from gequiv.ops.linear.masks import Mask
from gequiv.ops.linear.stack import tiled_stack
from gequiv.ops.tiles import TiledNet, map_rows, whole_batch
from gequiv.ops.two_layer import implementations as two_layer
from gequiv.ops.two_layer.neurons import Neurons
from gequiv.pure.base import compiled, set_fields
from gequiv.pure.commuting import is_elementwise, require_commuting
from gequiv.pure.linear import LENLinear, path_sum
from gequiv.pure.network import Call, Dense, Network, barron_terms


@dataclass(frozen=True)
class LEN(Network):
    """A layer-wise equivariant network of any depth, as a pure layer.

    Its arguments are those of `gequiv.nn.LEN`, without `rngs`. Its parameters are
    `{"layers": [...]}`, with those of one `LENLinear` in each entry.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> net = gq.pure.LEN(pair, [4 * pair], pair, "tanh")
        >>> params = net.init(jax.random.key(0))
        >>> [layer["kernel"].shape for layer in params["layers"]]
        [(8,), (8,)]
        >>> net.apply(params, jnp.ones((2, 2))).shape
        (2, 2)
    """

    rep_in: Rep
    hidden: Sequence[Rep]
    rep_out: Rep = None  # type: ignore[assignment]
    activation: Activation = "relu"
    use_bias: bool = True
    mask: Sequence[ArrayLike | Mask | None] | None = field(default=None, kw_only=True)
    layers: tuple[LENLinear, ...] = field(init=False, repr=False, compare=False)
    """The `LENLinear` layers, in order from the input to the output."""

    def __post_init__(self) -> None:
        hidden = tuple(self.hidden) if isinstance(self.hidden, Sequence) else (self.hidden,)
        require_same_group(self.rep_in, *hidden, self.rep_out or self.rep_in)
        rep_out = self.rep_in.group.trivial() if self.rep_out is None else self.rep_out
        set_fields(self, hidden=hidden, rep_out=rep_out, activation=canonical(self.activation))
        self._settle_weights(self.rep_in, *hidden, rep_out, layers=len(hidden) + 1)
        for number, rep in enumerate(hidden):
            require_commuting(self.activation, rep, f"hidden representation {number}")
        fused = two_layer.IMPLEMENTATIONS if len(hidden) == 1 else ()
        self._require_implementation([*linear.IMPLEMENTATIONS, *fused])
        masks = [None] * (len(hidden) + 1) if self.mask is None else self.mask
        if not isinstance(masks, list | tuple) or len(masks) != len(hidden) + 1:
            raise InputError(
                "A LEN's mask is a list with one array, or None, for each of its "
                f"{len(hidden) + 1} layers."
            )
        layers = [
            LENLinear(
                *ends,
                self.use_bias,
                mask=masks[number],
                implementation="dense" if self.implementation in fused else self.implementation,
                dtype=self.dtype,
                param_dtype=self.param_dtype,
                precision=self.precision,
                kernel_init=self._initializers(number)[0],
                bias_init=self._initializers(number)[1],
            )
            for number, ends in enumerate(pairwise((self.rep_in, *hidden, rep_out)))
        ]
        held = tuple(layer.mask for layer in layers)
        set_fields(self, layers=tuple(layers), mask=held if any(held) else None)
        self._require_weights()

    def _require_weights(self) -> None:
        """Nothing passes a layer without weights, and no training can change that."""
        advice = (
            "Add hidden features that can carry every kind, such as G.regular(), and check that "
            "the group moves the inputs."
        )
        for number, layer in enumerate(self.layers):
            if "kernel" not in layer.parameter_specs():
                source = f"hidden representation {number - 1}" if number else "rep_in"
                target = (
                    "rep_out" if layer is self.layers[-1] else f"hidden representation {number}"
                )
                refuse_new(
                    f"Layer {number} of this LEN has no weights: the only equivariant map from "
                    f"{source} to {target} is 0, so the net would be constant. {advice}"
                )
        for column in zip(*pieces(self.layers[-1].rep_in, self.rep_out), strict=True):
            if not any(piece.basis.size for piece in column):
                refuse_new(
                    f"Layer {len(self.hidden)} of this LEN has no weights for output "
                    f"{column[0].target.positions.min()}, which would be constant: no equivariant "
                    f"map leads there from the layer's inputs. {advice}"
                )

    @property
    def neurons(self) -> int:
        """The number of hidden units in all layers together."""
        return sum(rep.dim for rep in self.hidden)

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        net, x = self.tiled_for(params, x)
        # Recomputing pays only where the hidden layer dwarfs both ends.
        fused = self._implementation(self._call(x)) in two_layer.IMPLEMENTATIONS
        return map_rows(net, x) if fused else whole_batch(net, x)

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into plain matrices, as `gequiv.to_dense` does.

        Returns:
            A list with a pair `(W, b)` for each layer, of shapes `(inputs, outputs)` and
            `(outputs,)`.
        """
        return list(map(dense.plain, self._affines(params)))

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return {"layers": [layer.parameter_specs() for layer in self.layers]}

    def _case(self, call: Call) -> two_layer.TwoLayerCase:
        return two_layer.TwoLayerCase(
            rows=call.rows,
            neurons=self.neurons,
            inputs=self.rep_in.dim,
            outputs=self.rep_out.dim,
            sigma=resolve(self.activation, call.numerics.dtype),
            numerics=call.numerics,
            first_order=call.first_order,
        )

    def _affines(self, params: Params) -> list[Affine]:
        return list(map(LENLinear._affine, self.layers, params["layers"]))

    def _layer_cases(self, call: Call) -> list[LinearCase]:
        last = len(self.hidden)
        return [layer._case(call, i == 0, i == last) for i, layer in enumerate(self.layers)]

    def _choose(self, call: Call) -> str:
        names = linear.chosen("auto", self._layer_cases(call))
        if names != ["dense", "dense"]:
            return names[0] if len(set(names)) == 1 else ", ".join(names)
        return cheapest(two_layer.IMPLEMENTATIONS, self._case(call))

    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        if implementation not in two_layer.IMPLEMENTATIONS:
            builders = linear.builders(self.implementation, self._layer_cases(call))
            sigma = resolve(self.activation, call.numerics.dtype) if self.hidden else None
            needs_rows = not is_elementwise(self.activation)
            return tiled_stack(
                self._affines(params), builders, call.numerics, sigma, needs_rows=needs_rows
            )
        neurons, shift = self._neurons(params)
        case = self._case(call)
        net = builder(two_layer.IMPLEMENTATIONS, implementation, case)(neurons, case)
        forward = net.forward
        return net._replace(
            weights=(net.weights, shift),
            forward=lambda w, x: forward(w[0], x) + w[1].astype(x.dtype),
        )

    def _neurons(self, params: Params) -> tuple[Neurons, jax.Array]:
        """A net with one hidden layer, which is left `by_block`, and its output bias."""
        first, last = self._affines(params)
        hidden = by_block(self.hidden[0]).flat
        w, b = dense.build(first, as_given(self.rep_in), hidden).weights
        a, shift = dense.build(last, hidden, as_given(self.rep_out)).weights
        inner = jnp.vstack([w, *(b or [jnp.zeros_like(w[:1])])])
        return Neurons(inner, a.T), shift[0] if shift else jnp.zeros_like(a[:1])

    @compiled
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        """Return a vector whose 2-norm is the path norm of `params`, with `offset` as its `+ 1`."""
        layers = self._affines(params)
        if len(self.hidden) != 1:
            return path_sum(layers)
        if paths.applies(layers):
            return paths.barron_terms(layers[0], layers[1], offset)
        (hidden,) = self.hidden
        orbits = hidden.orbits()
        first = undone(by_block(hidden).order, hidden.dim)[[orbit[0] for orbit in orbits]]
        inner, outer = (gathers.once(part.T, first) for part in self._neurons(params)[0])
        shares = jnp.asarray([[len(orbits) * len(orbit)] for orbit in orbits], outer.dtype)
        return barron_terms(inner[:, :-1], inner[:, -1], outer * shares, offset)
