"""The table of back ends for an equivariant linear map. Costs are multiplications a row."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.backends import Backend
from gequiv.ops.linear import dense, fourier
from gequiv.ops.linear.layout import from_inner
from gequiv.ops.numerics import Numerics
from gequiv.ops.platform import platform, product_rate
from gequiv.ops.types import PyTree

MAX_AUTO_ORDER = 512
MAX_AUTO_BLOCK_PAIRS = 16
COPY_COST = {"cpu": 150, "gpu": 200, "tpu": 1200}
"""What the Fourier route's extra copies cost for each feature, in float32 multiplications."""

Features = jax.Array | fourier.Features
"""Between two layers: (rows, dim) in inner order, or an array for each block."""


class Case(NamedTuple):
    rep_in: Rep
    rep_out: Rep
    first: bool = True
    """Whether the input comes in the user's order of features."""
    last: bool = True
    """Whether the output must leave in it."""
    numerics: Numerics = Numerics("float32", "highest")
    """Only the costs depend on it."""


class Map(NamedTuple):
    """A layer, split into the work done once a call and the work done for each tile."""

    matrix: PyTree
    bias: PyTree
    """Laid out as the output is, or None."""
    multiply: Callable[[PyTree, Features, Numerics], Features]
    """Takes `matrix` and the input. It closes over no traced value."""


def _bias(case: Case, bias: jax.Array | None) -> jax.Array | None:
    if bias is None:
        return None
    row = dense.inner_matrix(case.rep_out.group.trivial(), case.rep_out, bias)
    return from_inner(case.rep_out, row, 1) if case.last else row


def _dense_map(kernel: jax.Array, bias: jax.Array | None, case: Case) -> Map:
    def multiply(matrix: jax.Array, x: Features, numerics: Numerics) -> jax.Array:
        return numerics.matmul(fourier.join(x) if isinstance(x, list) else x, matrix)

    shift, matrix = _bias(case, bias), dense.inner_matrix(case.rep_in, case.rep_out, kernel)
    matrix = from_inner(case.rep_in, matrix, 0) if case.first else matrix
    return Map(from_inner(case.rep_out, matrix, 1) if case.last else matrix, shift, multiply)


def _fourier_map(kernel: jax.Array, bias: jax.Array | None, case: Case) -> Map:
    def multiply(blocks: list[jax.Array], x: Features, numerics: Numerics) -> Features:
        x = x if isinstance(x, list) or case.first else fourier.split(case.rep_in, x)
        return fourier.apply(case.rep_in, case.rep_out, blocks, x, numerics, last=case.last)

    row = _bias(case, bias)
    shift = row if row is None or case.last else fourier.split(case.rep_out, row)
    return Map(fourier.blocks(case.rep_in, case.rep_out, kernel), shift, multiply)


def _dense_cost(case: Case) -> float:
    return case.rep_in.dim * case.rep_out.dim


def _copy_cost(numerics: Numerics) -> float:
    """Where products get faster and memory does not, a copy is worth more of them."""
    cost = COPY_COST.get(platform(), max(COPY_COST.values()))
    scale = product_rate(numerics) * jnp.finfo(numerics.dtype).bits / 32
    return cost * scale


def _fourier_cost(case: Case) -> float:
    """Infinite where finding the Fourier basis would not be worth its own time."""
    rep_in, rep_out = case.rep_in, case.rep_out
    copies = _copy_cost(case.numerics) * (rep_in.dim + rep_out.dim)
    pairs = len(split_blocks(rep_in.generators)) * len(split_blocks(rep_out.generators))
    could_pay = copies < _dense_cost(case) and pairs <= MAX_AUTO_BLOCK_PAIRS
    if not (could_pay and rep_in.group.has_at_most(MAX_AUTO_ORDER)):
        return math.inf
    return copies + fourier.operations(rep_in, rep_out)


BACKENDS: dict[str, Backend[Case, Callable[[jax.Array, jax.Array | None, Case], Map]]] = {
    "dense": Backend(_dense_map, _dense_cost),
    "fourier": Backend(_fourier_map, _fourier_cost),
}
