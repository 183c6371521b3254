"""NetKet's layers, holding the same weights as ours. Without NetKet there are none."""

import os
import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gequiv import Group

os.environ |= {"NETKET_ENABLE_X64": "0", "NETKET_NO_TIPS": "1"}
try:
    import netket
except ImportError:
    netket = None
    warnings.warn("NetKet is not installed, so its columns are empty.", stacklevel=1)


def by_translation(group: Group) -> np.ndarray:
    """A torus's elements, in the order of the site to which each sends site 0. FFTs need it."""
    return np.argsort(group.natural().orbit(np.arange(group.order) == 0).argmax(axis=1))


def symmetric_layers(
    perms: np.ndarray, width: int, torus: tuple[int, ...] | None
) -> dict[str, Callable]:
    """`DenseSymm` in each mode that applies, as functions of (variables, x)."""
    if netket is None:
        return {}
    table, options = netket.utils.HashableArray(perms), {"param_dtype": jnp.float32}
    modes = {"matrix": {}} | ({"fft": {"shape": torus}} if torus else {})
    return {
        mode: netket.nn.DenseSymm(table, features=width, mode=mode, **extra, **options).apply
        for mode, extra in modes.items()
    }


def equivariant_layers(
    table: np.ndarray, channels: int, torus: tuple[int, ...] | None
) -> dict[str, Callable]:
    """`DenseEquivariant` in each mode that applies, for the group with this Cayley table."""
    if netket is None:
        return {}
    groups = netket.utils.group
    elements = [groups.Permutation(permutation_array=row) for row in table[1:]]
    group = groups.PermutationGroup([groups.Identity(), *elements], degree=len(table))
    options = {"features": channels, "use_bias": False, "param_dtype": jnp.float32}
    modes = {"matrix": {}, "irreps": {}} | ({"fft": {"shape": torus}} if torus else {})
    return {
        mode: netket.nn.DenseEquivariant(group, mode=mode, **extra, **options).apply
        for mode, extra in modes.items()
    }


def lattice_net(side: int, layers: int, features: int) -> object:
    """`GCNN(mode="fft")` on a periodic square lattice, real and with ReLU, as a Linen module."""
    if netket is None:
        return None
    return netket.models.GCNN(
        symmetries=netket.graph.Square(side),
        layers=layers,
        features=features,
        mode="fft",
        activation=jax.nn.relu,
        param_dtype=jnp.float32,
        complex_output=False,
    )
