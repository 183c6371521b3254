"""How far some arrays are from the images of others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jax.typing import ArrayLike

from gequiv.groups import Field, Rep
from gequiv.groups.catalogue.grids import Shape
from gequiv.groups.field import grid_shape, moved_cells
from gequiv.jax_tools.conversion import inexact_type

MASKED = -1e6
"""A lowest output below this may stand for -inf, as -1e9 often does."""
PROJECTIONS = 4


@dataclass(frozen=True, eq=False)
class Comparison:
    """An array inside a model, in the calls on `x` and on its image under a generator."""

    rep: Rep | Field
    generator: int
    on_x: np.ndarray
    on_image: np.ndarray

    @cached_property
    def gap(self) -> float:
        """A `Rep` says nothing of the leading axes, whose cells or tokens the group may permute."""
        wanted = image(self.rep, self.on_x, self.generator)
        if isinstance(self.rep, Field):
            return relative_gap([self.on_image], [wanted])
        return gap_as_sets(self.on_image, wanted)

    @property
    def grid(self) -> Shape | None:
        return grid_shape(self.rep, self.on_x.shape) if isinstance(self.rep, Field) else None


def in_double(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    return array.astype(inexact_type(array))


def image(rep: Rep | Field | None, y: np.ndarray, generator: int) -> np.ndarray:
    if rep is None:
        return y
    if isinstance(rep, Field):
        return moved_cells(rep, image(rep.rep, y, generator), (generator,))
    if not np.isinf(y).any():
        return rep.act(y, generator)
    if rep.is_complex:
        return y @ rep.generators.matrices[generator].T
    # A sparse product never takes 0 * inf, and nor do real and imaginary parts side by side.
    columns = np.ascontiguousarray(y.reshape(-1, rep.dim).T)
    moved = rep.generators.matrices[generator] @ columns.view(float)
    return moved.view(y.dtype).T.reshape(y.shape)


def relative_gap(got: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> float:
    """Over all the arrays together. It is infinite if their shapes differ."""
    if [array.shape for array in got] != [array.shape for array in wanted]:
        return math.inf
    return _flat_gap(np.concatenate(got, axis=None), np.concatenate(wanted, axis=None))


def gap_as_sets(got: np.ndarray, wanted: np.ndarray) -> float:
    """Between two arrays' rows, whatever their order."""
    directions = np.random.default_rng(0).normal(size=(got.shape[-1], PROJECTIONS))

    def sorted_projections(array: np.ndarray) -> list[np.ndarray]:
        rows = np.where(np.isfinite(array), array, 0).reshape(-1, len(directions))
        return [np.sort(part @ directions, axis=0) for part in (rows.real, rows.imag)]

    return relative_gap(sorted_projections(got), sorted_projections(wanted))


def _flat_gap(got: np.ndarray, wanted: np.ndarray) -> float:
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
