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
from gequiv.jax_tools.conversion import inexact_type, is_too_wide
from gequiv.jax_tools.rep_trees import Reps, RepTree, called
from gequiv.jax_tools.trees import is_one_array
from gequiv.jax_tools.types import Array, PyTree

PROBE_ROWS, PROBE_ENTRIES = 64, 2**22
MASKED = -1e6
"""A lowest output below this may stand for -inf, as -1e9 often does."""


def equivariance_error(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
) -> float:
    """Measure how far a function is from equivariant, as a relative error.

    Use it to see how well any model keeps a symmetry. In a test, `assert_equivariant` is more
    convenient. The error is the largest, over the group's generators `g`, of::

        ||f(g.x) - g.f(x)|| / ||g.f(x)||

    The norms run over all rows and outputs together. The generators are enough, since a function
    that commutes with them commutes with the whole group. The comparison runs in NumPy, so it
    cannot be jitted, though the function may be.

    Inputs and outputs may be complex. Infinite outputs, such as masked logits, count as exact where
    both sides have the same one, and otherwise make the error infinite. A finite mask, such as
    -1e9, is left out of the norm in the same way. Any NaN makes the error NaN.

    Args:
        function: A model, or any function of an array of shape `(rows, inputs)`.
        rep_in: The group's action on the inputs, or a tree of representations, with None for a part
            that stays as it is. The function gets the whole tree of inputs as one argument.
        rep_out: The group's action on the outputs, or a tree of representations. By default the
            outputs are invariant.
        x: The inputs to test on, of shape `(..., inputs)`, or a tree of them. By default they are
            64 fixed rows of standard normal values, or fewer if the rows are very long. It must be
            given if a part of `rep_in` is None.

    Returns:
        The error as a Python float. For an equivariant function it is at the level of rounding,
        typically below 1e-6 in float32.

    Raises:
        InputError: If the group moves neither `x` nor the outputs, so that any function would pass.

    Example:
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> gq.equivariance_error(lambda x: x.sum(axis=-1), pair)
        0.0
        >>> gq.equivariance_error(lambda x: x[..., 0], pair, x=[[2.0, 3.0]])  # 3 in place of 2
        0.5
    """
    return float(np.max(_errors(function, rep_in, rep_out, x)))


def recorded_error(function: Callable[..., PyTree], rep_in: Rep, rep_out: Rep, x: Array) -> float:
    """`equivariance_error` for a table of results, in which a run with no symmetry has 0."""
    return float(np.max(_errors(function, rep_in, rep_out, x, must_move=False)))


def assert_equivariant(
    function: Callable[..., PyTree],
    rep_in: Reps,
    rep_out: Reps = None,
    x: PyTree = None,
    *,
    tolerance: float = 1e-5,
) -> None:
    """Check that a function is equivariant, and raise an `AssertionError` if it is not.

    Use it in the tests of your own models. It compares the result of `equivariance_error` with a
    tolerance, so call that function instead if you want the number.

    Args:
        function: A model, or any function of an array of shape `(rows, inputs)`.
        rep_in: The group's action on the inputs, or a tree of representations, with None for a part
            that stays as it is. The function gets the whole tree of inputs as one argument.
        rep_out: The group's action on the outputs, or a tree of representations. By default the
            outputs are invariant.
        x: The inputs to test on, of shape `(..., inputs)`, or a tree of them. By default they are
            the fixed random rows of `equivariance_error`.
        tolerance: The largest relative error that passes. The default, 1e-5, suits float32.

    Raises:
        AssertionError: If the error is above the tolerance, or is NaN. The message names the worst
            generator by its index.
        InputError: If the group moves neither `x` nor the outputs, so that any function would pass.

    Example:
        >>> import gequiv as gq
        >>> pair = gq.groups.symmetric(2).natural()
        >>> gq.assert_equivariant(lambda x: x**3, pair, pair)
        >>> gq.assert_equivariant(lambda x: x[..., 0], pair)  # doctest: +ELLIPSIS
        Traceback (most recent call last):
            ...
        AssertionError: Not equivariant under generator 0: the relative error is ...
    """
    errors = _errors(function, rep_in, rep_out, x)
    if not np.max(errors) <= tolerance:
        raise AssertionError(
            f"Not equivariant under generator {np.argmax(errors)}: the relative error is "
            f"{np.max(errors):.2e}, and the tolerance {tolerance:.0e}."
        )


def _errors(
    function: Callable, rep_in: Reps, rep_out: Reps, x: PyTree, *, must_move: bool = True
) -> list[float]:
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
        if isinstance(rep_out, Rep) and is_one_array(out):
            out = np.asarray(out)
        reps = outs.of(out, "the function returned", [shape[:-1] for shape in shapes])
        return [
            (rep, _in_double(leaf).reshape(-1, rep.dim if rep else 1))
            for rep, leaf in zip(reps, jax.tree.leaves(out), strict=True)
        ]

    def gap(generator: int) -> float:
        pairs = zip(leaves, reps_in, strict=True)
        moved = (rep.act(leaf, generator) if rep else leaf for leaf, rep in pairs)
        got = [values.ravel() for _, values in outputs(moved)]
        wanted = [_image(rep, values, generator).ravel() for rep, values in y]
        return _relative_gap(np.concatenate(got), np.concatenate(wanted))

    y = outputs(leaves)
    if not sum(values.size for _, values in y):
        raise InputError(
            f"The function returned no values for x of shape {shapes[0]}, so there is nothing to "
            "compare. Give x at least one row, and return the outputs."
        )
    if must_move and all(rep.is_trivial for rep in outs.reps):
        _require_moved([(rep, leaf) for rep, leaf in zip(reps_in, leaves, strict=True) if rep])
    return list(map(gap, range(group.num_generators)))


def _require_moved(inputs: list[tuple[Rep, Array]]) -> None:
    """With invariant outputs, every function passes on inputs that are their own images."""
    if all(rep.is_trivial for rep, _ in inputs):
        raise InputError(
            "The group moves nothing in these representations, so the test cannot fail. Give the "
            "action on the whole input. For images, flatten each one, and give "
            "gequiv.groups.grid_cells(space, shape).tensor(rep)."
        )
    if all(
        np.array_equal(rep.act(x, generator), x)
        for rep, x in inputs
        for generator in range(rep.group.num_generators)
    ):
        raise InputError(
            "The group moves nothing in this x, so the test cannot fail. Give rows that are not "
            "symmetric themselves, or leave x out."
        )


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
