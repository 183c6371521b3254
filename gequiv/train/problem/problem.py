"""A model with its loss, and the one builder that checks that they fit the rows."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError
from gequiv.jax_tools.trees import described
from gequiv.jax_tools.types import Array, Params, PyTree
from gequiv.losses.terms import UNNAMED, Loss, as_targets, loss_terms, named_loss, output_arrays
from gequiv.ops.numerics import added, common_dtype
from gequiv.ops.tiles import TiledNet, sum_rows
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import GRADIENTS, VALUES, Derivatives, tiled_total
from gequiv.train.problem.models import Model, promotion_for
from gequiv.train.problem.sharing import RowSum, Sharing

Metric = Callable[[PyTree, PyTree], Array]
"""From the outputs and the targets to a value for each row."""


class Mode(NamedTuple):
    """How a loss is evaluated."""

    training: bool = False
    """Whether dropout is on, and batch statistics move."""
    first_order: bool = False
    """A promise to take only a reverse-mode gradient, which allows a faster implementation."""


@dataclass(frozen=True)
class Problem:
    """The part of what is minimised that is compiled in. `make_problem` builds one."""

    model: Model
    loss: Loss
    plus_one: bool
    sharing: Sharing | None
    terms: tuple[str, ...] = ()
    """The names of the loss's terms, if it names any."""
    output_shapes: tuple[tuple[int, ...], ...] = ()
    """Under a named loss: one row's, for each array of outputs."""
    path_term_count: int = 0
    """0 without a penalty."""
    tile: int | None = None
    """The rows of a tile, in the place of the network's own choice."""
    row_derivatives: int = 0
    """How many targets for derivatives a training row has."""
    metrics: tuple[tuple[str, Metric], ...] = ()
    """By name. They are measured on the validation rows."""
    last_rows: int = 0
    """The real rows of an epoch's last batch, if that is padded and the loss is a user's."""

    @property
    def row_outputs(self) -> int:
        return sum(map(math.prod, self.output_shapes))

    @property
    def row_residuals(self) -> int:
        return self.row_outputs + self.row_derivatives

    @property
    def is_tiled(self) -> bool:
        """Whether the loss and its gradient take one pass over tiles of rows."""
        return self.model.network is not None and isinstance(self.loss, str)

    def losses(self, weights: Weights, batch: Batch, mode: Mode) -> tuple[jax.Array, PyTree]:
        """(1 + terms,): the mean loss, then its named terms. Also the model's new state.

        For validation rows that have no gradients, that term is NaN, and no part of the sum.
        """
        if self.tiles(batch):
            totals: dict[str, RowSum] = {UNNAMED: partial(self._tiled_total, mode)}
            if batch.derivatives:
                totals[GRADIENTS] = self._tiled_gradients
            sums = {
                name: self.summed(total, weights.params, batch) for name, total in totals.items()
            }
            means = {name: batch.per_row(total) for name, total in sums.items()}
            return self._stacked(means), weights.state
        outputs, jacobian, state = self.differentiated(weights, batch, mode.training)
        return self.losses_of(weights, outputs, jacobian, batch), state

    def losses_of(
        self, weights: Weights, outputs: PyTree, jacobian: jax.Array, batch: Batch
    ) -> jax.Array:
        """The same losses, from what `differentiated` gave for the batch."""
        if not self.last_rows or batch.used is None:
            return self._mean_terms(weights, outputs, jacobian, batch)
        # Such a loss may take a mean or compare rows, so no mask could keep the padding out of it.
        whole = outputs, jacobian, batch._replace(used=None)

        def of_real_rows() -> jax.Array:
            def cut(leaf: jax.Array) -> jax.Array:
                return leaf[: self.last_rows] if jnp.shape(leaf)[:1] == (batch.size,) else leaf

            real = jax.tree.map(cut, whole)
            with blaming("The loss cannot take an epoch's last, shorter batch", real[0]):
                return self._mean_terms(weights, *real)

        is_last = batch.used < batch.size
        return jax.lax.cond(is_last, of_real_rows, lambda: self._mean_terms(weights, *whole))

    def _mean_terms(
        self, weights: Weights, outputs: PyTree, jacobian: jax.Array, batch: Batch
    ) -> jax.Array:
        terms = self.loss_terms(weights, outputs, batch.y)
        if batch.derivatives:
            terms[GRADIENTS] = batch.derivatives.losses(jacobian)
        return self._stacked({name: batch.mean(values) for name, values in terms.items()})

    def _stacked(self, means: dict[str, jax.Array]) -> jax.Array:
        total = added(list(means.values()))
        if UNNAMED in means:
            means[VALUES] = means[UNNAMED]
        named = (jnp.asarray(means.get(name, jnp.nan), total.dtype) for name in self.terms)
        return jnp.stack([total, *named])

    def differentiated(self, weights: Weights, batch: Batch, training: bool) -> tuple[PyTree, ...]:
        """The outputs, their Jacobians if the batch has targets for them, and the new state."""
        if batch.derivatives is None:
            outputs, state = self.outputs(weights, batch.x, training)
            return outputs, None, state
        return batch.derivatives.of(partial(self.outputs, weights, training=training), batch.x)

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        call = partial(self.model.outputs, training=training)
        return self.sharing.call(call, weights, x) if self.sharing else call(weights, x)

    def loss_terms(self, weights: Weights, outputs: PyTree, y: PyTree) -> dict[str, jax.Array]:
        with promotion_for(weights):
            return loss_terms(self.loss, outputs, y, batched=True)

    def path_terms(self, weights: Weights) -> jax.Array:
        return self.model.path_terms(weights, self.plus_one)

    def standing_terms(self, weights: Weights) -> jax.Array:
        net = self.model.network
        return jnp.zeros(0) if net is None else net.standing_terms(weights.params)

    def summed(self, total: RowSum, shared: PyTree, batch: Batch) -> PyTree:
        """`total(shared, batch)`, with the devices taking a share of the rows each."""
        return self.sharing.summed(total, shared, batch) if self.sharing else total(shared, batch)

    def targets(self, y: Array) -> Array:
        """The targets of a tiled loss in the outputs' shape, with labels made one-hot."""
        return as_targets(y, (len(y), *self.output_shapes[0]), str(self.loss))

    def check_labels(self, batch: Batch, label: str = "") -> None:
        """Refuse a class that has no output, in rows that are on the host."""
        if self.loss != "cross_entropy":
            return
        for y, (*_, classes) in zip(jax.tree.leaves(batch.y), self.output_shapes, strict=True):
            if y.dtype.kind in "iu" and (y.min() < 0 or y.max() >= classes):
                raise InputError(
                    f"{label}labels must run from 0 to {classes - 1}, one for each output."
                )

    def tiles(self, batch: Batch) -> bool:
        """Whether it `is_tiled` on this batch. A row of several points has joint derivatives."""
        return self.is_tiled and not (batch.derivatives and batch.x.ndim > 2)

    def _tiled_net(self, params: Params, x: Array, first_order: bool) -> tuple[TiledNet, jax.Array]:
        net = self.model.network
        assert net is not None
        tiled, x = net.tiled_for(net.as_parameter_tree(params), x, first_order=first_order)
        return tiled._replace(tile=self.tile or tiled.tile), x

    def _tiled_gradients(self, params: Params, batch: Batch) -> jax.Array:
        derivatives = batch.derivatives
        count = None if batch.used is None else jnp.asarray(batch.used)
        assert derivatives is not None
        if batch.weight is not None:
            derivatives = derivatives._replace(
                weight=derivatives.weight * batch.weight.astype(derivatives.weight.dtype)
            )
        tiled, x = self._tiled_net(params, batch.x, first_order=False)
        return tiled_total(tiled, x, derivatives, count)

    def _tiled_total(self, mode: Mode, params: Params, batch: Batch) -> jax.Array:
        per_row = named_loss(str(self.loss)).per_row
        tiled, x = self._tiled_net(params, batch.x, mode.first_order)
        y = jnp.asarray(self.targets(batch.y))
        points = math.prod(x.shape[1:-1])
        x, y = (side.reshape(-1, side.shape[-1]) for side in (x, y))
        count = None if batch.used is None else jnp.asarray(batch.used * points)
        if batch.weight is None:
            return sum_rows(tiled, per_row, x, y, count) / points

        def weighted(outputs: jax.Array, y: jax.Array) -> jax.Array:
            values = per_row(outputs, y[:, :-1])
            return values * y[:, -1].astype(values.dtype)

        # The weights travel through the tiles as one more column of the targets.
        columns = [y, jnp.repeat(batch.weight, points)[:, None]]
        dtype = common_dtype(*columns)
        y = jnp.hstack([column.astype(dtype) for column in columns])
        return sum_rows(tiled, weighted, x, y, count) / points


def make_problem(
    model: Model,
    weights: Weights,
    batches: list[Batch],
    *,
    loss: Loss,
    plus_one: bool,
    penalised: bool,
    sharing: Sharing | None = None,
) -> Problem:
    """Trace the loss once on the shapes of each batch, and refuse what does not fit together."""
    problem = Problem(model, loss, plus_one, sharing)
    weights, batches = jax.tree.map(shape_of, (weights, batches))
    if model.network is not None:
        for batch in batches:
            _require_rows(batch.x)
    if penalised:
        problem = replace(problem, path_term_count=jax.eval_shape(problem.path_terms, weights).size)
    try:
        return _probed(problem, weights, batches)
    except InputError as refusal:
        if not (sharing and sharing.explicit_axes):
            raise
        # A module that passes out_sharding= can be traced under explicit axes alone.
        typed = replace(problem, sharing=replace(sharing, explicit=True))
        try:
            return _probed(typed, weights, batches)
        except InputError:
            raise
        except Exception:  # it is not written for them, so the first refusal stands
            raise refusal from refusal.__cause__


def shape_of(leaf: Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(np.shape(leaf), leaf.dtype)


def _require_rows(x: PyTree) -> None:
    """A network would take a vector as one example, and a tuple as its stacked arrays."""
    if not isinstance(x, jax.ShapeDtypeStruct):
        raise InputError(
            f"This network takes x as one array, not a {type(x).__name__}. Use np.stack(x) for a "
            "tuple of rows, or join separate inputs along the last axis."
        )
    if x.ndim == 1:
        raise InputError(
            f"x has shape {x.shape}, and this network takes (rows, inputs). Use x[None] and "
            "y[None] for one example, or x[:, None] for rows of one input."
        )


def _probed(problem: Problem, weights: Weights, batches: list[Batch]) -> Problem:
    names: dict[str, None] = {}

    def probe(weights: Weights, batch: Batch, training: bool) -> list[jax.Array]:
        with blaming("The model cannot take x", batch.x):
            outputs = problem.outputs(weights, batch.x, training)[0]
        with blaming("The loss cannot take the outputs and y", (outputs, batch.y)):
            terms = problem.loss_terms(weights, outputs, batch.y)
        names.update(dict.fromkeys(terms))
        if batch.derivatives:
            _check_derivatives(problem, outputs, batch.derivatives, terms.keys())
            with blaming("The model has no derivative in x (give None for labels)", batch.x):
                problem.differentiated(weights, batch, training)
        for name, values in terms.items():
            _check_term(name, values, batch, terms.keys())
        return output_arrays(outputs, True) if isinstance(problem.loss, str) else []

    with problem.sharing.active() if problem.sharing else nullcontext():
        shapes = [
            jax.eval_shape(partial(probe, training=number == 0), weights, batch)
            for number, batch in enumerate(batches)
        ]
    problem = replace(problem, output_shapes=tuple(out.shape[1:] for out in shapes[0]))
    if (derivatives := batches[0].derivatives) is None:
        return replace(problem, terms=tuple(name for name in names if name != UNNAMED))
    terms = (*(name or VALUES for name in names), GRADIENTS)
    return replace(problem, terms=terms, row_derivatives=derivatives.per_row)


def _check_derivatives(
    problem: Problem, outputs: PyTree, derivatives: Derivatives, names: Collection[str]
) -> None:
    if GRADIENTS in names:
        raise InputError(f"The gradients' term is called {GRADIENTS!r}. Rename that of the loss.")
    if getattr(problem.model.network, "implementation", None) == "pallas":
        raise InputError(
            'Fitting gradients takes second derivatives, which "pallas" lacks. Use "auto".'
        )
    leaves = jax.tree.leaves(outputs)
    if any(map(jnp.iscomplexobj, leaves)):
        raise InputError("gradients are for real outputs, and the model's are complex. Split them.")
    count = sum(math.prod(leaf.shape[1:]) for leaf in leaves)
    for targets in derivatives.targets:
        if targets is not None and targets.shape[1] != count:
            raise InputError(
                f"The model has {count:,} output(s) a row, and the gradients are for "
                f"{targets.shape[1]:,}. Give them the shape (rows, outputs, inputs)."
            )


@contextmanager
def blaming(what: str, given: PyTree) -> Iterator[None]:
    """A user's function fails on a tree that it does not expect in almost any way."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{what}, of shapes {described(given)}: {type(error).__name__}: {error}. Give the "
            "structure and shapes that it expects."
        ) from error


def _check_term(name: str, values: jax.Array, batch: Batch, names: Collection[str]) -> None:
    taken = {"step", "loss", "train_loss", "val_loss", *(f"val_{other}" for other in names)}
    if name in taken:
        raise InputError(f"The history has its own use for the name {name!r}. Rename that term.")
    what = f"its term {name!r}" if name else "it"
    if jnp.iscomplexobj(values):
        raise InputError(
            f"A loss must be real, and {what} is complex. Use a loss such as abs(outputs - y) ** 2."
        )
    if batch.weight is not None and values.shape[:1] != (batch.size,):
        raise InputError(
            f"Row weights need a loss with a value for each of the {batch.size:,} rows, and "
            f"{what} has shape {values.shape}. Leave out the mean over rows."
        )
