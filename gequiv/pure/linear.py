"""Any equivariant affine map between two representations."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError, LimitError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.groups.rebuilding import refuse_new
from gequiv.jax_tools.conversion import inexact_type
from gequiv.jax_tools.types import Params
from gequiv.ops.indexing.reorder import take, undone
from gequiv.ops.linear import dense, implementations, layout, paths
from gequiv.ops.linear.costs import LinearCase
from gequiv.ops.linear.layout import Affine
from gequiv.ops.linear.masks import Mask, kept_weights
from gequiv.ops.linear.stack import tiled_stack
from gequiv.ops.numerics import magnitude
from gequiv.ops.tiles import TiledNet, whole_batch
from gequiv.pure.base import compiled, set_fields
from gequiv.pure.matrices import Shared
from gequiv.pure.network import Call, Dense, Network
from gequiv.pure.parameters import ParameterSpec

MAX_WEIGHTS = 2**29


@dataclass(frozen=True)
class LENLinear(Network):
    """Any equivariant affine map between two representations, as a pure layer.

    Its arguments are those of `gequiv.nn.LENLinear`, without `rngs`. Its parameters are a dict with
    `kernel` and `bias`, which are flat vectors of free weights. One that would have no entries is
    left out.

    Example:
        >>> import jax.numpy as jnp
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> layer = gq.pure.LENLinear(pair, pair)
        >>> params = layer.from_dense([[2.0, 1.0], [1.0, 2.0]])
        >>> y = layer.apply(params, jnp.array([1.0, 0.0]))
        >>> params["kernel"].shape, [round(value, 3) for value in y.tolist()]
        ((2,), [2.0, 1.0])
    """

    rep_in: Rep
    rep_out: Rep
    use_bias: bool = True
    mask: ArrayLike | Mask | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        require_same_group(self.rep_in, self.rep_out)
        self._settle_weights(self.rep_in, self.rep_out)
        self._require_implementation(implementations.IMPLEMENTATIONS)
        if self.mask is not None and not isinstance(self.mask, Mask):
            set_fields(self, mask=Mask(self.mask))
        self.parameter_specs()  # refuses a map that is too large, and a mask that does not fit
        if (kept := self._kept) is not None and kept.size and not kept.any():
            refuse_new("The mask hides every weight. Give True where a weight may be used.")

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        return whole_batch(*self.tiled_for(params, x))

    @compiled
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into the plain matrix and bias for which the layer is `x @ W + b`.

        Returns:
            A list of one pair `(W, b)`, of shapes `(rep_in.dim, rep_out.dim)` and `(rep_out.dim,)`.
        """
        return [dense.plain(self._affine(params))]

    def from_dense(
        self, matrix: ArrayLike, bias: ArrayLike | None = None, *, project: bool = False
    ) -> Params:
        """Find the parameters with which the layer computes `x @ matrix + bias`.

        Args:
            matrix: An equivariant matrix of shape `(rep_in.dim, rep_out.dim)`.
            bias: An invariant vector of shape `(rep_out.dim,)`. By default it is zero.
            project: Whether to take the nearest matrix and bias that the layer can hold, in place
                of refusing others.

        Returns:
            The parameters, in the form that `init` gives.

        Raises:
            InputError: If the layer has no bias and is given one or, unless `project` is True, if
                the map is not equivariant or has a weight that the mask removes.
        """
        shift = np.zeros(self.rep_out.dim) if bias is None else np.asarray(bias)
        if not self.use_bias and shift.any():
            raise InputError("This layer has no bias. Build it with use_bias=True.")
        dtype = jax.dtypes.canonicalize_dtype(self.param_dtype)
        params = {}
        for name, rep, full, shape in (
            ("kernel", self.rep_in, np.asarray(matrix), (self.rep_in.dim, self.rep_out.dim)),
            ("bias", self._one, shift, (self.rep_out.dim,)),
        ):
            if full.shape != shape:
                raise InputError(f"The dense {name} must have shape {shape}, not {full.shape}.")
            full = full.astype(inexact_type(full))
            if not np.isfinite(full).all():
                raise InputError(f"The dense {name} holds NaN or infinity. Give finite weights.")
            if not jnp.issubdtype(dtype, jnp.complexfloating):
                if full.imag.any():
                    raise InputError(
                        f"The dense {name} is complex, and this layer's parameters are "
                        f"{dtype.name}. Build it with param_dtype=jnp.complex64."
                    )
                full = full.real
            weights, distance = dense.project(rep, self.rep_out, np.atleast_2d(full))
            if not project and distance > 1e-4 * np.linalg.norm(full):
                raise InputError(
                    f"The dense {name} is not equivariant: the nearest one that is differs by "
                    f"{distance / np.linalg.norm(full):.1e} of its norm. Check the "
                    "representations, and that the layer is x @ matrix + bias. To take that "
                    "nearest one, pass project=True."
                )
            if name == "kernel" and self._kept is not None:
                hidden = np.linalg.norm(full[~np.asarray(self.mask)])
                if not project and hidden > 1e-4 * np.linalg.norm(full):
                    raise InputError(
                        "The dense kernel has weights where the layer's mask is False. Multiply it "
                        "by the mask, or build the layer without one."
                    )
                weights = weights[self._kept]
            if name in self.parameter_specs():
                params[name] = jnp.asarray(weights, dtype)
        return params

    @cached_property
    def _one(self) -> Rep:
        return self.rep_in.group.trivial()

    @property
    def _kept(self) -> np.ndarray | None:
        """Which of the unmasked layer's free weights this one has. None is all."""
        mask = self.mask
        return kept_weights(self.rep_in, self.rep_out, mask) if isinstance(mask, Mask) else None

    @cached_property
    def _specs(self) -> Params:
        grid = layout.pieces(self.rep_in, self.rep_out)
        if (count := layout.weight_count(self.rep_in, self.rep_out)) > MAX_WEIGHTS:
            raise LimitError(
                f"A layer of {count:,} free weights, which would need {count / 2**28:,.1f} GiB, is "
                f"past the limit, {MAX_WEIGHTS:,}. Narrow it."
            )
        deviations, runs = _deviations(grid) if self._kept is None else _masked(grid, self._kept)
        biases = layout.weight_count(self._one, self.rep_out) if self.use_bias else 0
        kernel, bias = self._initializers()
        matrices = Shared(grid, self._kept)
        both = {
            "kernel": ParameterSpec((sum(runs),), deviations, 0.0, runs, kernel, matrices),
            "bias": ParameterSpec((biases,), initializer=bias),
        }
        return {name: spec for name, spec in both.items() if spec.shape[0]}

    def parameter_specs(self) -> Params:
        """Describe the parameters, as their tree with a `ParameterSpec` in place of each array."""
        return dict(self._specs)

    def _affine(self, params: Params) -> Affine:
        """The weights as implementations take them, with zeros for those that a mask removes."""
        kernel = params["kernel"] if "kernel" in params else jnp.zeros(0, jnp.float32)
        if (kept := self._kept) is not None:
            kernel = take(kernel, undone(np.flatnonzero(kept), len(kept)), 0)
        return Affine(self.rep_in, self.rep_out, kernel, params.get("bias"))

    def _case(self, call: Call, first: bool = True, last: bool = True) -> LinearCase:
        """What the costs depend on. In a net, only the two ends are in the user's order."""
        return LinearCase(self.rep_in, self.rep_out, call.rows, call.numerics, first, last)

    def _choose(self, call: Call) -> str:
        return implementations.chosen("auto", [self._case(call)])[0]

    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        builders = implementations.builders(self.implementation, [self._case(call)])
        return tiled_stack([self._affine(params)], builders, call.numerics)

    @compiled
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        """Return the path norm of `params` as a vector of one entry. `offset` has no effect."""
        return path_sum([self._affine(params)])


def _deviations(grid: layout.Grid) -> tuple[np.ndarray, list[int]]:
    """The first weights' deviation and number in each piece: one over the root of the fan-in."""
    fans_in = [
        sum(piece.source.channels * piece.basis.size for piece in column)
        for column in zip(*grid, strict=True)
    ]
    deviations = np.array([max(fan_in, 1) ** -0.5 for fan_in in fans_in] * len(grid), np.float32)
    return deviations, [piece.stop - piece.start for row in grid for piece in row]


def _masked(grid: layout.Grid, kept: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """`_deviations`, where each output channel has a fan-in of its own."""
    deviations = np.empty(len(kept), np.float32)
    for column in zip(*grid, strict=True):
        fans_in = sum(piece.of(kept).sum(axis=(0, 1)) for piece in column)
        for piece in column:
            piece.of(deviations)[...] = np.maximum(fans_in, 1) ** -0.5
    return deviations[kept], [int(kept.sum())]


def path_sum(layers: Sequence[Affine]) -> jax.Array:
    """(1,): the products of absolute weights along all paths, with hidden biases as inputs of 1."""
    if paths.applies(layers):
        return paths.sum_over_paths(layers)
    plain = list(map(dense.plain, layers))
    reach = jnp.ones(layers[0].rep_in.dim, jnp.finfo(plain[0][0].dtype).dtype)
    for number, (matrix, bias) in enumerate(plain, 1):
        reach = (reach[:, None] * magnitude(matrix)).sum(axis=0)
        reach = reach + magnitude(bias) if number < len(plain) else reach
    return reach.sum(keepdims=True)
