"""Masks of the pairs of features that a layer may join, and the free weights that they leave."""

import hashlib
from functools import lru_cache

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gequiv.chunks import chunks
from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.ops.linear.layout import all_pieces

TILE_ENTRIES = 2**22


class Mask:
    """An (inputs, outputs) array of booleans, immutable and hashable."""

    def __init__(self, values: ArrayLike) -> None:
        if isinstance(values, jax.core.Tracer):
            raise InputError(
                "mask decides the layer's parameters, so it cannot be traced. Make it with NumPy, "
                "or outside jit."
            )
        array = np.asarray(values)
        is_binary = array.dtype == bool or (
            array.dtype.kind in "iuf" and np.isin(array, (0, 1)).all()
        )
        if array.ndim != 2 or not is_binary:
            raise InputError(
                "mask must be an (inputs, outputs) array of True and False, and this one has shape "
                f"{array.shape} and dtype {array.dtype}. Give True where a weight may be used."
            )
        self.shape = array.shape
        self._bits = np.packbits(array.astype(bool, copy=False), axis=1)
        self.fingerprint = hashlib.sha256(
            f"{self.shape}".encode() + self._bits.tobytes()
        ).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mask) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"Mask(shape={self.shape}, true={np.bitwise_count(self._bits).sum()})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return self.rows(slice(None)).astype(dtype or bool, copy=False)

    def rows(self, chosen: slice | np.ndarray) -> np.ndarray:
        return np.unpackbits(self._bits[chosen], axis=1, count=self.shape[1]).view(bool)

    def at(self, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return (self._bits[inputs, outputs // 8] >> (7 - outputs % 8) & 1).astype(bool)


@lru_cache(maxsize=64)
def kept_weights(rep_in: Rep, rep_out: Rep, mask: Mask) -> np.ndarray:
    """Which of the unmasked layer's weights remain. A mask that breaks the symmetry is refused."""
    if mask.shape != (rep_in.dim, rep_out.dim):
        raise InputError(
            f"The mask has shape {mask.shape}, and must have one entry for each input and output: "
            f"{(rep_in.dim, rep_out.dim)}."
        )
    for letter in rep_in.group.essential_generators:
        _require_invariant(rep_in, rep_out, mask, letter)
    kept = []
    for piece in all_pieces(rep_in, rep_out):
        sources, targets = np.divmod(piece.basis.anchors, piece.target.sites)
        inputs, outputs = piece.source.positions.T[sources], piece.target.positions.T[targets]
        kept.append(mask.at(inputs[:, :, None], outputs[:, None]).ravel())
    return np.concatenate(kept)


def _require_invariant(rep_in: Rep, rep_out: Rep, mask: Mask, letter: int) -> None:
    """The generator must take allowed pairs to allowed pairs, whatever it does to their values."""
    on_inputs, on_outputs = (
        abs(rep.generators.take([letter]).matrices[0]) > 1e-9 for rep in (rep_in.dual(), rep_out)
    )
    for chunk in chunks(mask.shape[0], TILE_ENTRIES // mask.shape[1]):
        moves = on_inputs[chunk]
        if rep_in.generators.is_monomial and rep_out.generators.is_monomial:
            reached = mask.rows(moves.indices).take(on_outputs.indices, axis=1)
        else:
            used = np.unique(moves.indices)
            reached = moves[:, used] @ mask.rows(used) @ on_outputs.T
        if (strays := reached > mask.rows(chunk)).any():
            i, j = np.argwhere(strays)[0].tolist()
            pairs = ((a, b) for a in moves[[i]].indices for b in on_outputs[[j]].indices)
            a, b = next(pair for pair in pairs if mask.at(*pair))
            raise InputError(
                f"The mask breaks the symmetry: mask[{a}, {b}] is True, and generator {letter} "
                f"moves that weight to mask[{chunk.start + i}, {j}], which is False. Make the mask "
                "the same on all images of a pair, as one that depends only on distance is."
            )
