"""Measure how far a function is from equivariant."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.arrays import inexact_type, is_too_wide
from gequiv.ops.trees import described, stacked_shape
from gequiv.ops.types import Array, PyTree

PROBE_ROWS, PROBE_ENTRIES = 64, 2**22
MASKED = -1e6
"""A lowest output below this may stand for -inf, as -1e9 often does."""


def equivariance_error(
    function: Callable[..., PyTree],
    rep_in: Rep,
    rep_out: Rep | None = None,
    x: ArrayLike | None = None,
) -> float:
    """`||f(g.x) - g.f(x)|| / ||f(x)||`, worst over the generators, which is enough for the group.

    Inputs and outputs may be complex. Infinite outputs, such as masked logits, count as exact where
    both sides have the same one, and otherwise make the error infinite. A finite mask, such as
    -1e9, is left out of the norm in the same way. Any NaN makes the error NaN.

    Args:
        function: A model, or any function of (rows, inputs) arrays.
        rep_in: The group's action on the inputs.
        rep_out: Its action on the outputs. Default: they are invariant.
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
    rep_in: Rep,
    rep_out: Rep | None = None,
    x: ArrayLike | None = None,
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


def _errors(
    function: Callable, rep_in: Rep, rep_out: Rep | None, x: ArrayLike | None
) -> list[float]:
    require_same_group(rep_in, rep_in if rep_out is None else rep_out)
    if x is None:
        rows = np.clip(PROBE_ENTRIES // max(rep_in.dim, (rep_out or rep_in).dim), 2, PROBE_ROWS)
        x = jnp.asarray(np.random.RandomState(0).normal(size=(rows, rep_in.dim)))
    if not isinstance(x, jax.Array):
        x = np.asarray(x)
        x = _in_double(x) if is_too_wide(x) else x

    def outputs(inputs: Array) -> np.ndarray:
        out = function(inputs)
        if rep_out is None:
            return np.concatenate([[], *(_in_double(own).ravel() for own in jax.tree.leaves(out))])
        if stacked_shape(out) is None:
            raise InputError(
                f"The function returned {described(out)}, and rep_out describes one array. Check "
                "each part apart, or join them along the last axis."
            )
        out = _in_double(out)
        out = out[..., None] if rep_out.dim == 1 and out.shape == x.shape[:-1] else out
        if out.shape[-1:] != (rep_out.dim,):
            raise InputError(
                f"The function returned shape {out.shape}, but rep_out has {rep_out.dim} features."
            )
        return out

    if not (y := outputs(x)).size:
        raise InputError(
            f"The function returned no values for x of shape {x.shape}, so there is nothing to "
            "compare. Give x at least one row, and return the outputs."
        )
    return [
        _relative_gap(outputs(rep_in.act(x, generator)), _image(rep_out, y, generator))
        for generator in range(rep_in.group.num_generators)
    ]


def _in_double(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    return array.astype(inexact_type(array))


def _image(rep: Rep | None, y: np.ndarray, generator: int) -> np.ndarray:
    if rep is None:
        return y
    if not np.isinf(y).any():
        return rep.act(y, generator)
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
