"""A net's neurons with their arbitrary scale taken out, and grouped by hyperplane.

Since relu(t) = (|t| + t) / 2, a net is an affine map plus, for each hyperplane, half its jump
times the distance to it. That form is unique, which is why functions can be compared by weights.
"""

from dataclasses import dataclass

import numpy as np

from gequiv.theory.expressivity.geometry.points import cluster, row_norms, sums_by
from gequiv.theory.expressivity.net import ReluNet


class Channels:
    """The neurons that are neither zero nor constant, each as `weight * relu(normal . x + offset)`.

    Attributes:
        neurons: (n,) their numbers in the net.
        keys: (n, inputs + 1) unit normals, then offsets on a scale that is absolute near 0 and
            relative beyond `length`. Neurons with equal keys differ by a factor.
        weights: (n, outputs).
        constant: (outputs,) the output bias and the constant neurons.
    """

    def __init__(self, net: ReluNet, *, keep_silent: bool = False) -> None:
        self.tolerance = net.tolerance
        norms = row_norms(net.alpha)
        sloped = norms > np.abs(net.bias) * 1e-300
        self.constant = net.output_bias + np.maximum(net.bias[~sloped], 0) @ net.beta[~sloped]
        self.neurons = np.flatnonzero(sloped & (keep_silent | net.beta.any(axis=1)))
        self.norms = norms[self.neurons]
        self.normals = net.alpha[self.neurons] / self.norms[:, None]
        self.offsets = net.bias[self.neurons] / self.norms
        self.weights = net.beta[self.neurons] * self.norms[:, None]
        # Inputs in tiny units put every hyperplane near the origin, so the scale follows them
        # down, but not to where rounding would pass for an offset.
        farthest = np.abs(self.offsets).max(initial=0.0) or 1.0
        self.length = min(1.0, max(farthest, 1e-15 / self.tolerance))
        self.keys = np.column_stack([self.normals, np.arcsinh(self.offsets / self.length)])

    def decode(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normals and offsets that keys stand for."""
        return keys[:, :-1], np.sinh(keys[:, -1]) * self.length


@dataclass(frozen=True, eq=False)
class Planes:
    """Channels grouped by hyperplane, whichever way they face."""

    labels: np.ndarray
    """(channels,): the number of each one's hyperplane, in order of first occurrence."""
    imbalance: np.ndarray
    """(planes,): the size of the jump over that of its terms. 0 if they cancel, and at most 1."""
    is_boundary: np.ndarray


def group_planes(keys: np.ndarray, weights: np.ndarray, tolerance: float) -> Planes:
    """Theorem 4.2: a hyperplane is a boundary if the weights of its channels do not sum to 0."""
    sides = cluster(np.vstack([keys, -keys]), tolerance).reshape(2, len(keys))
    distinct, labels = np.unique(sides.min(axis=0), return_inverse=True)
    jumps = row_norms(sums_by(labels, weights, len(distinct)))
    sizes = sums_by(labels, row_norms(weights), len(distinct))
    imbalance = jumps / np.where(sizes > 0, sizes, 1)
    return Planes(labels, imbalance, imbalance > tolerance)
