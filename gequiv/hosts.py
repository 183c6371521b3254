"""What the processes of a `jax.distributed` job must agree on. With one process, all is trivial."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from gequiv.errors import StorageError

Tree = TypeVar("Tree")


def is_primary() -> bool:
    """Whether this is the one process that writes the tables and the report."""
    return jax.process_index() == 0


def gather(*values: int) -> np.ndarray:
    """(processes, values). No process returns before all have called."""
    row = np.array([values], np.int32)
    return row if jax.process_count() == 1 else multihost_utils.process_allgather(row, tiled=True)


def on_any(flag: bool) -> bool:
    """Whether it is true on some process."""
    return bool(gather(flag).any())


def of_primary(text: str) -> str:
    """What the primary process has given."""
    own = os.fsencode(text)
    size = gather(len(own))[0, 0]
    return os.fsdecode(bytes(gather(*own[:size].ljust(size))[0].tolist()))


def barrier() -> None:
    """Wait until every process is here."""
    gather(0)


@contextmanager
def together() -> Iterator[None]:
    """Every process leaves this at once, and if one fails in it, all do."""
    try:
        yield
    except BaseException:
        on_any(True)
        raise
    if on_any(False):
        raise StorageError("Another process could not use the directory. See its message.")


def fetch(tree: Tree) -> Tree:
    """Whole arrays as NumPy's, on every process. One that a process holds alone is its own."""

    def whole(leaf: jax.Array) -> jax.Array | np.ndarray:
        if leaf.is_fully_addressable:
            return leaf
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.device_get(jax.tree.map(whole, tree))
