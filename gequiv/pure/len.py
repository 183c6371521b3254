"""Layer-wise equivariant networks, and their linear layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, LimitError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops import gathers
from gequiv.ops.activations import Activation, canonical, resolve
from gequiv.ops.arrays import inexact_type
from gequiv.ops.backends import builder, cheapest
from gequiv.ops.commuting import require_commuting
from gequiv.ops.linear import backends as linear
from gequiv.ops.linear import dense, layout
from gequiv.ops.linear.stack import stack_kernel
from gequiv.ops.tiles import Kernel, map_rows, whole_batch
from gequiv.ops.two_layer import backends as two_layer
from gequiv.ops.two_layer.neurons import Neurons
from gequiv.ops.types import Params
from gequiv.pure.base import compiled, set_fields
from gequiv.pure.network import Call, Dense, Network, barron_terms, sum_over_paths
from gequiv.pure.parameters import ParameterSpec

MAX_WEIGHTS = 2**29


@dataclass(frozen=True)
class LENLinear(Network):
    """`gequiv.nn.LENLinear`, with parameters `{"kernel": (weights,), "bias": (biases,)}`.

    A parameter that would have no entries is left out.
    """

    rep_in: Rep
    rep_out: Rep
    use_bias: bool = True

    def __post_init__(self) -> None:
        require_same_group(self.rep_in, self.rep_out)
        self._require_implementation(linear.BACKENDS)
        self.parameter_specs()  # refuses a map that is too large

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        return whole_batch(*self.kernel_for(params, x))

    @compiled
    def to_dense(self, params: Params) -> Dense:
        matrix, bias, _ = self._map(params, "dense")
        return [(matrix, jnp.zeros(self.rep_out.dim, matrix.dtype) if bias is None else bias[0])]

    def from_dense(self, matrix: ArrayLike, bias: ArrayLike | None = None) -> Params:
        """The parameters of `x @ matrix + bias`, which must be equivariant."""
        shift = np.zeros(self.rep_out.dim) if bias is None else np.asarray(bias)
        if not self.use_bias and shift.any():
            raise InputError("This layer has no bias. Build it with use_bias=True.")
        params, dtype = {}, jax.dtypes.canonicalize_dtype(self.param_dtype)
        for name, rep, full, shape in (
            ("kernel", self.rep_in, np.asarray(matrix), (self.rep_in.dim, self.rep_out.dim)),
            ("bias", self._one, shift, (self.rep_out.dim,)),
        ):
            if full.shape != shape:
                raise InputError(f"The dense {name} must have shape {shape}, not {full.shape}.")
            full = full.astype(inexact_type(full))
            if not jnp.issubdtype(dtype, jnp.complexfloating):
                if full.imag.any():
                    raise InputError(
                        f"The dense {name} is complex, and this layer's parameters are "
                        f"{dtype.name}. Build it with param_dtype=jnp.complex64."
                    )
                full = full.real
            weights, distance = dense.project(rep, self.rep_out, np.atleast_2d(full))
            if not distance <= 1e-4 * np.linalg.norm(full):
                raise InputError(
                    f"The dense {name} is not equivariant: the nearest one that is differs by "
                    f"{distance / np.linalg.norm(full):.1e} of its norm. Check the "
                    "representations, and that the layer is x @ matrix + bias."
                )
            if name in self.parameter_specs():
                params[name] = jnp.asarray(weights, dtype)
        return params

    @cached_property
    def _one(self) -> Rep:
        return self.rep_in.group.trivial()

    @cached_property
    def _specs(self) -> Params:
        grid = layout.pieces(self.rep_in, self.rep_out)
        if (count := layout.weight_count(self.rep_in, self.rep_out)) > MAX_WEIGHTS:
            raise LimitError(
                f"A layer of {count:,} free weights, which would need {count / 2**28:,.1f} GiB, is "
                f"past the limit, {MAX_WEIGHTS:,}. Narrow it."
            )
        fans_in = [
            sum(piece.source.channels * piece.basis.size for piece in column)
            for column in zip(*grid, strict=True)
        ]
        stds = np.array([max(fan_in, 1) ** -0.5 for fan_in in fans_in] * len(grid), np.float32)
        runs = [piece.stop - piece.start for row in grid for piece in row]
        biases = layout.weight_count(self._one, self.rep_out) if self.use_bias else 0
        both = {
            "kernel": ParameterSpec((count,), stds, runs=runs),
            "bias": ParameterSpec((biases,)),
        }
        return {name: initial for name, initial in both.items() if initial.shape[0]}

    def parameter_specs(self) -> Params:
        return dict(self._specs)

    def _map(self, params: Params, route: str, first: bool = True, last: bool = True) -> linear.Map:
        case = linear.Case(self.rep_in, self.rep_out, first, last)
        kernel = params["kernel"] if "kernel" in params else jnp.zeros(0, jnp.float32)
        return builder(linear.BACKENDS, route, case)(kernel, params.get("bias"), case)

    def _choose(self, call: Call) -> str:
        return cheapest(
            linear.BACKENDS, linear.Case(self.rep_in, self.rep_out, numerics=call.numerics)
        )

    def _kernel(self, params: Params, route: str, call: Call) -> Kernel:
        return stack_kernel([self._map(params, route)], self.rep_out.dim, None, call.numerics)

    @compiled
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        return sum_over_paths(self.to_dense(params))


@dataclass(frozen=True)
class LEN(Network):
    """`gequiv.nn.LEN`, with parameters `{"layers": [...]}`, one entry for each `LENLinear`."""

    rep_in: Rep
    hidden: Sequence[Rep]
    rep_out: Rep = None  # type: ignore[assignment]
    activation: Activation = "relu"
    use_bias: bool = True
    layers: tuple[LENLinear, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        hidden = tuple(self.hidden) if isinstance(self.hidden, Sequence) else (self.hidden,)
        require_same_group(self.rep_in, *hidden)
        rep_out = self.rep_in.group.trivial() if self.rep_out is None else self.rep_out
        set_fields(self, hidden=hidden, rep_out=rep_out, activation=canonical(self.activation))
        for number, rep in enumerate(hidden):
            require_commuting(self.activation, rep, f"hidden representation {number}")
        fused = two_layer.BACKENDS if len(hidden) == 1 else ()
        self._require_implementation([*linear.BACKENDS, *fused])
        layers = [
            LENLinear(
                *ends,
                self.use_bias,
                implementation="dense" if self.implementation in fused else self.implementation,
                dtype=self.dtype,
                param_dtype=self.param_dtype,
                precision=self.precision,
            )
            for ends in pairwise((self.rep_in, *hidden, rep_out))
        ]
        set_fields(self, layers=tuple(layers))

    @property
    def neurons(self) -> int:
        """The hidden units of all layers."""
        return sum(rep.dim for rep in self.hidden)

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        kernel, x = self.kernel_for(params, x)
        # Recomputing pays only where the hidden layer dwarfs both ends.
        fused = self.implementation_for() in two_layer.BACKENDS
        return map_rows(kernel, x) if fused else whole_batch(kernel, x)

    @compiled
    def to_dense(self, params: Params) -> Dense:
        pairs = zip(self.layers, params["layers"], strict=True)
        return [layer.to_dense(own)[0] for layer, own in pairs]

    def parameter_specs(self) -> Params:
        return {"layers": [layer.parameter_specs() for layer in self.layers]}

    def _case(self, call: Call) -> two_layer.Case:
        shape = call.rows, self.neurons, self.rep_in.dim, self.rep_out.dim
        sigma = resolve(self.activation, call.numerics.dtype)
        return two_layer.Case(*shape, sigma, call.numerics, call.first_order)

    def _choose(self, call: Call) -> str:
        routes = [layer._route(call) for layer in self.layers]
        if routes != ["dense", "dense"]:
            return routes[0] if len(set(routes)) == 1 else ", ".join(routes)
        return cheapest(two_layer.BACKENDS, self._case(call))

    def _kernel(self, params: Params, route: str, call: Call) -> Kernel:
        if route not in two_layer.BACKENDS:
            maps = self._maps(params, [layer._route(call) for layer in self.layers])
            sigma = resolve(self.activation, call.numerics.dtype) if self.hidden else None
            return stack_kernel(maps, self.neurons + self.rep_out.dim, sigma, call.numerics)
        (net, shift), case = self._neurons(params), self._case(call)
        kernel = builder(two_layer.BACKENDS, route, case)(net, case)
        forward = kernel.forward
        return kernel._replace(
            weights=(kernel.weights, shift),
            forward=lambda w, x: forward(w[0], x) + w[1].astype(x.dtype),
        )

    def _maps(self, params: Params, routes: Sequence[str]) -> list[linear.Map]:
        """Only the net's two ends leave inner order."""
        layers = enumerate(zip(self.layers, params["layers"], routes, strict=True))
        last = len(self.hidden)
        return [layer._map(own, route, i == 0, i == last) for i, (layer, own, route) in layers]

    def _neurons(self, params: Params) -> tuple[Neurons, jax.Array]:
        """A net with one hidden layer, which is left in inner order, and its output bias."""
        (w, b, _), (a, shift, _) = self._maps(params, ["dense", "dense"])
        b = jnp.zeros_like(w[:1]) if b is None else b
        return Neurons(jnp.vstack([w, b]), a.T), jnp.zeros_like(a[:1]) if shift is None else shift

    @compiled
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        if len(self.hidden) != 1:
            return sum_over_paths(self.to_dense(params))
        orbits = self.hidden[0].orbits()
        first = np.argsort(layout.inner_order(self.hidden[0]))[[orbit[0] for orbit in orbits]]
        inner, outer = (gathers.once(part.T, first) for part in self._neurons(params)[0])
        shares = jnp.asarray([[len(orbits) * len(orbit)] for orbit in orbits], outer.dtype)
        return barron_terms(inner[:, :-1], inner[:, -1], outer * shares, offset)
