"""The rows that an augmented run is trained on."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from gequiv.datasets.rows import CodedRows
from gequiv.groups import Rep
from gequiv.ops.averaging.actions import element_table
from gequiv.train.problem.batch import Batch

MAX_VALUES = 2**22


class AugmentedRows(NamedTuple):
    """For each image: the number of its row, and of the element that moves it."""

    numbers: np.ndarray
    elements: np.ndarray

    def of(self, rows: CodedRows, rep_in: Rep, rep_out: Rep) -> CodedRows:
        x, y, weight, _ = rows.at(self.numbers)
        return CodedRows(
            _moved(rep_in, x, self.elements), _moved(rep_out, y, self.elements), weight
        )


def augmented_rows(rows: int, rep_in: Rep, rep_out: Rep, held: int) -> AugmentedRows:
    """Every row under every element; or a fixed sample, if that is many more than a run `held`."""
    order = rep_in.group.listing.order
    total = rows * order
    most = max(held, MAX_VALUES // (rep_in.dim + rep_out.dim + 32))
    pairs = np.arange(total) if total <= most else np.random.RandomState(0).choice(total, most)
    return AugmentedRows(*np.divmod(pairs, order))


def augmented_batch(batch: Batch, rep_in: Rep, rep_out: Rep) -> Batch:
    """Every row under every element, with each row's images side by side."""
    order = rep_in.group.listing.order
    x = rep_in.orbit(batch.x).reshape(-1, rep_in.dim).astype(batch.x.dtype)
    y = rep_out.orbit(batch.y).reshape(-1, rep_out.dim).astype(batch.x.dtype)
    copies = batch.map_rows(partial(np.repeat, repeats=order, axis=0))
    if copies.derivatives:
        elements = np.tile(np.arange(order), batch.size)
        copies = jax.device_get(copies.moved(elements, rep_in, rep_out))
    return copies._replace(x=x, y=y)


def _moved(rep: Rep, values: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Each row under its own element, in float64."""
    perms, signs, matrices = element_table(rep)
    if matrices is not None:
        return np.column_stack([(matrices[elements, i] * values).sum(1) for i in range(rep.dim)])
    moved = np.take_along_axis(values, np.asarray(perms)[elements], axis=1)
    return moved if signs is None else moved * np.asarray(signs)[elements]
