"""Choose a two-layer kernel. The choice depends on shapes, dtype and device alone."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.ops.activations import Elementwise
from gequiv.ops.numerics import Numerics
from gequiv.ops.platform import platform
from gequiv.ops.tiles import Kernel
from gequiv.ops.two_layer import reference, spectral, tiled
from gequiv.ops.two_layer.neurons import Neurons, Orbits

IMPLEMENTATIONS = ("reference", "tiled", "xla", "pallas")

MIN_SPECTRAL_SAVING = 3.5
MIN_PALLAS_ENTRIES = 2**24
MAX_PALLAS_FEATURES = 48


def choose(
    rows: int,
    neurons: int,
    features: tuple[int, int],
    sigma: Elementwise,
    numerics: Numerics,
    first_order: bool,
) -> str:
    """What "auto" means. `first_order` promises that only a reverse-mode gradient will be taken."""
    if platform() == "cpu":
        return "tiled"
    worthwhile = rows * neurons >= MIN_PALLAS_ENTRIES and sum(features) <= MAX_PALLAS_FEATURES
    suitable = first_order and platform() == "gpu" and numerics.dtype == jnp.float32
    return "pallas" if worthwhile and suitable and pallas_works(sigma, *features) else "xla"


def spectral_wins(rep_in: Rep) -> bool:
    if platform() != "cpu" or rep_in.dim < 8 * MIN_SPECTRAL_SAVING**2:  # no shift could save enough
        return False
    shift = spectral.best_shift(rep_in)
    return shift is not None and shift.saving >= MIN_SPECTRAL_SAVING


def neurons_kernel(name: str, net: Neurons, sigma: Elementwise, numerics: Numerics) -> Kernel:
    if name == "reference":
        return reference.kernel(net, sigma, numerics)
    if name != "pallas":
        return tiled.kernel(net, sigma, numerics, cache_sized=name == "tiled")
    if platform() != "gpu" or numerics.dtype != jnp.float32:
        raise InputError(
            f"implementation='pallas' needs a GPU and float32, and this is a {platform().upper()} "
            f"with {jnp.dtype(numerics.dtype).name}. Use implementation='auto'."
        )
    from gequiv.ops.two_layer import pallas

    return pallas.kernel(net, sigma, numerics)


def orbits_kernel(name: str, net: Orbits, sigma: Elementwise, numerics: Numerics) -> Kernel:
    if name == "reference":
        return reference.averaged_kernel(net, sigma, numerics)
    if name != "spectral":
        return neurons_kernel(name, net.neurons(), sigma, numerics)
    if (shift := spectral.best_shift(net.rep_in)) is None:
        raise InputError(
            "implementation='spectral' needs an element that permutes all inputs in cycles of "
            "equal length, as a lattice's shifts do. Use implementation='auto'."
        )
    return spectral.kernel(net, shift, sigma, numerics)


@lru_cache
def pallas_works(sigma: Elementwise, inputs: int, outputs: int, interpret: bool = False) -> bool:
    """Whether the fused kernel matches the reference on this device, in value and gradient."""
    try:
        with ThreadPoolExecutor(1) as pool:  # a new thread is outside the caller's trace and mesh
            gap = pool.submit(_pallas_gap, sigma, inputs, outputs, interpret).result()
        problem = None if gap < 1e-4 else f"it differs from the reference by {gap:.1e}"
    except Exception as error:  # compilers fail in many ways, and all have the same remedy
        problem = f"{type(error).__name__}: {str(error)[:200]}"
    if problem:
        warnings.warn(f"The Pallas kernel is not used here ({problem}); using 'xla'.", stacklevel=2)
    return problem is None


def _pallas_gap(sigma: Elementwise, inputs: int, outputs: int, interpret: bool) -> float:
    from gequiv.ops.two_layer import pallas

    rng = np.random.RandomState(0)
    # Multiples of 1/8, offset by 1/128: no rounding can move a neuron across a kink.
    x, inner, outer, cotangent = (
        (rng.randint(-8, 9, shape) / 8).astype(np.float32)
        for shape in ((200, inputs), (inputs + 1, 150), (outputs, 150), (200, outputs))
    )
    inner[-1] += 1 / 128
    net, numerics = Neurons(jnp.asarray(inner), jnp.asarray(outer)), Numerics("float32", "highest")

    def results(kernel: Kernel) -> list[jax.Array]:
        out, pull_back = jax.vjp(jax.jit(kernel.forward), net, x)
        return jax.tree.leaves((out, pull_back(cotangent)))

    got = results(pallas.kernel(net, sigma, numerics, interpret))
    wanted = results(reference.kernel(net, sigma, numerics))
    pairs = zip(got, wanted, strict=True)
    return float(np.max([jnp.linalg.norm(a - b) / jnp.linalg.norm(b) for a, b in pairs]))
