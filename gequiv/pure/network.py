"""Layers made of matrix products: their implementation, their risk and their path norm."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from gequiv.errors import InputError, suggest
from gequiv.groups import Rep
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.types import DType, Params, Precision
from gequiv.losses.named import as_targets, named_loss, require_known_labels
from gequiv.ops.numerics import Numerics, common_dtype, magnitude
from gequiv.ops.tiles import TiledNet, is_explicitly_sharded, map_rows, sum_rows
from gequiv.pure.base import Weighted, compiled, ready_for_jit

Dense = list[tuple[jax.Array, jax.Array]]


class Call(NamedTuple):
    """What the choice of an implementation may depend on, besides the layer and the device."""

    rows: int
    numerics: Numerics
    first_order: bool


@dataclass(frozen=True, kw_only=True)
class Network(Weighted):
    """A layer made of matrix products, which the trainer can tile and penalise."""

    implementation: str = "auto"
    precision: Precision = "highest"

    @property
    def _ends(self) -> tuple[Rep, Rep]:
        """Every subclass has these two fields, each in its own place among the arguments."""
        return self.rep_in, self.rep_out  # type: ignore[attr-defined]

    @abstractmethod
    def _tiled(self, params: Params, implementation: str, call: Call) -> TiledNet:
        """The net as `ops.tiles` takes it."""

    @abstractmethod
    def _choose(self, call: Call) -> str:
        """What "auto" means."""

    @abstractmethod
    def path_terms(self, params: Params, offset: float) -> jax.Array:
        """Return a vector whose 2-norm is the path norm of `params`, with `offset` as its `+ 1`."""

    @abstractmethod
    def to_dense(self, params: Params) -> Dense:
        """Expand `params` into plain matrices, as `gequiv.to_dense` does.

        Returns:
            A list with a pair `(W, b)` for each layer, of shapes `(inputs, outputs)` and
            `(outputs,)`.
        """

    @compiled
    def _apply(self, params: Params, x: jax.Array) -> jax.Array:
        return map_rows(*self.tiled_for(params, x))

    def standing_terms(self, params: Params) -> jax.Array:
        """Return a vector, from `params`, whose squares the trainer adds to every objective.

        It is empty for all the networks in `gequiv.pure`.
        """
        return jnp.zeros(0)

    def path_norm(self, params: Params, *, plus_one: bool = True) -> jax.Array:
        """Compute the path norm of `params`, a scalar, with `plus_one` as in `gequiv.path_norm`."""
        return jnp.linalg.norm(self.path_terms(params, float(plus_one)))

    def risk(
        self,
        params: Params,
        x: ArrayLike,
        y: ArrayLike,
        *,
        penalty: ArrayLike = 0.0,
        loss: str = "mse",
        plus_one: bool = True,
    ) -> jax.Array:
        """Compute the mean loss plus the penalty on the path norm, as `gequiv.risk` does.

        Args:
            params: The parameters, as `init` returns them.
            x: The inputs, of shape `(..., rep_in.dim)`.
            y: The targets, of shape `(..., rep_out.dim)`. The axis of a lone output may be left
                out, and classes may be given as integers of shape `(...)`.
            penalty: The weight of the squared path norm, a real scalar.
            loss: "mse" or "cross_entropy". For any other loss, call `apply` yourself.
            plus_one: As in `gequiv.path_norm`.

        Returns:
            The risk as a scalar array.
        """
        weight = None if isinstance(penalty, int | float) and penalty == 0 else as_array(penalty)
        x = as_array(x)
        if loss == "cross_entropy":
            require_known_labels(y, (*x.shape[:-1], self._ends[1].dim))
        return self._risk(loss, plus_one, ready_for_jit(self, params), x, as_array(y), weight)

    @partial(jax.jit, static_argnums=(0, 1, 2))
    def _risk(
        self,
        loss: str,
        plus_one: bool,
        params: Params,
        x: jax.Array,
        y: jax.Array,
        penalty: ArrayLike | None,
    ) -> jax.Array:
        net, x = self.tiled_for(params, x)
        dtype = common_dtype(y, x, jnp.float32)
        y = jnp.asarray(as_targets(y, (*x.shape[:-1], self._ends[1].dim), loss), dtype)
        if is_explicitly_sharded(x) or not x.size:
            mean = named_loss(loss).per_row(self.apply(params, x), y).mean()
        else:
            x, y = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1])
            mean = sum_rows(net, named_loss(loss).per_row, x, y) / len(x)
        if penalty is None:
            return mean
        return penalised(mean, penalty, self.path_terms(params, float(plus_one)))

    def implementation_for(self, rows: int = 1024, *, first_order: bool = False) -> str:
        """Name the implementation that a batch gets on the current device.

        Args:
            rows: The number of rows in the batch, over all of its leading axes.
            first_order: Whether to give the trainer's choice, which may give up every derivative
                but the reverse-mode gradient.

        Returns:
            A name such as "tiled" or "dense". If the layers of a `LEN` get different
            implementations, their names are joined by commas.
        """
        numerics = self._numerics(self.dtype or self.param_dtype)
        return self._implementation(Call(rows, numerics, first_order))

    def _implementation(self, call: Call) -> str:
        return self._choose(call) if self.implementation == "auto" else self.implementation

    def _numerics(self, dtype: DType) -> Numerics:
        return Numerics(jax.dtypes.canonicalize_dtype(dtype), self.precision)

    def tiled_for(
        self, params: Params, x: ArrayLike, *, first_order: bool = False
    ) -> tuple[TiledNet, jax.Array]:
        """Prepare the network for one batch, in the form that the trainer runs tile by tile.

        Args:
            params: The parameters, as `init` returns them.
            x: The batch, of shape `(..., rep_in.dim)`.
            first_order: As in `implementation_for`.

        Returns:
            The weights together with the function that applies them, and `x` in the dtype of the
            arithmetic.
        """
        params = self.checked(params)
        x = self._input(params, x, self._ends[0])
        call = self._call(x, first_order)
        return self._tiled(params, self._implementation(call), call), x

    def _call(self, x: jax.Array, first_order: bool = False) -> Call:
        return Call(x.size // x.shape[-1], self._numerics(x.dtype), first_order)

    def _require_implementation(self, known: Collection[str]) -> None:
        if self.implementation not in ("auto", *known):
            raise InputError(
                f"This {type(self).__name__} has no implementation {self.implementation!r}. "
                + suggest(self.implementation, ("auto", *known))
            )


def penalised(loss: jax.Array, penalty: ArrayLike, path_terms: jax.Array) -> jax.Array:
    """`loss + penalty * P^2`."""
    if jnp.iscomplexobj(penalty):
        raise InputError("The penalty is complex, and a risk is real. Give a real weight.")
    dtype = common_dtype(loss, penalty, path_terms)
    squared = jnp.square(path_terms).sum().astype(dtype)
    return loss.astype(dtype) + jnp.asarray(penalty, dtype) * squared


def barron_terms(w: jax.Array, b: jax.Array, a: jax.Array, offset: float) -> jax.Array:
    """Terms whose squares sum to `1/m sum_i (|a_i| (||w_i||_1 + |b_i| + offset))^2`."""
    reach = magnitude(w).sum(axis=1) + magnitude(b) + offset
    a = magnitude(a) if jnp.iscomplexobj(a) else a
    return (a * reach[:, None]).ravel() / len(w) ** 0.5
