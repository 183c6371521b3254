"""Split a representation into copies of a few blocks. Parameter layouts follow this split."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gequiv.groups.generators import Generators
from gequiv.groups.orbits import inverses, walk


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
    moves, flips, simple = _moves(generators)
    local = np.empty(generators.dim, np.int32)
    copies: dict[object, list[np.ndarray]] = {}
    walks: dict[bytes, np.ndarray] = {}  # copies of an orbit are walked alike
    for part in generators.components():
        key: object
        if simple[part].all():
            local[part] = np.arange(len(part))
            local_moves = local[moves.take(part, 1)]
            if local_moves.tobytes() not in walks:
                walks[local_moves.tobytes()] = np.array(list(walk(local_moves, 0)))
            part = part[walks[local_moves.tobytes()]]
            local[part] = np.arange(len(part))
            key = local[moves.take(part, 1)].tobytes(), flips.take(part, 1).tobytes()
        else:
            key = generators.on(part)
        copies.setdefault(key, []).append(part)
    return tuple(Block(generators.on(parts[0]), np.array(parts)) for parts in copies.values())


def _moves(generators: Generators) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each feature moves and whether it is negated, and for which features that is all."""
    if generators.is_signed_permutation:
        moves = inverses(generators.perms)
        return moves, np.take_along_axis(generators.flips, moves, 1), np.ones(generators.dim, bool)
    # Column i of a monomial block holds its one entry in the row that feature i moves to.
    columns = [matrix.tocsc() for matrix in generators.matrices]
    moves = np.array([column.indices[column.indptr[:-1]] for column in columns])
    values = np.array([column.data[column.indptr[:-1]] for column in columns])
    is_alone = np.all([np.diff(column.indptr) == 1 for column in columns], axis=0)
    return moves, values == -1, is_alone & np.isin(values, (1, -1)).all(axis=0)


def block_order(blocks: tuple[Block, ...]) -> np.ndarray:
    """Feature positions, block by block, then channel by channel, then site by site."""
    return np.concatenate([block.positions.ravel() for block in blocks])
