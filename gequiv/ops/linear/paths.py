"""A LEN's path norm from its free weights, where all its representations are signed permutations.

The absolute values of such a layer commute with the same moves without signs. So all features of
an orbit have one sum over paths, and no matrix is needed.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups.blocks import split_blocks
from gequiv.ops.linear.layout import Affine, Piece, pieces
from gequiv.ops.numerics import added, magnitude


def applies(layers: Sequence[Affine]) -> bool:
    reps = (rep for layer in layers for rep in (layer.rep_in, layer.rep_out))
    return all(rep.is_signed_permutation for rep in reps)


def sum_over_paths(layers: Sequence[Affine]) -> jax.Array:
    """(1,): the products of absolute weights along all paths, with hidden biases as inputs of 1."""
    reach = None
    for layer in layers[:-1]:
        reach = _reach(layer, reach)
    reach = _reach(layers[-1]._replace(bias=None), reach)
    blocks = zip(split_blocks(layers[-1].rep_out.generators), reach, strict=True)
    return added([block.sites * sums.sum(keepdims=True) for block, sums in blocks])


def barron_terms(first: Affine, last: Affine, offset: float) -> jax.Array:
    """Terms whose squares sum to `m sum_i (n_i |a_i| (||w_i||_1 + |b_i| + offset))^2`.

    There are m hidden orbits, and `a_i`, `w_i` and `b_i` belong to any of the n_i neurons of one.
    """
    rows = list(zip(pieces(last.rep_in, last.rep_out), _reach(first, None), strict=True))
    orbits = sum(len(reach) for _, reach in rows)
    outer = magnitude(last.kernel) if jnp.iscomplexobj(last.kernel) else last.kernel
    # A map's squares sum to the target's sites, and the source's sites share them equally.
    return jnp.concatenate(
        [
            (piece.of(outer) * (reach + offset)[None, :, None]).ravel()
            * (orbits * piece.source.sites * piece.target.sites) ** 0.5
            for row, reach in rows
            for piece in row
        ]
    )


def _reach(layer: Affine, before: list[jax.Array] | None) -> list[jax.Array]:
    """(channels,) for each output block, from the same for the inputs. Those default to 1."""

    def through(piece: Piece, weights: jax.Array, reach: jax.Array | None) -> jax.Array:
        sizes = magnitude(jnp.asarray(piece.of(weights)))
        sums = jnp.asarray(np.sqrt(piece.orbits.counts / piece.target.sites), sizes.dtype)
        sizes = (sizes * sums[:, None, None]).sum(axis=0)
        return (sizes if reach is None else sizes * reach[:, None]).sum(axis=0)

    grid = pieces(layer.rep_in, layer.rep_out)
    terms = [
        [through(piece, layer.kernel, before[i] if before else None) for piece in row]
        for i, row in enumerate(grid)
    ]
    if layer.bias is not None:
        (constants,) = pieces(layer.rep_in.group.trivial(), layer.rep_out)
        terms.append([through(piece, layer.bias, None) for piece in constants])
    return [added(column) for column in zip(*terms, strict=True)]
