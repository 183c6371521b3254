"""Try the Pallas kernel on the device at hand, before "auto" relies on it."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.ops.activations import Elementwise
from gequiv.ops.numerics import Numerics
from gequiv.ops.tiles import Kernel
from gequiv.ops.timing import relative_gap
from gequiv.ops.two_layer import reference
from gequiv.ops.two_layer.neurons import Neurons

ROWS, NEURONS, PROGRAMS = 1100, 550, 36
"""Each program then walks 17 or 18 tiles, as in the steps that "auto" sends to the kernel."""


@lru_cache
def pallas_works(
    sigma: Elementwise, inputs: int, outputs: int, numerics: Numerics, interpret: bool = False
) -> bool:
    """Whether the kernel matches the reference on this device, in value and gradient.

    It is tried alone, and under `vmap` as a pack of runs takes it.
    """
    tolerance = 1e-2 if numerics.is_reduced else 1e-4
    try:
        with ThreadPoolExecutor(1) as pool:  # a new thread is outside the caller's trace and mesh
            gap = pool.submit(_pallas_gap, sigma, inputs, outputs, numerics, interpret).result()
        problem = None if gap < tolerance else f"it differs from the reference by {gap:.1e}"
    except Exception as error:  # compilers fail in many ways, and all have the same remedy
        problem = f"{type(error).__name__}: {str(error)[:200]}"
    if problem:
        warnings.warn(f"The Pallas kernel is not used here ({problem}); using 'xla'.", stacklevel=2)
    return problem is None


def _pallas_gap(
    sigma: Elementwise, inputs: int, outputs: int, numerics: Numerics, interpret: bool
) -> float:
    from gequiv.ops.two_layer import pallas

    rng = np.random.RandomState(0)
    # Multiples of 1/8, offset by 1/128: no rounding can move a neuron across a kink.
    x, inner, outer, cotangent = (
        (rng.randint(-8, 9, (3, *shape)) / 8).astype(np.float32)
        for shape in ((ROWS, inputs), (inputs + 1, NEURONS), (outputs, NEURONS), (ROWS, outputs))
    )
    inner[:, -1] += 1 / 128
    pack = Neurons(jnp.asarray(inner), jnp.asarray(outer)), x, cotangent
    net, *_ = lone = jax.tree.map(itemgetter(0), pack)

    def results(kernel: Kernel) -> list[jax.Array]:
        def one(net: Neurons, x: jax.Array, cotangent: jax.Array) -> tuple:
            out, pull_back = jax.vjp(kernel.forward, net, x)
            return out, pull_back(cotangent)

        return jax.tree.leaves((jax.jit(one)(*lone), jax.jit(jax.vmap(one))(*pack)))

    got = results(pallas.kernel(net, sigma, numerics, interpret, PROGRAMS))
    wanted = results(reference.kernel(net, sigma, Numerics("float32", "highest")))
    return relative_gap(got, wanted)
