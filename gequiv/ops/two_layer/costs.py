"""The time for the implementations that transform the inputs, over that for plain tiles.

Work is counted for each hidden value, in multiply-adds of a matrix product. The constants are
fitted to timings of the loss and gradient, and `scripts/benchmark choice_averaged` checks them.
"""

from typing import NamedTuple

from gequiv.device.profile import TransformCosts

WEIGHT_ROWS = 96
"""Deriving the weights takes as long as multiplying this many rows by them."""
TRANSFORM = 256
"""For each feature of a row, where gathers and transposes dominate."""
MARGIN = 1.15
"""A near tie goes to plain tiles, which compile faster."""
MIN_FEATURES, MIN_WORK = 16, 2**21


class Sizes(NamedTuple):
    rows: int
    neurons: int
    inputs: int
    outputs: int
    device: TransformCosts

    @property
    def features(self) -> int:
        return self.inputs + self.outputs

    @property
    def repay_a_transform(self) -> bool:
        """Whether any could. If not, the group need not be searched for one."""
        work = (self.rows + WEIGHT_ROWS) * self.neurons * self.features
        return self.features >= MIN_FEATURES and work >= MIN_WORK


def spectral(sizes: Sizes, saving: float) -> float:
    passes = sizes.device.spectral_passes * (1 if sizes.outputs == 1 else 2)
    transform = TRANSFORM * sizes.features / sizes.neurons
    return _relative(sizes, sizes.inputs / saving + sizes.outputs, passes + transform)


def parity(sizes: Sizes, products: float) -> float:
    # The features are split by a dense product, until gathers are cheaper.
    each_row = 1.25 * min(sizes.inputs, TRANSFORM) * sizes.features
    transform = each_row * (1 / sizes.neurons + 0.2 / sizes.rows)
    return _relative(sizes, products, sizes.device.parity_passes + transform)


def _relative(sizes: Sizes, products: float, extra: float) -> float:
    passes = sizes.device.passes
    product_cost = 1 + WEIGHT_ROWS / sizes.rows
    extra += sizes.device.start / (sizes.rows * sizes.neurons)
    plain = passes + product_cost * sizes.features
    return MARGIN * (passes + product_cost * products + extra) / plain
