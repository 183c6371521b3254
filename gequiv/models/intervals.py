"""Conformal intervals: half-widths that are quantiles of the errors on held-out rows."""

import math
import numbers

import numpy as np

from gequiv.errors import InputError
from gequiv.groups import Rep

MAX_LEVELS = 512
_TEST_ROWS = "test rows (data.test or data.test_path, or data.test_samples for a synthetic target)"


def calibration(residuals: np.ndarray, rep_out: Rep) -> np.ndarray:
    """(levels, 1 + outputs), as in `Trained`, from (rows, outputs) errors that chose nothing.

    A new row's error is at most the r-th smallest of n with a chance of r / (n + 1), or more.
    Outputs that the group mixes share the widest of their intervals, so these move with the group.
    """
    count = len(residuals)
    misses = np.unique(np.geomspace(1, count, MAX_LEVELS).round().astype(int))
    ranks = count + 1 - (np.arange(1, count + 1) if count <= MAX_LEVELS else misses)[::-1]
    # A signed permutation shows an output only the errors of its own orbit.
    moves = [None] if rep_out.is_signed_permutation else rep_out.matrices()
    widths = np.zeros((len(ranks), rep_out.dim))
    for matrix in moves:
        sizes = np.abs(residuals if matrix is None else residuals @ matrix.T)
        widths = np.maximum(widths, np.sort(sizes, axis=0)[ranks - 1])
    for orbit in rep_out.orbits():
        widths[:, orbit] = widths[:, orbit].max(axis=1, keepdims=True)
    return np.column_stack([ranks / (count + 1), widths])


def half_widths(table: np.ndarray | None, coverage: object) -> np.ndarray:
    """(outputs,), scaled: the narrowest in a `calibration` that have this coverage."""
    if not isinstance(coverage, numbers.Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage is a share between 0 and 1, such as 0.9; got {coverage!r}.")
    if table is None:
        raise InputError(
            "Intervals come from a run's errors on test rows, and this run has none on record. "
            f"Train it into a new directory, with {_TEST_ROWS}."
        )
    level, highest = float(coverage), table[-1, 0]
    if level > highest + 1e-12:
        raise InputError(
            f"A coverage of {level:g} needs {math.ceil(level / (1 - level) - 1e-6):,} held-out "
            f"rows, and this run has {round(highest / (1 - highest)):,}. Ask for "
            f"{math.floor(1e6 * highest) / 1e6:g} or less, or train with more {_TEST_ROWS}."
        )
    return table[np.searchsorted(table[:, 0], level - 1e-12), 1:]
