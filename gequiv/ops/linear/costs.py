"""What a call and its gradient cost in each implementation, in multiplications of a large product.

The factors are adapted from a fit to timings on a CPU, over groups, widths and batches, and the
profile has those that differ between devices. A cost is infinite where an implementation cannot
run, or where even its least cost is not worth the search for a structure.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp

from gequiv.device.profile import profile
from gequiv.groups import Rep
from gequiv.groups.blocks import split_blocks
from gequiv.ops.linear import dense, fourier, lattice, pooling
from gequiv.ops.linear.layout import all_pieces, weight_count
from gequiv.ops.linear.mixing import is_fused
from gequiv.ops.linear.torus import transform
from gequiv.ops.numerics import Numerics, product_rate

MAX_AUTO_ORDER = 512
MAX_AUTO_BLOCK_PAIRS = 16
MIN_AUTO_CELLS = 16


class LinearCase(NamedTuple):
    rep_in: Rep
    rep_out: Rep
    rows: int
    numerics: Numerics
    first: bool = True
    """Whether the input comes in the user's order of features."""
    last: bool = True
    """Whether the output must leave in it."""

    @property
    def features(self) -> int:
        return self.rep_in.dim + self.rep_out.dim

    @property
    def reordered(self) -> list[Rep]:
        """The ends whose features are in the user's order."""
        ends = (self.rep_in, self.first), (self.rep_out, self.last)
        return [rep for rep, is_reordered in ends if is_reordered]

    def cost(self, *, products: float, copies: float, weights: float, starts: float) -> float:
        """Of `products` and `copies` for each row, and copies of `weights` for the call."""
        copy = profile().copy_cost * jnp.finfo(self.numerics.dtype).bits / 32
        rest = copy * (self.rows * copies + weights) + profile().start_cost * starts
        # Where products get faster and memory does not, all else is worth more of them.
        return self.rows * products + product_rate(self.numerics) * rest


def of_dense(case: LinearCase) -> float:
    entries = case.rep_in.dim * case.rep_out.dim
    passes = 0.8 if dense.is_gathered(case.rep_in, case.rep_out) and not case.last else 1.3
    weights = passes * entries
    return case.cost(products=entries, copies=0.8 * case.features, weights=weights, starts=0)


def of_fourier(case: LinearCase) -> float:
    if fourier.needs(case.rep_in, case.rep_out):
        return math.inf
    rep_in, rep_out = case.rep_in, case.rep_out
    blocks = [len(split_blocks(rep.generators)) for rep in (rep_in, rep_out)]
    copies = (sum(blocks) - 2) / 3.5 * case.features
    for block in (*split_blocks(rep_in.generators), *split_blocks(rep_out.generators)):
        passes = 0.8 + block.sites / 30 if is_fused(block.sites) else 1.7
        # Few channels make thin products, which are as slow as those of a few more.
        copies += passes * block.positions.size + 2 * block.sites
    copies *= profile().fourier_passes
    weights = 0.0
    for piece in all_pieces(rep_in, rep_out):
        maps = piece.basis.size
        weights += ((1.3 if is_fused(maps) else 1.7) + maps / 25) * math.prod(piece.shape)
        weights += maps**2 / 2
    least = case.cost(products=0, copies=copies, weights=weights, starts=2)
    if least > of_dense(case) or math.prod(blocks) > MAX_AUTO_BLOCK_PAIRS:
        return math.inf
    if pooling.least_order(rep_in, rep_out) > MAX_AUTO_ORDER:
        return math.inf
    if not rep_in.group.has_at_most(MAX_AUTO_ORDER):
        return math.inf
    products = 0.8 * fourier.operations(rep_in, rep_out)
    products += 0.5 * fourier.transforming(rep_in, rep_out)
    starts = 2 + len(fourier.families(rep_in, rep_out)) * math.prod(blocks) / 4
    return case.cost(products=products, copies=copies, weights=weights, starts=starts)


def of_pooling(case: LinearCase) -> float:
    if pooling.needs(case.rep_in, case.rep_out):
        return math.inf
    sizes = pooling.product_sizes(case.rep_in, case.rep_out)
    # With several blocks, reordering takes a gather and not just a transposition.
    reordering = sum(
        rep.dim * min(2.5, len(split_blocks(rep.generators)) ** 2) for rep in case.reordered
    )
    return case.cost(
        products=1.1 * sum(map(math.prod, sizes)),
        copies=0.5 * case.features + reordering + 0.9 * sum(n * (a + b) for n, a, b in sizes),
        weights=1.75 * weight_count(case.rep_in, case.rep_out),
        starts=len(sizes),
    )


def of_lattice(case: LinearCase) -> float:
    copies = (case.features + sum(rep.dim for rep in case.reordered)) * profile().lattice_passes
    least = case.cost(products=0, copies=copies, weights=0, starts=5)
    if least > of_dense(case) or lattice.needs(case.rep_in, case.rep_out):
        return math.inf
    shifts = lattice.shifts_of(case.rep_in)
    if shifts.count < MIN_AUTO_CELLS:
        return math.inf
    torus = transform(shifts.shape)
    entries = case.rep_in.dim * case.rep_out.dim / shifts.count
    products = 4 * entries * len(torus.multiplicity) / shifts.count
    products += torus.operations * case.features
    return case.cost(products=0.9 * products, copies=copies, weights=4.5 * entries, starts=5)
