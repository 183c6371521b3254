"""Flax NNX layers. Features are the last axis, and any leading axes are batch axes.

The layers made of matrix products share these keyword arguments:

- `implementation`: "auto" chooses by shape and device; a name runs that route or raises.
  The parameters are the same under all of them.
- `dtype`: the arithmetic's. Default: that of the inputs and parameters together.
- `param_dtype`: the parameters'. Default: float32, or complex64 if a representation is complex.
- `precision`: the matrix products'. The default, "highest", keeps the symmetry exact to rounding
  on every device; `None` allows a GPU's TF32.
- `kernel_init`, `bias_init`: initialisers as Flax takes them, partitioned or not. A kernel is drawn
  as (fan-in, outputs) matrices of free weights. A network also takes one for each of its layers.
"""

from gequiv.nn.attention import MultiHeadAttention
from gequiv.nn.conv import Conv
from gequiv.nn.networks import LEN, GroupAveragedMLP, LENLinear
from gequiv.nn.norms import BatchNorm, LayerNorm, Normalizer, RMSNorm
from gequiv.nn.orbitwise import Dropout, InvariantPool
from gequiv.nn.sets import SetLinear
from gequiv.nn.symmetrize import Symmetrize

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
