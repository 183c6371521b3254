"""Shifts and scales that commute with the group."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gequiv.chunks import chunks
from gequiv.errors import InputError, suggest
from gequiv.groups import Rep, cyclic
from gequiv.groups.bases.averages import group_mean, invariant_metric, orbit_numbers
from gequiv.groups.blocks import split_blocks
from gequiv.groups.group import require_real
from gequiv.jax_tools.conversion import real_doubles

MODES = ("standard", "unit", "none")
_ROUNDING = 16 * np.finfo(float).eps
_CHUNK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Scaling:
    """Shifts and scales for inputs and targets that keep a symmetry.

    Standardising each column on its own would break the symmetry, so use this before `gequiv.fit`
    or your own training loop. `Scaling.fit` works one out from data, and a loaded run has its own
    as `scaling`. Apply it as `scaled = (raw - shift) / scale`.

    The group fixes each shift, and each scale is equal on features that the group mixes. So a
    model that is equivariant in scaled units is equivariant in the data's own.

    Attributes:
        x_shift: What is subtracted from the inputs, a float64 array of shape (inputs,).
        x_scale: What the inputs are then divided by, of shape (inputs,).
        y_shift: What is subtracted from the targets, a float64 array of shape (outputs,).
        y_scale: What the targets are then divided by, of shape (outputs,).

    Example:
        The mirror swaps the first two inputs, so they share a shift and a scale. It negates the
        third, so that one is not shifted.

        >>> import gequiv as gq
        >>> rep = gq.Rep.from_permutations([[1, 0, 2]], signs=[[1, 1, -1]])
        >>> x, y = [[1, 3, 2], [3, 5, 4]], [[0], [4]]
        >>> scaling = gq.data.Scaling.fit(x, y, rep, rep.group.trivial())
        >>> scaling.x_shift, scaling.x_scale**2
        (array([3., 3., 0.]), array([ 2.,  2., 10.]))
        >>> (y - scaling.y_shift) / scaling.y_scale
        array([[-1.],
               [ 1.]])
    """

    x_shift: np.ndarray
    x_scale: np.ndarray
    y_shift: np.ndarray
    y_scale: np.ndarray

    @classmethod
    def fit(
        cls,
        x: ArrayLike,
        y: ArrayLike,
        rep_in: Rep,
        rep_out: Rep,
        mode: str = "standard",
        task: str = "regression",
    ) -> Self:
        """Work out the scaling of some rows, together with all their images under the group.

        The last axis of an array with more than two holds its channels, and all the entries of a
        channel are scaled alike. The result is for its flattened rows.

        Args:
            x: Finite inputs, of shape (rows, rep_in.dim), or (rows, ..., channels) with as many.
            y: Finite targets, in the same way with rep_out.dim, or of shape (rows,) for one.
            rep_in: The group's action on the inputs, which must be real.
            rep_out: Its action on the targets, such as `rep_in.group.trivial()` for one invariant.
            mode: "standard" (the default) gives mean 0 and variance 1. "unit" puts the inputs that
                the group only permutes in [0, 1] and the others in [-1, 1], and standardises `y`.
                "none" leaves both as they are.
            task: "regression" (the default), or "classification", which leaves `y` alone.

        Returns:
            A `Scaling` of these inputs and targets.
        """
        if mode not in MODES:
            raise InputError(f"Unknown scaling {mode!r}. {suggest(mode, MODES)}")
        require_task(task)
        (x, x_channels), (y, y_channels) = _flat("x", x), _flat("y", y)
        x, y = checked_rows(x, y, rep_in, rep_out)
        for_x = {"standard": standard_scaling, "unit": _unit_scaling, "none": _no_scaling}[mode]
        for_y = _no_scaling if mode == "none" or task == "classification" else standard_scaling
        return cls(*for_x(x, rep_in, x_channels), *for_y(y, rep_out, y_channels))


def _flat(name: str, values: ArrayLike) -> tuple[np.ndarray, int | None]:
    """An array with at most two axes, and the number of its channels if it had more."""
    array = real_doubles(name, values)
    if array.ndim <= 2 or not array.size:
        return array, None
    return array.reshape(len(array), -1), array.shape[-1]


def require_task(task: str) -> None:
    if task not in (tasks := ("regression", "classification")):
        raise InputError(f"Unknown task {task!r}. {suggest(task, tasks)}")


def checked_rows(
    x: ArrayLike, y: ArrayLike, rep_in: Rep, rep_out: Rep
) -> tuple[np.ndarray, np.ndarray]:
    """Finite float64 (n, rep_in.dim) and (n, rep_out.dim). One output may come as (n,)."""
    for rep in (rep_in, rep_out):
        require_real(rep)
    x, y = real_doubles("x", x), real_doubles("y", y)
    y = y[:, None] if y.ndim == 1 else y
    if x.shape[1:] != (rep_in.dim,) or y.shape != (len(x), rep_out.dim) or not len(x):
        raise InputError(
            f"Expected x of shape (n, {rep_in.dim}) and y of shape (n, {rep_out.dim}), with n at "
            f"least 1; got {x.shape} and {y.shape}."
        )
    for name, values in (("x", x), ("y", y)):
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(f"{name}[{row}, {column}] is NaN or infinite. Remove that row.")
    return x, y


def _no_scaling(x: np.ndarray, rep: Rep, channels: int | None) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(rep.dim), np.ones(rep.dim)


def standard_scaling(
    x: np.ndarray, rep: Rep, channels: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the rows' images, and their deviation, pooled over each orbit and channel."""
    orbits, unit, shift = _centre(x, rep, channels)
    squares = np.zeros(rep.dim)
    for rows in _row_chunks(x):
        z = (rows - shift) / unit
        sums = np.einsum("ni,ni->i", z, z)
        for positions, metric in _skewed_blocks(rep):
            part = z[:, positions]
            sums[positions] = (part @ metric * part).sum(axis=0)
        squares += sums
    variance = np.bincount(orbits, squares) / (np.bincount(orbits) * len(x))
    return shift, _unless_constant(np.sqrt(variance)[orbits] * unit, shift, orbits)


def column_scaling(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's own mean and deviation."""
    return standard_scaling(x, cyclic(1).trivial(x.shape[1]))


def _unit_scaling(x: np.ndarray, rep: Rep, channels: int | None) -> tuple[np.ndarray, np.ndarray]:
    orbits, unit, shift = _centre(x, rep, channels)
    low, high = -_orbit_max(-x.min(axis=0), orbits), _orbit_max(x.max(axis=0), orbits)
    reach = np.maximum(x.max(axis=0) - shift, shift - x.min(axis=0))
    for block in split_blocks(rep.generators):
        if Rep(rep.group, block.action).is_permutation:
            shift[block.positions] = low[block.positions]
            reach[block.positions] = (high - low)[block.positions]
        elif not block.action.is_signed_permutation:
            # With Q an invariant metric, no image of z has an entry i past sqrt(Q^-1_ii z.Q.z).
            metric = invariant_metric(Rep(rep.group, block.action))
            z = (x[:, block.positions] - shift[block.positions]) / unit[block.positions]
            length = np.sqrt((z @ metric * z).sum(axis=2).max(axis=0))
            bound = np.outer(length, np.sqrt(np.linalg.inv(metric).diagonal()))
            reach[block.positions] = bound * unit[block.positions]
    return shift, _unless_constant(_orbit_max(reach, orbits), shift, orbits)


def _centre(
    x: np.ndarray, rep: Rep, channels: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's orbit, a power of 2 near its size (squares of 1e200 overflow), and mean."""
    orbits = _orbit_numbers(rep, channels)
    peak = _orbit_max(np.maximum(x.max(axis=0), -x.min(axis=0)), orbits)
    unit = np.ldexp(1.0, np.frexp(peak)[1] - 1)
    offsets = sum(((rows - x[0]) / unit).sum(axis=0) for rows in _row_chunks(x))
    mean = x[0] / unit + offsets / len(x)
    if channels:  # those that the group only exchanges have one mean
        pools = orbits if rep.is_permutation else np.arange(rep.dim) % channels
        first = mean[np.unique(pools, return_index=True)[1]][pools]  # which keeps a constant exact
        mean = first + (np.bincount(pools, mean - first) / np.bincount(pools))[pools]
    return orbits, unit, group_mean(rep, mean) * unit + 0.0


@lru_cache(maxsize=32)
def _orbit_numbers(rep: Rep, channels: int | None) -> np.ndarray:
    """(dim,): of each feature's orbit. Orbits that meet the same channel count as one."""
    orbits = orbit_numbers(rep)
    if not channels:
        return orbits
    ends = orbits, orbits[np.arange(rep.dim) % channels]
    links = sparse.coo_array((np.ones(rep.dim), ends), shape=(orbits.max() + 1,) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1][orbits]


def _row_chunks(x: np.ndarray) -> Iterator[np.ndarray]:
    return (x[chunk] for chunk in chunks(len(x), _CHUNK_VALUES // x.shape[1]))


def _orbit_max(values: np.ndarray, orbits: np.ndarray) -> np.ndarray:
    peaks = np.full(orbits.max() + 1, -np.inf)
    np.maximum.at(peaks, orbits, values)
    return peaks[orbits]


def _unless_constant(scale: np.ndarray, shift: np.ndarray, orbits: np.ndarray) -> np.ndarray:
    """A feature that varies only by rounding gets a scale under which that stays rounding."""
    size = _orbit_max(np.abs(shift), orbits)
    return np.where(scale > _ROUNDING * size, scale, np.maximum(size, 1.0))


@lru_cache(maxsize=32)
def _skewed_blocks(rep: Rep) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions and metric of each block whose images change the sum of squares."""
    blocks = [block for block in split_blocks(rep.generators) if not block.action.is_orthogonal]
    return [(block.positions, invariant_metric(Rep(rep.group, block.action))) for block in blocks]
