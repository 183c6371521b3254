"""Walk many rows a few at a time, so that what is made for each row is never held for all."""

from collections.abc import Callable, Iterator

import numpy as np


def chunks(count: int, size: int) -> Iterator[slice]:
    """Consecutive slices that cover `count` rows. Each has `size` of them, and at least one."""
    size = max(1, size)
    return (slice(start, start + size) for start in range(0, count, size))


def power_of_two_for(count: int) -> int:
    """The least that holds `count` rows. So few programs serve, and one row stays quick."""
    return 1 << max(0, count - 1).bit_length()


def map_chunks(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, size: int
) -> np.ndarray:
    """`function(rows)`, from chunks of `size` rows. With no rows, it still gives the shape."""
    return np.concatenate([function(rows[chunk]) for chunk in chunks(max(1, len(rows)), size)])
