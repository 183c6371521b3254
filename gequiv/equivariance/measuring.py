"""A function's outputs on some inputs, beside those on the inputs' images."""

from collections.abc import Callable
from copy import copy
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.equivariance.gaps import image, in_double, relative_gap
from gequiv.errors import InputError
from gequiv.groups import Field, Rep
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.conversion import is_too_wide
from gequiv.jax_tools.rep_trees import Reps, RepTree, called, is_bare, row_shape
from gequiv.jax_tools.trees import is_one_array
from gequiv.jax_tools.types import Array, PyTree

PROBE_ROWS, PROBE_ENTRIES = 64, 2**22


class Experiment:
    """The inputs of a check, and the way in which they and the outputs should move."""

    def __init__(self, rep_in: Reps, rep_out: Reps, x: PyTree) -> None:
        self.ins, self._outs = RepTree(rep_in, "rep_in"), RepTree(rep_out, "rep_out")
        self.group = self.ins.group
        require_same_group(*self.ins.feature_reps, *self._outs.feature_reps)
        self._has_one_output = isinstance(rep_out, Rep | Field)
        x = self._random_rows(rep_in) if x is None else x
        x = _as_given(x) if isinstance(rep_in, Rep | Field) else x
        leaves, self._tree = jax.tree.flatten(x)
        pairs = zip(self.ins.of(x, "x has the shapes"), leaves, strict=True)
        self._inputs = [(rep, _as_given(leaf) if rep else leaf) for rep, leaf in pairs]
        self._moving = [(rep, leaf) for rep, leaf in self._inputs if rep]

    def mapped(self, change: Callable[[Array], Array]) -> Self:
        """The same check, on inputs of the same shapes."""
        other = copy(self)
        other._inputs = [(rep, change(leaf)) for rep, leaf in self._inputs]
        return other

    def x(self, generator: int | None = None) -> PyTree:
        """The inputs, or their image."""
        leaves = [
            leaf if rep is None or generator is None else rep.act(leaf, generator)
            for rep, leaf in self._inputs
        ]
        return jax.tree.unflatten(self._tree, leaves)

    def outputs(
        self, function: Callable, generator: int | None = None
    ) -> tuple[list[Rep | Field | None], list[np.ndarray]]:
        """How each output should move, and its values with their axis of features."""
        out = called(function, self.x(generator))
        if self._has_one_output and is_one_array(out):
            out = np.asarray(out)
        rows = [row_shape(rep, leaf.shape) for rep, leaf in self._moving]
        reps = self._outs.of(out, "the function returned", rows)
        pairs = zip(reps, map(in_double, jax.tree.leaves(out)), strict=True)
        return reps, [y[..., None] if is_bare(rep, y.shape, rows) else y for rep, y in pairs]

    def errors(self, function: Callable, *, must_move: bool = True) -> list[float]:
        """One for each generator."""
        reps, outputs = self.outputs(function)
        if not sum(y.size for y in outputs):
            raise InputError(
                f"The function returned no values for x of shape {self._moving[0][1].shape}, so "
                "there is nothing to compare. Give x at least one row, and return the outputs."
            )
        if must_move and all(rep.is_trivial for rep in self._outs.reps):
            self._require_moved()

        def error(generator: int) -> float:
            wanted = [image(rep, y, generator) for rep, y in zip(reps, outputs, strict=True)]
            return relative_gap(self.outputs(function, generator)[1], wanted)

        return list(map(error, range(self.group.num_generators)))

    def _random_rows(self, rep_in: Reps) -> PyTree:
        if self.ins.has_fixed_parts:
            raise InputError("rep_in does not say what its parts that are None hold. Give x.")
        if fields := self.ins.fields:
            shape = f"(rows, {'side, ' * fields[0].space.dim}{fields[0].rep.dim})"
            raise InputError(
                "A Field does not say how large its grid is, and a model that is exact on one size "
                f"may be broken on another. Give x, of shape {shape}, in each size that you use."
            )
        widest = max(rep.dim for rep in self.ins.feature_reps + self._outs.feature_reps)
        rows, random = np.clip(PROBE_ENTRIES // widest, 2, PROBE_ROWS), np.random.RandomState(0)
        return jax.tree.map(lambda rep: jnp.asarray(random.normal(size=(rows, rep.dim))), rep_in)

    def _require_moved(self) -> None:
        """With invariant outputs, every function passes on inputs that are their own images."""
        if all(rep.is_trivial for rep in self.ins.reps):
            raise InputError(
                "The group moves nothing in these representations, so the test cannot fail. Give "
                "the action on the whole input. For images, that is gequiv.Field(space, rep)."
            )
        if all(
            np.array_equal(rep.act(x, generator), x)
            for rep, x in self._moving
            for generator in range(self.group.num_generators)
        ):
            advice = "" if self.ins.fields else ", or leave x out"
            raise InputError(
                "The group moves nothing in this x, so the test cannot fail. Give rows that are "
                f"not symmetric themselves{advice}."
            )


def recorded_error(function: Callable[..., PyTree], rep_in: Rep, rep_out: Rep, x: Array) -> float:
    """`equivariance_error` for a table of results, in which a run with no symmetry has 0."""
    return float(np.max(Experiment(rep_in, rep_out, x).errors(function, must_move=False)))


def _as_given(x: ArrayLike) -> Array:
    if isinstance(x, jax.Array):
        return x
    return in_double(x) if is_too_wide(np.asarray(x)) else np.asarray(x)
