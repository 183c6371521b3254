"""The rows that an augmented run is trained on."""

import numpy as np

from gequiv.data.dataset import Rows
from gequiv.groups import Rep
from gequiv.ops.actions import element_table

MAX_VALUES = 2**22


def images(rows: Rows, rep_in: Rep, rep_out: Rep, held: int) -> Rows:
    """Every row under every element; or a fixed sample, if that is many more than a run `held`."""
    order = rep_in.group.listing.order
    total, most = len(rows.x) * order, max(held, MAX_VALUES // (rep_in.dim + rep_out.dim + 32))
    pairs = np.arange(total) if total <= most else np.random.RandomState(0).choice(total, most)
    numbers, elements = np.divmod(pairs, order)
    x, y, weight = rows.at(numbers)
    return Rows(_moved(rep_in, x, elements), _moved(rep_out, y, elements), weight)


def _moved(rep: Rep, values: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Each row under its own element, in float64."""
    perms, signs, matrices = element_table(rep)
    if matrices is not None:
        return np.column_stack([(matrices[elements, i] * values).sum(1) for i in range(rep.dim)])
    moved = np.take_along_axis(values, np.asarray(perms)[elements], axis=1)
    return moved if signs is None else moved * np.asarray(signs)[elements]
