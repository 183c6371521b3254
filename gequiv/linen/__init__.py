"""Equivariant layers as Flax Linen modules.

These are the layers of `gequiv.nn`, whose docstrings describe them in full. They take the same
arguments, and hold the same parameters. There is no `rngs` argument, since `init` and `apply`
supply the keys, and each also takes Linen's own `name` and `parent`. Every argument can be read as
an attribute.

Call a method other than `__call__` through `apply`, as in
`module.apply(variables, method="to_dense")`. A parameter that is missing, unknown or of the wrong
shape is refused by name.

Example:
    >>> import jax
    >>> import jax.numpy as jnp
    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()
    >>> layer = gq.linen.LENLinear(pair, pair)
    >>> variables = layer.init(jax.random.key(0), jnp.ones(2))
    >>> jax.tree.map(jnp.shape, variables)
    {'params': {'bias': (1,), 'kernel': (2,)}}
    >>> layer.apply(variables, jnp.ones(2)).shape
    (2,)
"""

from gequiv.linen.attention import MultiHeadAttention
from gequiv.linen.conv import Conv, ConvTranspose
from gequiv.linen.networks import LEN, GroupAveragedMLP, LENLinear
from gequiv.linen.norms import BatchNorm, LayerNorm, Normalizer, RMSNorm
from gequiv.linen.orbitwise import Dropout, InvariantPool
from gequiv.linen.positions import PositionEmbedding
from gequiv.linen.resampling import Pool, Upsample
from gequiv.linen.sets import SetLinear
from gequiv.linen.symmetrize import Symmetrize
from gequiv.linen.transformer import Transformer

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
