"""Equivariant layers as Flax NNX modules.

A layer is built from representations (`gequiv.Rep`), which say how a group moves the features of
its input and of its output. It is equivariant for all values of its parameters, so moving an input
by an element of the group moves the output by the same element. Features are the last axis, and any
leading axes are batch axes. An orbit is a set of features that the group mixes among themselves.

`gequiv.linen` has the same layers for Flax Linen, and `gequiv.pure` has them for plain JAX. All
three hold the same parameters.

These keyword arguments mean the same in every layer that takes them:

- `dtype` is the type that the layer computes in, and that it returns. By default it is the common
  type of the input and the parameters.
- `param_dtype` is the type that the parameters are stored in. By default it is float32, or
  complex64 if a representation is complex.
- `precision` is that of the matrix products. The default, "highest", keeps the symmetry exact to
  rounding on every device. `None` allows a GPU's faster and coarser TF32.
- `implementation` names the algorithm. The default, "auto", chooses by shape and device, and any
  other name runs that algorithm or raises. The parameters are the same under all of them.
- `kernel_init` and `bias_init` are initialisers as Flax takes them, functions of
  `(key, shape, dtype)` that may be partitioned. A kernel is drawn as `(fan_in, outputs)` matrices
  of free weights. A network also takes a list with one initialiser for each of its layers. The
  default, `None`, uses the layer's own.
- `rngs` is the `nnx.Rngs` whose "params" stream draws the initial parameters.

A kernel's matrices have one column for each orbit of outputs. So an initialiser that uses the
fan-out gives larger weights than elsewhere, and `orthogonal()` does not make the layer orthogonal.
A partitioned flat kernel is split along every mesh axis that is named, so their sizes must divide
its length. Each device gathers it to use it.

Integers give what the same floats give. Your own `jax.jit` cuts them to 32 bits before a layer sees
them, so convert wider ones first.

Example:
    >>> import jax.numpy as jnp
    >>> from flax import nnx
    >>> import gequiv as gq
    >>> pair = gq.groups.symmetric(2).natural()  # the group swaps two features
    >>> layer = gq.nn.LENLinear(pair, pair, rngs=nnx.Rngs(0))
    >>> x = jnp.array([1.0, 2.0])
    >>> bool(jnp.allclose(layer(x[::-1]), layer(x)[::-1], atol=1e-6))
    True
"""

from gequiv.nn.attention import MultiHeadAttention
from gequiv.nn.conv import Conv, ConvTranspose
from gequiv.nn.networks import LEN, GroupAveragedMLP, LENLinear
from gequiv.nn.norms import BatchNorm, LayerNorm, Normalizer, RMSNorm
from gequiv.nn.orbitwise import Dropout, InvariantPool
from gequiv.nn.positions import PositionEmbedding
from gequiv.nn.resampling import Pool, Upsample
from gequiv.nn.sets import SetLinear
from gequiv.nn.symmetrize import Symmetrize
from gequiv.nn.transformer import Transformer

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
