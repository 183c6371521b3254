"""Split a representation into copies of a few blocks. Parameter layouts follow this split."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.groups.subgroups import walk


@dataclass(frozen=True, eq=False)
class Block:
    """Equal copies (channels) of one action on a connected set of features (its sites)."""

    action: Generators
    positions: np.ndarray
    """(channels, sites): where each feature sits in the representation."""

    @property
    def channels(self) -> int:
        return self.positions.shape[0]

    @property
    def sites(self) -> int:
        return self.positions.shape[1]


@lru_cache(maxsize=512)
def split_blocks(generators: Generators) -> tuple[Block, ...]:
    """The blocks, in order of first appearance.

    The sites of a signed permutation are numbered breadth-first from the first one, so orbits that
    differ only in their labels share a block. Other sites keep their order.
    """
    # Column i of a monomial block holds its one entry in the row that feature i moves to.
    columns = [matrix.tocsc() for matrix in generators.matrices]
    moves = [column.indices[column.indptr[:-1]] for column in columns]
    values = np.array([column.data[column.indptr[:-1]] for column in columns])
    simple = np.all([np.diff(c.indptr) == 1 for c in columns], axis=0) & (abs(values) == 1).all(0)
    move_lists, move_table = [move.tolist() for move in moves], np.array(moves)
    local = np.empty(generators.dim, np.int64)
    found: dict[object, list[np.ndarray]] = {}
    for part in generators.components():
        key: object
        if simple[part].all():
            part = np.array(list(walk(move_lists, int(part[0]))))
            local[part] = np.arange(1, len(part) + 1)
            key = (local[move_table[:, part]] * values[:, part]).tobytes()
        else:
            key = generators.on(part)
        found.setdefault(key, []).append(part)
    return tuple(Block(generators.on(parts[0]), np.array(parts)) for parts in found.values())


def block_order(blocks: tuple[Block, ...]) -> np.ndarray:
    """Feature positions, block by block, then channel by channel, then site by site."""
    return np.concatenate([block.positions.ravel() for block in blocks])
