"""Monte Carlo estimates, and the inputs that they are taken over."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.barron import no_symmetry
from gequiv.errors import InputError
from gequiv.groups.group import Rep, require_real
from gequiv.jax_tools.conversion import real_doubles


class Estimate(NamedTuple):
    """A Monte Carlo estimate with its standard error, as a named tuple.

    `sampling_error` returns one, and `Delta` and `Rademacher` hold them. It prints as
    `value +- error`.

    Attributes:
        value: The estimate.
        error: Its standard error.

    Example:
        >>> import gequiv as gq
        >>> estimate = gq.theory.Estimate(value=0.25, error=0.003)
        >>> print(estimate)
        0.25 +- 0.003
    """

    value: float
    error: float

    def __str__(self) -> str:
        rounding = self.error < 1e-12 * abs(self.value)
        return f"{self.value:.4g} +- {0 if rounding else self.error:.2g}"


def mean_variance(draws: np.ndarray) -> float:
    """The variance of the mean of independent draws; unknown (infinite) from a single one."""
    return float(draws.var(ddof=1) / len(draws)) if len(draws) > 1 else np.inf


def action_on(x: ArrayLike, rep: Rep | None) -> Rep:
    """`rep`, or for None the group of one element on the columns of `x`."""
    if rep is None:
        shape = _numbers("x", x, "inputs").shape
        return no_symmetry(shape[1] if len(shape) == 2 else 1)
    require_real(rep)
    return rep


def _numbers(name: str, values: object, dim: int | str) -> np.ndarray:
    try:
        return real_doubles(name, values)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, of shape (rows, {dim}).") from None


def as_rows(name: str, values: object, dim: int) -> np.ndarray:
    """`values` as (rows, dim) float64, or an error that names the argument."""
    rows = _numbers(name, values, dim)
    rows = rows[:, None] if rows.ndim == dim == 1 else rows
    if rows.shape[1:] != (dim,) or not len(rows) or not np.isfinite(rows).all():
        raise InputError(
            f"{name} must be finite and of shape (rows, {dim}), with a row or more; the shape is "
            f"{rows.shape}."
        )
    return rows


def reach(rep: Rep, x: np.ndarray) -> float:
    """The largest coordinate among the images of the rows. Assumption 1 asks for at most 1."""
    if rep.is_signed_permutation:
        return float(np.abs(x).max())
    return max(float(np.abs(x @ matrix.T).max()) for matrix in rep.matrices())
