"""Tell a user whose unscaled targets have left a fit worse than their mean."""

import math
import warnings

import jax
import numpy as np

from gequiv.jax_tools.types import Array, PyTree

SAMPLED_VALUES = 2**18
USUAL_SCALE = 10
"""First weights and learning rates suit targets whose size is within this factor of 1."""


def warn_if_unscaled(loss: float, y: PyTree, weight: Array | None) -> None:
    """For the mean squared error that a fit reached on these targets."""
    leaves = jax.tree.leaves(y)
    stride = max(1, min(sum(map(np.size, leaves)) // SAMPLED_VALUES, len(leaves[0]) // 64))
    samples = [leaf[::stride] for leaf in leaves]
    values = np.hstack([part.reshape(len(part), -1) + np.zeros((), float) for part in samples])
    weight = None if weight is None else weight[::stride]
    mean = np.average(values, axis=0, weights=weight)
    variance = np.average(np.abs(values - mean) ** 2, axis=0, weights=weight).mean()
    size, spread = math.sqrt(np.mean(np.abs(mean) ** 2) + variance), math.sqrt(variance)
    is_unscaled = size > USUAL_SCALE or spread < 1 / USUAL_SCALE
    if is_unscaled and loss > variance and (values != values[0]).any():
        warnings.warn(
            f"The training loss is {loss / variance:,.1f} times that of predicting the targets' "
            f"mean. They are of size {size:.3g} and vary by {spread:.3g}, and fit scales nothing. "
            "Standardise them first, as gequiv.data.Scaling does.",
            stacklevel=4,
        )
