"""Measures whose sampling errors are known in closed form or by independent quadrature."""

import numpy as np
from flax import nnx

import gequiv as gq
from gequiv.theory import BarronMeasure, BarronTarget

MIRROR = gq.groups.sign_flips(1).natural()
C4, C6 = gq.groups.plane_rotations(4), gq.groups.plane_rotations(6)
SWAP = gq.groups.symmetric(2).natural()

# ReLU, a = 1, w uniform on its orbit and b uniform on an interval.
SETTINGS = {
    "C2": (MIRROR, [1], (-1, 0)),
    "C4": (C4, [1, 1], (-2, -1)),
    "C6": (C6, [1, 0], (-1, -np.cos(np.pi / 6))),
    "swap": (SWAP, [1, 1], (-2, -1)),
    "C2 overlapping": (MIRROR, [1], (1, 2)),
}
# Width times the plain and the averaged net's error, the mean delta and the supremum.
EXPECTED = {
    "C2": (7 / 240, 1 / 120, 1 / 2, 1 / 2),
    "C4": (7 / 1920, 1 / 1920, 1 / 4, 1 / 4),
    "C6": (2.4167144956334063e-05, 2.0107503207583038e-06, 1 / 6, 1 / 6),
    "swap": (1 / 480, 1 / 480, 1, 1),
    "C2 overlapping": (5 / 12, 1 / 12, 7 / 8, 1),
}


def target(name, **options):
    rep, w, (low, high) = SETTINGS[name]
    nodes, weights = np.polynomial.legendre.leggauss(16)
    measure = BarronMeasure(1, w, low + (high - low) * (nodes + 1) / 2, weights)
    return BarronTarget(measure.symmetrized(rep), **options)


_both = nnx.jit(lambda net, x: (net(x), gq.path_norm(net)))


def evaluated(net, x):
    """A net's outputs and path norm, compiled once in place of operation by operation."""
    values, norm = _both(net, x)
    return np.asarray(values, float), float(norm)
