"""Linear layers in a row, each through its own implementation."""

from collections.abc import Sequence

import jax

from gequiv.jax_tools.types import PyTree
from gequiv.ops.activations import Elementwise
from gequiv.ops.linear.features import as_given, by_block, rearranged
from gequiv.ops.linear.implementations import LinearBuilder
from gequiv.ops.linear.layout import Affine
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import TiledNet, tile_rows

TILE_ROWS, TILE_ENTRIES = 1024, 2**23
"""Each tile adds to the gradient of all weights, so it is cut short only if it dwarfs them."""


def tiled_stack(
    layers: Sequence[Affine],
    builders: Sequence[LinearBuilder],
    numerics: Numerics,
    sigma: Elementwise | None = None,
    *,
    needs_rows: bool = False,
) -> TiledNet:
    """Layers with `sigma` between them. Hidden features stay in whatever arrangement is fastest.

    If `sigma` `needs_rows`, it gets one (rows, features) array, the same in every implementation.
    """
    ends = as_given(layers[0].rep_in), as_given(layers[-1].rep_out)
    sources = [builders[0].arrangement(ends[0].rep, ends[0])]
    targets = []
    for layer, before, after in zip(layers, builders, builders[1:], strict=False):
        sources.append(after.arrangement(layer.rep_out, before.arrangement(layer.rep_out, None)))
        targets.append(before.arrangement(layer.rep_out, sources[-1]))
    targets.append(builders[-1].arrangement(ends[1].rep, ends[1]))
    maps = [builder.build(layers[i], sources[i], targets[i]) for i, builder in enumerate(builders)]
    weights = [linear.weights for linear in maps]
    functions = [linear.apply for linear in maps]

    def forward(weights: PyTree, x: jax.Array) -> jax.Array:
        features, held = [x], ends[0]
        for number, (source, target) in enumerate(zip(sources, targets, strict=True)):
            if sigma and number:
                wanted = by_block(held.rep).flat if needs_rows else held
                features, held = list(map(sigma, rearranged(features, held, wanted))), wanted
            features = rearranged(features, held, source)
            features, held = functions[number](weights[number], features, numerics), target
        return rearranged(features, held, ends[1])[0]

    features = sum(layer.rep_out.dim for layer in layers)
    entries = max(TILE_ENTRIES, 4 * sum(leaf.size for leaf in jax.tree.leaves(weights)))
    return TiledNet(weights, forward, max(tile_rows(features), min(TILE_ROWS, entries // features)))
