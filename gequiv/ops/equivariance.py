"""Measure how far a function is from equivariant."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.groups.group import require_same_group
from gequiv.ops.types import Array, PyTree

PROBE_ROWS = 64


def equivariance_error(
    function: Callable[..., PyTree],
    rep_in: Rep,
    rep_out: Rep | None = None,
    x: ArrayLike | None = None,
) -> float:
    """`||f(g.x) - g.f(x)|| / ||f(x)||`, worst over the generators, which is enough for the group.

    Args:
        function: A model, or any function of (rows, inputs) arrays.
        rep_in: The group's action on the inputs.
        rep_out: Its action on the outputs. Default: they are invariant.
        x: (..., inputs) to test on. Default: 64 fixed standard normal rows.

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
        x = jnp.asarray(np.random.RandomState(0).normal(size=(PROBE_ROWS, rep_in.dim)))
    x = x if isinstance(x, jax.Array) else np.asarray(x)

    def outputs(inputs: Array) -> np.ndarray:
        out = function(inputs)
        if rep_out is None:
            return np.concatenate(
                [np.asarray(part, float).ravel() for part in jax.tree.leaves(out)]
            )
        out = np.asarray(out, float)
        out = out[..., None] if rep_out.dim == 1 and out.shape == x.shape[:-1] else out
        if out.shape[-1:] != (rep_out.dim,):
            raise InputError(
                f"The function returned shape {out.shape}, but rep_out has {rep_out.dim} features."
            )
        return out

    y, errors = outputs(x), []
    for generator in range(rep_in.group.num_generators):
        wanted = y if rep_out is None else rep_out.act(y, generator)
        got = outputs(rep_in.act(x, generator))
        size = np.linalg.norm(wanted) or np.linalg.norm(got) or 1.0
        errors.append(float(np.linalg.norm(got - wanted) / size))
    return errors
