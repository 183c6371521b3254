"""The table of implementations of a net with one hidden layer. Plain tiles cost 1."""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import jax.numpy as jnp

from gequiv.device.platform import is_ampere_or_later, platform
from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.groups.structure.involutions import best_involutions
from gequiv.ops.activations import ACTIVATIONS, Elementwise
from gequiv.ops.implementations import Implementation
from gequiv.ops.numerics import Numerics, product_rate
from gequiv.ops.tiles import TiledNet, shallow_tile_rows
from gequiv.ops.two_layer import costs, fused, parity, reference, spectral, tiled
from gequiv.ops.two_layer.neurons import Neurons, Orbits

AUTO_PALLAS_INPUTS, AUTO_PALLAS_FEATURES = 20, 24
"""The second counts the outputs too. Near these, "xla" draws level with the kernel under ReLU."""
MAX_PALLAS_FEATURES = 192
"""The kernel is unrolled over the features, and with many more its compilation may never end."""

Weights = Neurons | Orbits


class TwoLayerCase(NamedTuple):
    rows: int
    neurons: int
    inputs: int
    outputs: int
    sigma: Elementwise
    numerics: Numerics
    first_order: bool
    """A promise that only a reverse-mode gradient will be taken."""
    averaged_over: tuple[Rep, Rep] | None = None
    """The actions on the inputs and outputs if the weights come as `Orbits`, otherwise None."""


def _tiled(net: Weights, case: TwoLayerCase) -> TiledNet:
    tile = shallow_tile_rows(case.neurons, case.numerics.dtype)
    return tiled.build(net.neurons(), case.sigma, case.numerics, tile)


def _xla(net: Weights, case: TwoLayerCase) -> TiledNet:
    if fused.pays(case.inputs, case.outputs):
        return fused.build(net.neurons(), case.sigma, case.numerics)
    return _tiled(net, case)


def _reference(net: Weights, case: TwoLayerCase) -> TiledNet:
    if isinstance(net, Orbits):
        return reference.build_averaged(net, case.sigma, case.numerics)
    return reference.build(net, case.sigma, case.numerics)


def _pallas(net: Weights, case: TwoLayerCase) -> TiledNet:
    from gequiv.ops.two_layer import pallas  # Triton is slow to import

    return pallas.kernel(net.neurons(), case.sigma)


def _pallas_needs(case: TwoLayerCase) -> str | None:
    if (features := case.inputs + case.outputs) > MAX_PALLAS_FEATURES:
        return f"at most {MAX_PALLAS_FEATURES} inputs and outputs together, not {features:,}"
    if profile().runs_pallas and case.numerics.dtype == jnp.float32:
        return None
    here = f"{platform().upper()} with {jnp.dtype(case.numerics.dtype).name}"
    return f"a GPU and float32, and this is a {here}"


def _pallas_cost(case: TwoLayerCase) -> float:
    is_narrow = case.inputs <= min(AUTO_PALLAS_INPUTS, AUTO_PALLAS_FEATURES - case.outputs)
    # Triton may lack an operation that a user's own activation needs.
    suits = is_narrow and case.first_order and case.sigma in ACTIVATIONS.values()
    return 0.5 if suits and not _pallas_needs(case) and _has_triton() else math.inf


def _has_triton() -> bool:
    """JAX has deprecated Pallas's use of it, and may drop it."""
    return is_ampere_or_later() and bool(find_spec("jax.experimental.pallas.triton"))


def _spectral(net: Weights, case: TwoLayerCase) -> TiledNet:
    assert isinstance(net, Orbits)
    shift = spectral.best_shift(net.rep_in)
    assert shift is not None
    return spectral.build(net, shift, case.sigma, case.numerics)


def _spectral_needs(case: TwoLayerCase) -> str | None:
    if case.averaged_over is None:
        return "a GroupAveragedMLP"
    if spectral.best_shift(case.averaged_over[0]) is None:
        return "an element that permutes all inputs in cycles of equal length, as a lattice's do"
    return None


def _spectral_cost(case: TwoLayerCase) -> float:
    if case.averaged_over is None or not (sizes := _worth_transforming(case)):
        return math.inf
    shift = spectral.best_shift(case.averaged_over[0])
    return math.inf if shift is None else costs.spectral(sizes, shift.saving)


def _parity(net: Weights, case: TwoLayerCase) -> TiledNet:
    assert isinstance(net, Orbits)
    subgroup = best_involutions(net.rep_in, net.rep_out)
    assert subgroup is not None
    return parity.build(net, subgroup, case.sigma, case.numerics)


def _parity_needs(case: TwoLayerCase) -> str | None:
    if case.averaged_over is None:
        return "a GroupAveragedMLP"
    if any(rep.is_complex for rep in case.averaged_over):
        return "real representations"
    if (order := case.averaged_over[0].group.order) % 2:
        return f"an element of order 2, such as a mirror, and a group of order {order:,} has none"
    return None


def _parity_cost(case: TwoLayerCase) -> float:
    if case.averaged_over is None or not (sizes := _worth_transforming(case)):
        return math.inf
    if jnp.finfo(case.numerics.dtype).bits < 32:  # its sums would round unlike for x and for hx
        return math.inf
    subgroup = None if _parity_needs(case) else best_involutions(*case.averaged_over)
    return math.inf if subgroup is None else costs.parity(sizes, subgroup.features_each)


def _worth_transforming(case: TwoLayerCase) -> costs.Sizes | None:
    """The case's sizes, unless no transform of its inputs could pay on this device."""
    device = profile().transform_costs
    if device is None or product_rate(case.numerics) > device.max_product_rate:
        return None
    sizes = costs.Sizes(max(1, case.rows), case.neurons, case.inputs, case.outputs, device)
    return sizes if sizes.repay_a_transform else None


def _plain_cost(name: str, case: TwoLayerCase) -> float:
    return 1 if name == profile().plain_implementation else math.inf


IMPLEMENTATIONS: dict[
    str, Implementation[TwoLayerCase, Callable[[Weights, TwoLayerCase], TiledNet]]
] = {
    "spectral": Implementation(_spectral, _spectral_cost, _spectral_needs),
    "parity": Implementation(_parity, _parity_cost, _parity_needs),
    "tiled": Implementation(_tiled, partial(_plain_cost, "tiled")),
    "xla": Implementation(_xla, partial(_plain_cost, "xla")),
    "pallas": Implementation(_pallas, _pallas_cost, _pallas_needs),
    "reference": Implementation(_reference, lambda case: math.inf),
}
