"""Measure how far a function is from equivariant."""

import math
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.arrays import inexact_type, is_too_wide
from gequiv.ops.rep_trees import Reps, RepTree, called
from gequiv.ops.trees import stacked_shape
from gequiv.ops.types import Array, PyTree

PROBE_ROWS, PROBE_ENTRIES = 64, 2**22
MASKED = -1e6
"""A lowest output below this may stand for -inf, as -1e9 often does."""


def equivariance_error(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
) -> float:
    """`||f(g.x) - g.f(x)|| / ||f(x)||`, worst over the generators, which is enough for the group.

    Inputs and outputs may be complex. Infinite outputs, such as masked logits, count as exact where
    both sides have the same one, and otherwise make the error infinite. A finite mask, such as
    -1e9, is left out of the norm in the same way. Any NaN makes the error NaN.

    Args:
        function: A model, or any function of (rows, inputs) arrays.
        rep_in: The group's action on the inputs, or a tree of them. The function gets the whole
            tree as one argument.
        rep_out: Its action on the outputs, or a tree of them. Default: they are invariant.
        x: (..., inputs) to test on. Default: 64 fixed standard normal rows, or fewer if they
            are very long.

    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()
    >>> gq.equivariance_error(lambda x: x.sum(axis=-1), pair)
    0.0
    """
    return float(np.max(_errors(function, rep_in, rep_out, x)))


def assert_equivariant(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
    *,
    tolerance: float = 1e-5,
) -> None:
    """Raise `AssertionError`, naming the worst generator, if `equivariance_error` is too large."""
    errors = _errors(function, rep_in, rep_out, x)
    if not np.max(errors) <= tolerance:
        raise AssertionError(
            f"Not equivariant under generator {np.argmax(errors)}: the relative error is "
            f"{np.max(errors):.2e}, and the tolerance {tolerance:.0e}."
        )


def _errors(function: Callable, rep_in: Reps, rep_out: Reps, x: PyTree) -> list[float]:
    ins, outs = RepTree(rep_in, "rep_in"), RepTree(rep_out, "rep_out")
    group = ins.group
    require_same_group(*ins.reps, *outs.reps)
    if x is None:
        if ins.has_fixed_parts:
            raise InputError("rep_in does not say what its parts that are None hold. Give x.")
        rows = np.clip(PROBE_ENTRIES // max(rep.dim for rep in ins.reps + outs.reps), 2, PROBE_ROWS)
        random = np.random.RandomState(0)
        x = jax.tree.map(lambda rep: jnp.asarray(random.normal(size=(rows, rep.dim))), rep_in)
    leaves, tree = jax.tree.flatten(_as_given(x) if isinstance(rep_in, Rep) else x)
    reps_in = ins.of(jax.tree.unflatten(tree, leaves), "x has the shapes")
    leaves = [_as_given(leaf) if rep else leaf for leaf, rep in zip(leaves, reps_in, strict=True)]
    shapes = [leaf.shape for leaf, rep in zip(leaves, reps_in, strict=True) if rep]

    def outputs(inputs: Iterable[Array]) -> list[tuple[Rep | None, np.ndarray]]:
        out = called(function, jax.tree.unflatten(tree, inputs))
        if isinstance(rep_out, Rep) and stacked_shape(out) is not None:
            out = np.asarray(out)
        reps = outs.of(out, "the function returned", [shape[:-1] for shape in shapes])
        return [
            (rep, _in_double(leaf).reshape(-1, rep.dim if rep else 1))
            for rep, leaf in zip(reps, jax.tree.leaves(out), strict=True)
        ]

    def gap(generator: int) -> float:
        pairs = zip(leaves, reps_in, strict=True)
        got = outputs(rep.act(leaf, generator) if rep else leaf for leaf, rep in pairs)
        wanted = [_image(rep, values, generator).ravel() for rep, values in y]
        return _relative_gap(
            np.concatenate([own.ravel() for _, own in got]), np.concatenate(wanted)
        )

    y = outputs(leaves)
    if not sum(values.size for _, values in y):
        raise InputError(
            f"The function returned no values for x of shape {shapes[0]}, so there is nothing to "
            "compare. Give x at least one row, and return the outputs."
        )
    return list(map(gap, range(group.num_generators)))


def _as_given(x: ArrayLike) -> Array:
    if isinstance(x, jax.Array):
        return x
    return _in_double(x) if is_too_wide(np.asarray(x)) else np.asarray(x)


def _in_double(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    return array.astype(inexact_type(array))


def _image(rep: Rep | None, y: np.ndarray, generator: int) -> np.ndarray:
    if rep is None:
        return y
    if not np.isinf(y).any():
        return rep.act(y, generator)
    if rep.is_complex:
        return y @ rep.generators.matrices[generator].T
    # A sparse product never takes 0 * inf, and nor do real and imaginary parts side by side.
    columns = np.ascontiguousarray(y.reshape(-1, rep.dim).T)
    moved = rep.generators.matrices[generator] @ columns.view(float)
    return moved.view(y.dtype).T.reshape(y.shape)


def _relative_gap(got: np.ndarray, wanted: np.ndarray) -> float:
    if np.isnan(got).any() or np.isnan(wanted).any():
        return math.nan
    infinite = np.isinf(got) | np.isinf(wanted)
    if (got != wanted)[infinite].any():
        return math.inf
    got, wanted = np.where(infinite, 0, got), np.where(infinite, 0, wanted)
    if (lowest := wanted.real.min()) < MASKED:
        # Averaging rounds a mask's value, so it need not be the same to the last bit.
        masked = np.isclose(got, lowest, rtol=1e-6) & np.isclose(wanted, lowest, rtol=1e-6)
        got, wanted = np.where(masked, 0, got), np.where(masked, 0, wanted)
    # In units of a power of 2 near the peak, squares neither overflow nor vanish.
    unit = np.ldexp(0.5, np.frexp(max(np.abs(got).max(), np.abs(wanted).max()))[1])
    got, wanted = got / unit, wanted / unit
    size = np.linalg.norm(wanted) or np.linalg.norm(got) or 1.0
    return float(np.linalg.norm(got - wanted) / size)
