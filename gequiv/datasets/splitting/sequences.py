"""Whether a table's rows follow from each other, as those of a recording do."""

import numpy as np

MOST_PAIRS = 2000
MOST_COLUMNS = 512
MOST_INTERLEAVED = 32


def in_sequence(x: np.ndarray, y: np.ndarray, rows: np.ndarray, classes: np.ndarray) -> bool:
    """Whether some input is nearer to its next value than to a later one, two times in three.

    Only the `rows` of `x` count, and each is compared within its class. Sorting a table or listing
    a grid makes no sequence, since a row's neighbours then tell no more of it than others would.
    Several recordings may take turns, as in a table with a row for each time and sensor. A table
    that is sorted by one input passes for a recording if another input follows that one closely.
    """
    if _is_sorted_by_target(y):
        return False
    lags = range(1, MOST_INTERLEAVED + 1)
    drifts = (_drifts(x, rows[::lag], classes[::lag], with_clocks=lag == 1) for lag in lags)
    return any(drifts) and not _fills_a_grid(x)


def _is_sorted_by_target(y: np.ndarray) -> bool:
    """Sorted values rise by uneven steps, unlike a recorded one, such as the time that is left."""
    steps = np.diff(y[:, :MOST_COLUMNS], axis=0)
    steps = np.abs(steps[:, (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)])
    is_uneven = 2 * np.minimum(steps[1:], steps[:-1]) < np.maximum(steps[1:], steps[:-1])
    return bool((2 * is_uneven.sum(axis=0) > len(is_uneven)).any())


def _drifts(x: np.ndarray, rows: np.ndarray, classes: np.ndarray, with_clocks: bool) -> bool:
    if classes.any():
        order = np.argsort(classes, kind="stable")
        rows, classes = rows[order], classes[order]
    count = len(rows)
    here = np.arange(0, count, 1 + count // MOST_PAIRS)
    later = here + 2 + np.random.RandomState(0).randint(1 + count // 8, size=len(here))
    is_pair = (later < count) & (classes[here] == classes[later.clip(max=count - 1)])
    here, later = here[is_pair], later[is_pair]
    if not len(here):
        return False
    stride = 1 + x.shape[1] // MOST_COLUMNS
    current, following, distant = (x[rows[at], ::stride] for at in (here, here + 1, later))
    step = following - current
    near, far = np.abs(step), np.abs(distant - current)
    nearer, farther = (near < far).sum(axis=0), (near > far).sum(axis=0)
    drifts = (nearer > 2 * farther) & (nearer - farther > 5 * np.sqrt(nearer + farther))
    is_sorted = (step >= 0).all(axis=0) | (step <= 0).all(axis=0)
    is_clock = (near.min(axis=0) > 0.5 * near.max(axis=0)) & is_sorted & with_clocks
    is_flag = ((current == current.min(axis=0)) | (current == current.max(axis=0))).all(axis=0)
    return bool((drifts & ~is_flag & (is_clock | ~is_sorted)).any())


def _fills_a_grid(x: np.ndarray) -> bool:
    """Whether there are rows for half of all combinations of the inputs' values."""
    combinations = 1
    for column in x.T:
        if (combinations := combinations * len(np.unique(column))) > 2 * len(x):
            return False
    return True
