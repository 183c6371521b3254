"""Hashes of a user's rows. Checkpoints hold them, so what goes into each is a format."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np

from gequiv.chunks import chunks
from gequiv.jax_tools.types import Array
from gequiv.train.sources.columns import (
    BLOCK_BYTES,
    SAMPLED_RECORDS,
    ArrayColumn,
    Column,
    RecordColumn,
)
from gequiv.train.sources.rows import UserRows

HASHED_RECORDS = 2**17


def hash_values(parts: Iterable[UserRows], targets: Callable[[Array], Array]) -> str:
    """With `targets` applied to y. Of a long source, it takes only some records."""
    return _hashed(block for rows in parts for block in _value_bytes(rows, targets))


def hash_long_sources(parts: Iterable[UserRows]) -> str:
    """Of those that `hash_values` only samples: whole, or at random if they are vast."""
    return _hashed(block for rows in parts for block in _long_source_bytes(rows))


def _hashed(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _value_bytes(rows: UserRows, targets: Callable[[Array], Array]) -> Iterator[bytes]:
    for path, column in jax.tree.leaves_with_path(rows.columns):
        is_y = isinstance(column, ArrayColumn) and path[0].idx == 1
        code = targets if is_y else np.asarray
        for number, positions in enumerate(column.fingerprinted_rows(len(rows))):
            for leaf in _arrays(rows, column, positions):
                row = code(leaf[:1])  # a label may become a long one-hot row
                if number == 0:
                    yield str((len(rows), *row.shape[1:])).encode()
                for chunk in chunks(len(leaf), BLOCK_BYTES // row.nbytes):
                    yield np.asarray(code(leaf[chunk])).tobytes()
    for path, _ in jax.tree.leaves_with_path(rows.blank()[:2]):
        yield jax.tree_util.keystr(path[1:]).encode()
    for path, column in jax.tree.leaves_with_path(rows.gradients):
        yield f"gradients{jax.tree_util.keystr(path)}".encode()
        for positions in column.fingerprinted_rows(len(rows)):
            yield from (leaf.tobytes() for leaf in _arrays(rows, column, positions))
    if rows.weight is not None:
        for positions in ArrayColumn(rows.weight, "").fingerprinted_rows(len(rows)):
            yield np.asarray(rows.weights_of(rows.numbers(positions))).tobytes()


def _long_source_bytes(rows: UserRows) -> Iterator[bytes]:
    count = len(rows)
    for column in jax.tree.leaves((rows.columns, rows.gradients)):
        if isinstance(column, RecordColumn) and count > SAMPLED_RECORDS:
            if count <= HASHED_RECORDS:
                positions = np.arange(count)
            else:
                positions = np.unique(np.random.RandomState(0).choice(count, HASHED_RECORDS))
            for chunk in chunks(len(positions), BLOCK_BYTES // max(1, rows.row_bytes)):
                yield from (leaf.tobytes() for leaf in _arrays(rows, column, positions[chunk]))


def _arrays(rows: UserRows, column: Column, positions: np.ndarray | slice) -> list[np.ndarray]:
    return jax.tree.leaves(column.take(rows.numbers(positions)))
