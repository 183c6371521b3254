"""The ways to call a layer. Both sides of a row go through the same one."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
from flax import nnx

from benchmarks.survey.entries import HAND_LIMIT, Draw, Entry, Side, Timing, warm
from benchmarks.survey.forms import Forms
from benchmarks.survey.grids import GRID_LAYERS, LIMIT
from benchmarks.survey.layers import LAYERS, Case
from benchmarks.timing import require_close


def gradient(forms: Forms, x: jax.Array, draw: Draw) -> Side:
    """The outputs and the gradients for the input and the weights, as inside a deeper net."""

    def both_passes(params: Any, x: jax.Array, slopes: jax.Array) -> tuple:
        y, pull_back = jax.vjp(lambda x, params: forms.pure(params, x), x, params)
        for_input, for_params = pull_back(slopes)
        inexact = [leaf for leaf in jax.tree.leaves(for_params) if leaf.dtype == x.dtype]
        return y, for_input, inexact

    slopes = draw.normal("slopes", *jax.eval_shape(forms.pure, forms.params, x).shape)
    return partial(jax.jit(both_passes), forms.params, x, slopes)


INTERFACES: dict[str, Callable[[Forms, jax.Array, Draw], Side]] = {
    "pure, jit": lambda forms, x, _: partial(jax.jit(forms.pure), forms.params, x),
    "pure, gradient": gradient,
    "NNX, jit": lambda forms, x, _: partial(nnx.jit(lambda net, x: net(x)), forms.nnx, x),
    "Linen, jit": lambda forms, x, _: partial(jax.jit(forms.by_linen), forms.variables, x),
    "NNX, eager": lambda forms, x, _: partial(forms.nnx, x),
    "Linen, eager": lambda forms, x, _: partial(forms.by_linen, forms.variables, x),
}


@lru_cache(maxsize=1)
def case_of(draw: Draw) -> Case:
    return (LAYERS | GRID_LAYERS)[draw.feature](draw)


def checked_sides(interface: str, draw: Draw) -> tuple[Side, Side]:
    case, side = case_of(draw), INTERFACES[interface]
    x = draw.normal("x", *case.shape)
    ours = side(case.ours, x, draw)
    plain = side(case.plain, x.reshape(case.plain_shape or x.shape), draw)
    if case.is_same:
        shared = 2 if side is gradient else 1  # the weights differ, and so do their gradients
        require_close(draw.feature, *(jax.tree.leaves(call())[:shared] for call in (ours, plain)))
    return ours, plain


def measure(interface: str, draw: Draw) -> Timing:
    return warm(case_of(draw).sizes, *checked_sides(interface, draw))


ENTRIES = [
    Entry(layer, name, partial(measure, name), limit)
    for layers, limit in ((LAYERS, HAND_LIMIT), (GRID_LAYERS, LIMIT))
    for layer in layers
    for name in INTERFACES
]
