"""What each route costs for a call and its gradient, in multiplications of a large product."""

import math
from typing import NamedTuple

import jax.numpy as jnp

from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.linear import fourier, lattice, pooling
from gequiv.ops.linear.layout import pieces
from gequiv.ops.linear.torus import transform
from gequiv.ops.numerics import Numerics
from gequiv.ops.platform import platform, product_rate

MAX_AUTO_ORDER = 512
MAX_AUTO_BLOCK_PAIRS = 16

COPY_COST = {"cpu": 150, "gpu": 200, "tpu": 1200}


class Case(NamedTuple):
    rep_in: Rep
    rep_out: Rep
    rows: int
    numerics: Numerics
    first: bool = True
    """Whether the input comes in the user's order of features."""
    last: bool = True
    """Whether the output must leave in it."""


def _copy(case: Case) -> float:
    cost = COPY_COST.get(platform(), max(COPY_COST.values()))
    return cost * product_rate(case.numerics) * jnp.finfo(case.numerics.dtype).bits / 32


def of_dense(case: Case) -> float:
    return case.rep_in.dim * case.rep_out.dim


def of_fourier(case: Case) -> float:
    rep_in, rep_out = case.rep_in, case.rep_out
    copies = _copy(case) * (rep_in.dim + rep_out.dim)
    pairs = len(split_blocks(rep_in.generators)) * len(split_blocks(rep_out.generators))
    could_pay = copies < of_dense(case) and pairs <= MAX_AUTO_BLOCK_PAIRS
    if not (could_pay and rep_in.group.has_at_most(MAX_AUTO_ORDER)):
        return math.inf
    return copies + fourier.operations(rep_in, rep_out)


def of_pooling(case):
    return math.inf if pooling.needs(case.rep_in, case.rep_out) else 0


def of_lattice(case):
    return math.inf if lattice.needs(case.rep_in, case.rep_out) else 1
