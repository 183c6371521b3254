"""What a sweep needs to know of a run's model, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.chunks import map_chunks
from gequiv.datasets.columns.layout import RowLayout
from gequiv.datasets.columns.schema import Schema
from gequiv.device.compiling import compile_for_rows
from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.jax_tools.types import Params
from gequiv.losses.terms import output_arrays
from gequiv.signature.reuse import ReusedJit
from gequiv.store.checkpoints.state import Weights
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run
from gequiv.train.problem.derivatives import jacobians
from gequiv.train.problem.models import Model, guessed_neurons

if TYPE_CHECKING:
    from flax import nnx

    from gequiv.signature.signature import Signature

Factory = Callable[[Rep, Rep, Run, "nnx.Rngs"], "nnx.Module"]
"""A user's own model, from `rep_in`, `rep_out`, a run's settings and its random streams."""


@dataclass(frozen=True)
class DataSymmetry:
    """How the group acts on a sweep's data, the names of the coded inputs, and their layout."""

    rep_in: Rep
    rep_out: Rep
    features: tuple[str, ...]
    layout: RowLayout

    @classmethod
    def of(cls, rep_in: Rep, rep_out: Rep, schema: Schema) -> Self:
        return cls(rep_in, rep_out, tuple(schema.features), schema.layout)

    @property
    def reps(self) -> tuple[Rep, Rep]:
        return self.rep_in, self.rep_out


class Architecture(ABC):
    """A model apart from the values of its weights."""

    model: Model
    shapes: Weights
    """A `jax.ShapeDtypeStruct` for each array."""
    dtype: str
    """That of its inputs."""
    neurons: int | None
    """The hidden units evaluated for one row, if that is known."""
    mean_field_width: int | None
    """The width that it divides by, if it does."""
    takes_ids = False
    is_probed = False
    """Whether it is a user's own, which gequiv knows only by what it computes on some rows."""

    @abstractmethod
    def first_weights(self, seed: int) -> Weights:
        """On the host."""

    @abstractmethod
    def scales(self, output_gain: float) -> Params:
        """A factor for each parameter: `output_gain` for an averaged net's `a`, and else 1."""

    @abstractmethod
    def module(self, weights: Weights) -> "nnx.Module":
        """The NNX module that holds these weights, ready for inference."""

    @abstractmethod
    def implementation_for(self, rows: int) -> str:
        """The implementation that trains it on batches of `rows`."""

    @property
    @abstractmethod
    def multiplications(self) -> int:
        """Roughly, for one row's forward pass."""

    @property
    def implementations(self) -> tuple[str, ...]:
        """Those that are worth trying. The others are checked against the first."""
        return ()

    @property
    def behaviour(self) -> bytes:
        """Equal for models that can be trained by one program. It holds on this machine alone."""
        return b""

    def check(self, rows: np.ndarray) -> None:
        """If it `is_probed`: refuse a model that a sweep cannot train on such scaled inputs."""
        raise NotImplementedError

    def signature(self, rows: np.ndarray, skipped: int = 0) -> "Signature":
        """If it `is_probed`: what tells it from another of the same name."""
        raise NotImplementedError

    def require_same(
        self, stored: Json | None, kind: str, *, resuming: bool = False, other_run: bool = False
    ) -> None:
        """Refuse weights that were trained under another function of this name.

        The settings of a model for an `other_run` may follow that run's, so its function alone
        counts. A built-in kind is always the same.
        """
        return

    def plain_part(self, weights: Weights) -> Weights | None:
        """For a model that is equivariant but for one part: weights that leave that part alone."""
        return None

    def tile(self, rows: int) -> int:
        """The most of `rows` that a step takes at a time."""
        return rows

    def hidden_entries(self, rows: int, tile: int | None, first_order: bool) -> int:
        """The hidden values, and their gradients, that a step on `rows` holds at a time.

        `tile` is a tuned one, or None for the default. `first_order` is as in `Mode`.
        """
        return 2 * rows * self.hidden_units

    def expanded_weights(self, rows: int) -> int:
        """The entries of the matrices that a run with batches of `rows` makes of the parameters."""
        return self.parameter_count

    def places_of(self, narrow: "Architecture") -> Params:
        """For each of a narrower model's parameters, its flat position in this one's."""
        return jax.tree.map(lambda leaf: np.arange(leaf.size), narrow.shapes.params)

    def path_factor(self, narrow: "Architecture") -> float:
        """A narrower model's squared path norm, over this one's when it holds that one."""
        return 1.0

    @cached_property
    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.shapes.params))

    @property
    def hidden_units(self) -> int:
        """`neurons`, or a guess at it, for estimates of time and memory."""
        return self.neurons or guessed_neurons(self.parameter_count)

    def apply(self, weights: Weights, x: jax.Array) -> jax.Array:
        """(rows, inputs) -> (rows, outputs), as at inference."""
        return _outputs(self.model, weights, x)

    def apply_in_dtype(self, weights: Weights, x: jax.Array) -> jax.Array:
        """`apply` in the dtype of `x`, whatever that of the weights."""
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf, x.dtype), weights.params)
        state = jax.tree.map(jnp.asarray, weights.state)
        return self.apply(Weights(params, state), x).astype(x.dtype)

    def path_norm(self, weights: Weights, plus_one: bool) -> float | None:
        """None if it has none."""
        terms = self._jitted(_path_terms, plus_one)(weights)
        return float(np.linalg.norm(np.asarray(terms, float)))

    def outputs(self, weights: Weights, x: np.ndarray, most: int | None = None) -> np.ndarray:
        """`apply` in float64, on at `most` so many rows at a time."""
        return self._in_chunks(self._jitted(_outputs), weights, x, self.hidden_units, most)

    def jacobians(self, weights: Weights, x: np.ndarray, outputs: int) -> np.ndarray:
        """(rows, outputs, inputs) in float64: the derivatives of `apply`."""
        return self._in_chunks(self._jitted(_jacobians), weights, x, self.hidden_units * outputs)

    @cached_property
    def _programs(self) -> dict[tuple, ReusedJit]:
        return {}

    def _jitted(self, function: Callable, *settings: bool) -> ReusedJit:
        """One for each kind of device, since each has its own options."""
        if (key := (function, settings, profile())) not in self._programs:
            self._programs[key] = ReusedJit(function, self.model, *settings)
        return self._programs[key]

    def _in_chunks(
        self,
        function: ReusedJit,
        weights: Weights,
        x: np.ndarray,
        held: int,
        most: int | None = None,
    ) -> np.ndarray:
        """Rows, of which each needs `held` values, go in chunks of one size: one program serves."""
        size = min(profile().predicted_rows, 2**26 // held + 1, most or 2**26)

        def of_chunk(rows: np.ndarray) -> np.ndarray:
            padded = np.zeros((size, x.shape[1]), self.dtype)
            padded[: len(rows)] = rows
            program = function.compiled(placed, padded, build=compile_for_rows)
            return np.asarray(program(placed, padded))[: len(rows)]

        with jax.enable_x64(self.dtype == "float64"):
            placed = jax.device_put(weights) if len(x) > size else weights  # a call does it faster
            return map_chunks(of_chunk, x, size).astype(float, copy=False)

    def flattened(self, weights: Weights) -> tuple[np.ndarray, list[np.ndarray]]:
        """The `params` and `state` of a `Trained`."""
        flat = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(weights.params)])
        return flat, [leaf for leaf in jax.tree.leaves(weights.state) if leaf.size]

    def unflattened(self, params: np.ndarray, state: Sequence[np.ndarray]) -> Weights:
        """The inverse of `flattened`."""
        shapes, tree = jax.tree.flatten(self.shapes)
        sizes = [leaf.size for leaf in jax.tree.leaves(self.shapes.params) if leaf.size]
        stored = iter([*np.split(params, np.cumsum(sizes[:-1], dtype=int)), *state])
        leaves = [
            (next(stored) if like.size else np.zeros(0)).reshape(like.shape).astype(like.dtype)
            for like in shapes
        ]
        return jax.tree.unflatten(tree, leaves)


def _outputs(model: Model, weights: Weights, x: jax.Array) -> jax.Array:
    return output_arrays(model.outputs(weights, x, False)[0], True)[0]


def _jacobians(model: Model, weights: Weights, x: jax.Array) -> jax.Array:
    return jacobians(lambda x: (_outputs(model, weights, x), None), x, [True])[1]


def _path_terms(model: Model, plus_one: bool, weights: Weights) -> jax.Array:
    return model.path_terms(weights, plus_one)
