"""Equivariant layers as pairs of pure functions, for plain JAX, Equinox and Haiku.

A pure layer holds no parameters. `init(key)` returns them as a tree of plain arrays, and
`apply(params, x)` takes them back. A parameter that is missing, unknown or of the wrong shape is
refused by name. The layer itself is frozen and hashable, so it can be a static argument of
`jax.jit` or a static field in Equinox.

The layers take the arguments of those in `gequiv.nn`, whose docstrings describe them in full, but
no `rngs`. Every argument can be read as an attribute. The modules of `gequiv.nn` and `gequiv.linen`
are built on these layers, and hold the same parameters.

Example:
    >>> import jax
    >>> import jax.numpy as jnp
    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()
    >>> layer = gq.pure.LENLinear(pair, 4 * pair)
    >>> params = layer.init(jax.random.key(0))
    >>> jax.jit(layer.apply)(params, jnp.ones((5, 2))).shape
    (5, 8)
"""

from gequiv.pure.attention import MultiHeadAttention
from gequiv.pure.averaged import GroupAveragedMLP
from gequiv.pure.batch_norm import BatchNorm
from gequiv.pure.conv import Conv, ConvTranspose
from gequiv.pure.len import LEN
from gequiv.pure.linear import LENLinear
from gequiv.pure.norms import LayerNorm, Normalizer, RMSNorm
from gequiv.pure.orbitwise import Dropout, InvariantPool
from gequiv.pure.positions import PositionEmbedding
from gequiv.pure.resampling import Pool, Upsample
from gequiv.pure.sets import SetLinear
from gequiv.pure.symmetrize import Symmetrize
from gequiv.pure.transformer import Transformer

__all__ = [
    "LEN",
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "MultiHeadAttention",
    "Normalizer",
    "Pool",
    "PositionEmbedding",
    "RMSNorm",
    "SetLinear",
    "Symmetrize",
    "Transformer",
    "Upsample",
]
