"""A built-in network as an NNX module. It stands apart, since nothing else in them needs Flax."""

from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from gequiv import nn
from gequiv.groups.rebuilding import rebuilding
from gequiv.jax_tools.types import Params
from gequiv.pure.base import arguments
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.pure.residual import Residual


class ResidualModule(nnx.Module):
    """`equivariant(x) + plain(x)`. Each is a `gequiv.nn.LEN`, the second of the trivial group."""

    def __init__(self, equivariant: nnx.Module, plain: nnx.Module) -> None:
        self.equivariant, self.plain = equivariant, plain

    def __call__(self, x: ArrayLike) -> jax.Array:
        return self.equivariant(x) + self.plain(x)  # type: ignore[operator]


@rebuilding()
def module_of(net: Any, params: Params) -> nnx.Module:
    """It holds `params` in the widest dtype that JAX allows."""
    if isinstance(net, Residual):
        equivariant = module_of(net.equivariant, params["equivariant"])
        return ResidualModule(equivariant, module_of(net.free, params["free"]))
    if isinstance(net, DeepAveraged):
        return nn.Symmetrize(module_of(net.plain, params), net.rep_in, net.rep_out)
    dtype = jax.dtypes.canonicalize_dtype(net.param_dtype)
    front = getattr(nn, type(net).__name__)
    options = arguments(net) | {"param_dtype": dtype}
    module = nnx.eval_shape(lambda: front(**options, rngs=nnx.Rngs(0)))
    arrays = [jax.device_put(leaf.astype(dtype)) for leaf in jax.tree.leaves(params)]
    nnx.update(module, jax.tree.unflatten(jax.tree.structure(nnx.state(module)), arrays))
    return module
