"""The rows that an augmented run is trained on."""

from typing import NamedTuple

import numpy as np

from gequiv.datasets.rows import CodedRows
from gequiv.groups import Rep
from gequiv.ops.averaging.actions import element_table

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


def images(rows: int, rep_in: Rep, rep_out: Rep, held: int) -> AugmentedRows:
    """Every row under every element; or a fixed sample, if that is many more than a run `held`."""
    order = rep_in.group.listing.order
    total, most = rows * order, max(held, MAX_VALUES // (rep_in.dim + rep_out.dim + 32))
    pairs = np.arange(total) if total <= most else np.random.RandomState(0).choice(total, most)
    return AugmentedRows(*np.divmod(pairs, order))


def _moved(rep: Rep, values: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Each row under its own element, in float64."""
    perms, signs, matrices = element_table(rep)
    if matrices is not None:
        return np.column_stack([(matrices[elements, i] * values).sum(1) for i in range(rep.dim)])
    moved = np.take_along_axis(values, np.asarray(perms)[elements], axis=1)
    return moved if signs is None else moved * np.asarray(signs)[elements]
