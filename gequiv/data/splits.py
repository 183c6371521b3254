"""Which rows train, validate and test."""

import numpy as np

from gequiv.errors import InputError


def split_rows(
    orbits: np.ndarray, test: float, validation: float, split: str, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The training, validation and test rows, each in file order unless the split shuffles.

    Args:
        orbits: (rows,) numbers from 0. An "orbit" split keeps equal ones together.
        test: A count of rows, or a fraction of them.
        validation: A count, or a fraction of the rows that the test leaves.
        split: "orbit" holds out orbits drawn by `seed`; "tail" holds out the last rows;
            "shuffle" does so after putting them in the order of `RandomState(seed).permutation`.
    """
    if split == "shuffle":
        order = np.random.RandomState(seed).permutation(len(orbits))
        training, validating, testing = split_rows(orbits, test, validation, "tail", seed)
        return order[training], order[validating], order[testing]
    if split == "tail":
        ranks = np.arange(len(orbits))[::-1]
    else:
        ranks = np.random.RandomState(seed).permutation(int(orbits.max()) + 1)[orbits]
    sizes = np.bincount(ranks)
    tested = _held_out(sizes, test, "test")
    validated = tested + _held_out(sizes[tested:], validation, "validation")
    parts = np.digitize(ranks, [tested, validated])
    return np.flatnonzero(parts == 2), np.flatnonzero(parts == 1), np.flatnonzero(parts == 0)


def _held_out(sizes: np.ndarray, share: float, key: str) -> int:
    """How many of the leading orbits come closest to the share: at least one, and never all."""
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
    return 1 + int(np.abs(np.cumsum(sizes[:-1]) - wanted).argmin())
