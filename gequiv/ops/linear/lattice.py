"""Maps on a periodic lattice, which are convolutions over its cells: one product a frequency.

All that the translations move is held as one (cells, features a cell, rows) array, and all that
they leave alone as another, with a single cell.
"""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.groups.structure.translations import Translations, cells, translations
from gequiv.ops.linear import dense
from gequiv.ops.linear.features import Arrangement, Features, LinearMap
from gequiv.ops.linear.layout import Affine, pieces
from gequiv.ops.linear.torus import TorusTransform, transform
from gequiv.ops.numerics import Numerics, added, exact, widened

Part = dict[int, np.ndarray]
"""For some blocks, by number: their (cells, sites a cell)."""


def needs(rep_in: Rep, rep_out: Rep) -> str | None:
    if (shifts := translations(rep_in.group.generators)) is None:
        return "a group that shifts its features round a ring or a periodic lattice"
    blocks = [block for rep in (rep_in, rep_out) for block in split_blocks(rep.generators)]
    if any(cells(block.action, shifts) is None for block in blocks):
        return "signed permutations, in which each orbit has a place in every cell or in none"
    return None


def shifts_of(rep: Rep) -> Translations:
    shifts = translations(rep.group.generators)
    assert shifts is not None
    return shifts


def _parts(rep: Rep) -> list[Part]:
    by_cells: dict[int, Part] = {}
    for number, block in enumerate(split_blocks(rep.generators)):
        sites = cells(block.action, shifts_of(rep))
        assert sites is not None
        by_cells.setdefault(len(sites), {})[number] = sites
    return list(by_cells.values())


@lru_cache(maxsize=64)
def arrangement(rep: Rep) -> Arrangement:
    blocks = split_blocks(rep.generators)

    def positions(number: int, sites: np.ndarray) -> np.ndarray:
        return blocks[number].positions.T[sites].reshape(len(sites), -1)

    parts = (np.hstack([positions(*block) for block in part.items()]) for part in _parts(rep))
    return Arrangement(rep, "cells", tuple(parts), rows_axis=2)


def _windows(rep_in: Rep, rep_out: Rep, weights: jax.Array) -> list[list[jax.Array]]:
    """Between each two parts, the map from the first cell: (cells or 1, outputs, inputs)."""
    grid = pieces(rep_in, rep_out)

    def between(i: int, j: int, sources: np.ndarray, targets: np.ndarray) -> jax.Array:
        targets = targets[: len(sources)]  # a feature that stays in place treats all cells alike
        entries = dense.entries(grid[i][j], weights, (sources[0], targets[:, :, None]))
        count, sites, _, _, channels = entries.shape
        return entries.transpose(0, 1, 4, 2, 3).reshape(count, sites * channels, -1)

    return [
        [
            jnp.block([[between(i, j, source[i], target[j]) for i in source] for j in target])
            for target in _parts(rep_out)
        ]
        for source in _parts(rep_in)
    ]


def build(layer: Affine, source: Arrangement, target: Arrangement) -> LinearMap:
    rep_in, rep_out, kernel, bias = layer
    shifts = shifts_of(rep_in)
    fourier = transform(shifts.shape)
    root = shifts.count**0.5

    def prepared(window: jax.Array) -> jax.Array:
        if len(window) == 1:
            return window[0]
        spectrum = fourier.analyse(window, exact(window))
        spectrum *= jnp.asarray(fourier.multiplicity[:, None, None, None] * root, window.dtype)
        real, imaginary = spectrum[:, 0], spectrum[:, 1]
        return jnp.block([[real, -imaginary], [imaginary, real]])

    def apply(weights: tuple, x: Features, numerics: Numerics) -> Features:
        matrices, constants = weights
        outputs = []
        for j, part in enumerate(target.parts):
            pairs = zip(x, matrices, strict=True)
            terms = [_product(fourier, inputs, row[j], numerics) for inputs, row in pairs]
            total = added([constants[j].astype(numerics.dtype), *terms] if constants else terms)
            outputs.append(jnp.broadcast_to(total, (len(part), *total.shape[1:])))
        return outputs

    matrices = [list(map(prepared, row)) for row in _windows(rep_in, rep_out, kernel)]
    constants = [] if bias is None else _windows(rep_out.group.trivial(), rep_out, bias)[0]
    return LinearMap((matrices, constants), apply)


def _product(
    fourier: TorusTransform, x: jax.Array, matrix: jax.Array, numerics: Numerics
) -> jax.Array:
    """(cells or 1, outputs, rows), by one plain matrix, or by one for each frequency."""
    if matrix.ndim == 2:
        root = len(x) ** 0.5  # the sum alone could overflow half precision
        return numerics.matmul(matrix * root, widened(x).sum(axis=0) / root)[None]
    mixed = numerics.matmul(matrix, jax.lax.collapse(fourier.analyse(x, numerics), 1, 3))
    count, outputs, rows = mixed.shape
    return fourier.synthesise(mixed.reshape(count, 2, outputs // 2, rows), numerics)
