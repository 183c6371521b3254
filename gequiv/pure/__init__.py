"""Layers as frozen objects with `init(key)` and `apply(params, x)`: for plain JAX, Equinox, Haiku.

`gequiv.nn` and `gequiv.linen` are fronts for these, and hold the same parameters.

>>> import jax, gequiv as gq
>>> G = gq.groups.symmetric(3)
>>> layer = gq.pure.LENLinear(G.natural(), 2 * G.regular())
>>> params = layer.init(jax.random.key(0))
>>> jax.jit(layer.apply)(params, jax.numpy.ones((5, 3))).shape
(5, 12)
"""

from gequiv.pure.attention import MultiHeadAttention
from gequiv.pure.averaged import GroupAveragedMLP
from gequiv.pure.batch_norm import BatchNorm
from gequiv.pure.conv import Conv
from gequiv.pure.len import LEN
from gequiv.pure.linear import LENLinear
from gequiv.pure.norms import LayerNorm, Normalizer, RMSNorm
from gequiv.pure.orbitwise import Dropout, InvariantPool
from gequiv.pure.sets import SetLinear
from gequiv.pure.symmetrize import Symmetrize

__all__ = [
    "LEN",
    "BatchNorm",
    "Conv",
    "Dropout",
    "GroupAveragedMLP",
    "InvariantPool",
    "LENLinear",
    "LayerNorm",
    "MultiHeadAttention",
    "Normalizer",
    "RMSNorm",
    "SetLinear",
    "Symmetrize",
]
