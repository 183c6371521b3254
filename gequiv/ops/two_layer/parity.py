"""The averaged net for groups with commuting involutions, such as mirrors and half turns.

They split the inputs into parts, each even or odd under each of them. A neuron's response to hx is
a signed sum of its responses to the parts, so one product with x serves the whole subgroup, and a
Walsh-Hadamard butterfly gives the sums. The outputs split in the same way.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from gequiv.device.profile import profile
from gequiv.groups.structure.involutions import Involutions, parts
from gequiv.ops.activations import Elementwise
from gequiv.ops.indexing import gathers
from gequiv.ops.numerics import Numerics, added, exact
from gequiv.ops.tiles import TiledNet, shallow_tile_rows
from gequiv.ops.two_layer.neurons import Orbits, with_ones
from gequiv.ops.two_layer.products import collect, spread
from gequiv.ops.two_layer.rectified import rectified

DENSE_WEIGHTS, DENSE_DATA = 32, 128
"""Up to this many features for each entry in a row of a sparse matrix, a product beats gathers.

Data come transposed, which slows their gathers.
"""


def build(net: Orbits, split: Involutions, sigma: Elementwise, numerics: Numerics) -> TiledNet:
    subgroup, cosets = tuple(split.elements[:, 0].tolist()), split.elements[0]
    ins = parts(net.rep_in + net.rep_in.group.trivial(), subgroup)
    outs = parts(net.rep_out, subgroup)
    inner = _mapped(ins.join.T, net.inner(cosets), len(ins.characters), DENSE_WEIGHTS)
    outer = _mapped(outs.split, net.outer(cosets), len(outs.characters), DENSE_WEIGHTS)

    def coded(x: jax.Array) -> jax.Array:
        return _mapped(ins.split, with_ones(x).T, len(ins.characters), DENSE_DATA).mT

    def before_activation(inner: jax.Array, x: jax.Array) -> list[jax.Array]:
        responses = dict(zip(ins.characters, _unstacked(spread(numerics, x, inner)), strict=True))
        return _butterfly([responses.get(character, 0) for character in range(len(subgroup))])

    def outputs(hidden: Sequence[jax.Array], outer: jax.Array) -> jax.Array:
        sums = _butterfly(hidden)
        out = collect(numerics, _stacked([sums[c] for c in outs.characters]), outer)
        return _mapped(outs.join, jax.lax.collapse(out, 0, 2), 1, DENSE_DATA)[0].T

    def masked(weights: tuple, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        zs = before_activation(weights[0], x)
        sums = _butterfly([(z > 0).astype(x.dtype) for z in zs])
        mask = _stacked([sums[c ^ outs.characters[0]] for c in ins.characters])
        return outputs([*map(sigma, zs)], weights[1]), mask

    def forward(weights: tuple, x: jax.Array) -> jax.Array:
        # Left apart, the activations' derivatives would fuse into a loop too large to vectorise.
        hidden = sigma(_stacked(before_activation(weights[0], coded(x))))
        return outputs(_unstacked(hidden), weights[1])

    tile = shallow_tile_rows(len(subgroup) * inner.shape[2], numerics.dtype)
    tile = min(tile, profile().max_parity_rows)
    if sigma is jax.nn.relu and net.rep_out.dim == 1:
        fast = rectified(masked, numerics)
        weights = (inner, outer), inner * outer
        return TiledNet(weights, lambda weights, x: fast(*weights, coded(x)), tile, stored=3)
    return TiledNet((inner, outer), forward, tile, stored=4)


def _butterfly(terms: Sequence) -> list[jax.Array]:
    """`hadamard(len(terms)) @ terms`, as sums that XLA fuses into whatever reads them."""
    if len(terms) == 1:
        return list(terms)
    half = len(terms) // 2
    pairs = list(zip(_butterfly(terms[:half]), _butterfly(terms[half:]), strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def _stacked(arrays: Sequence[jax.Array]) -> jax.Array:
    """Under `vmap`, `jnp.stack` puts the mapped axis second, and a product then needs a copy."""
    return jnp.concatenate([array[None] for array in arrays])


def _unstacked(array: jax.Array) -> list[jax.Array]:
    return [part.squeeze(0) for part in jnp.split(array, len(array))]


def _mapped(matrix: sparse.sparray, columns: jax.Array, blocks: int, dense: int) -> jax.Array:
    """`matrix @ columns`, with its rows in equal blocks and the columns on one axis."""
    matrix, columns = matrix.tocsr(), jax.lax.collapse(columns, 1)
    counts = np.diff(matrix.indptr)
    if len(columns) == 1:
        result = jnp.asarray(matrix.toarray(), columns.dtype) * columns
    elif len(columns) <= dense * counts.max():
        result = spread(exact(columns), matrix.toarray(), columns)
        result = jax.lax.optimization_barrier(result)
    else:
        steps = np.arange(counts.max())[:, None]
        places = np.minimum(matrix.indptr[:-1] + steps, matrix.nnz - 1)
        factors = jnp.asarray(matrix.data[places] * (steps < counts), columns.dtype)
        terms = jnp.unstack(gathers.shared(columns, matrix.indices[places]) * factors[..., None])
        result = added(terms)
    return result.reshape(blocks, len(result) // blocks, columns.shape[1])
