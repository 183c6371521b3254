"""Which rows train, validate and test."""

import numpy as np
import pandas as pd

from gequiv.config.data import DataConfig
from gequiv.datasets.splitting.marks import TRAINED, UNSEEN
from gequiv.datasets.splitting.orbits import first_rows
from gequiv.datasets.splitting.sequences import in_sequence
from gequiv.errors import InputError


def chosen_split(
    data: DataConfig, x: np.ndarray, y: np.ndarray, orbits: np.ndarray, classes: np.ndarray
) -> str:
    """`data.split`, or what "auto" means for these rows."""
    if data.split != "auto":
        return str(data.split)
    firsts = first_rows(orbits)
    return "stretches" if in_sequence(x, y, firsts, classes[firsts]) else "orbit"


def split_rows(
    data: DataConfig, orbits: np.ndarray, classes: np.ndarray, use: np.ndarray | None = None
) -> list[np.ndarray]:
    """The training, validation and test rows, each in file order unless the split shuffles.

    Args:
        data: With its split chosen.
        orbits: (rows,) numbers from 0, in order of first appearance. "orbit" and "stretches" keep
            equal ones together.
        classes: (rows,) numbers from 0. "stretches" holds out a stretch of each.
        use: (rows,): what earlier weights made of each row, as `earlier_use` gives it. Only rows
            that they never met are tested on, and none that they trained on is held out.
    """
    random = np.random.RandomState(data.seed)
    order = None
    if data.split in ("orbit", "stretches"):
        ranks = _orbit_ranks(orbits, classes, random, data.split == "stretches")
    else:
        ranks = np.arange(len(orbits))[::-1]
        if data.split == "shuffle":
            order = random.permutation(len(orbits))
            use = None if use is None else use[order]
    levels = np.full(int(ranks.max()) + 1, UNSEEN)
    if use is not None:
        np.maximum.at(levels, ranks, use)
        ranks = _ranked(levels)[ranks]
    sizes = np.bincount(ranks)
    tested = _held_out(sizes, data.test or 0, "test", int((levels == UNSEEN).sum()))
    free = int((levels != TRAINED).sum()) - tested
    validated = tested + _held_out(sizes[tested:], data.validation or 0, "validation", free)
    parts = np.digitize(ranks, [tested, validated])
    rows = [np.flatnonzero(parts == part) for part in (2, 1, 0)]
    return rows if order is None else [order[numbers] for numbers in rows]


def fold_numbers(
    data: DataConfig, orbits: np.ndarray, classes: np.ndarray, most: int
) -> np.ndarray:
    """(rows,): each row's fold. Copies and images share one, as does a stretch of a recording."""
    random = np.random.RandomState([data.seed, 3])
    ranks = _orbit_ranks(orbits, classes, random, data.split in ("stretches", "tail"))
    count = int(ranks.max()) + 1
    return ranks * min(most, count) // count


def _orbit_ranks(
    orbits: np.ndarray, classes: np.ndarray, random: np.random.RandomState, in_stretches: bool
) -> np.ndarray:
    """(rows,): the place of each row's orbit in the order in which they are held out."""
    if not in_stretches:
        return random.permutation(int(orbits.max()) + 1)[orbits]
    orbit_classes = classes[first_rows(orbits)]
    places = pd.Series(orbit_classes).groupby(orbit_classes).rank("first", pct=True)
    return _ranked((places.to_numpy() + random.uniform()) % 1)[orbits]


def _ranked(values: np.ndarray) -> np.ndarray:
    return np.argsort(np.argsort(values, kind="stable"))


def _held_out(sizes: np.ndarray, share: float, key: str, free: int) -> int:
    """How many of the leading orbits come closest to the share: at least one, and never all.

    Only the first `free` may be held out.
    """
    if not share:
        return 0
    rows = int(sizes.sum())
    wanted = share if share >= 1 else max(1, min(rows - 1, round(share * rows)))
    if wanted >= rows:
        raise InputError(
            f"data.{key} = {share} leaves none of the {rows:,} row(s) to train on. Lower it, set "
            "it to 0, or add rows."
        )
    if len(sizes) == 1:
        raise InputError(
            f"The {rows:,} rows left are all copies or images of one row, so none can be held out. "
            f'Set data.{key} = 0 or data.split = "tail", or check the inputs.'
        )
    if not free:
        raise InputError(
            f"The weights of init_from have met every row that could be a {key} row, so errors "
            f"there would look too good. Add new rows, give data.{key}_path, or set data.{key} = 0."
        )
    return min(free, 1 + int(np.abs(np.cumsum(sizes[:-1]) - wanted).argmin()))
