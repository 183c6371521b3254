"""Every kind of net with one hidden layer, and rows for each. Build them with float64 enabled."""

import numpy as np
from flax import nnx

import gequiv as gq
from tests import oracles

S3 = gq.groups.symmetric(3)
POINTS, REGULAR = S3.natural(), S3.regular()
TURN = gq.Rep.from_matrices([oracles.rotation(2 * np.pi / 5)])
SKEWED = oracles.skewed(POINTS, np.random.default_rng(0))
MIXED = POINTS + REGULAR + S3.trivial() + POINTS


def _averaged(*shape):
    return lambda **more: gq.nn.GroupAveragedMLP(*shape, **_common(more))


def _len(rep_in, hidden, *rest, **options):
    return lambda **more: gq.nn.LEN(rep_in, [hidden], *rest, **options, **_common(more))


def _common(options):
    return {"param_dtype": float, "rngs": nnx.Rngs(0)} | options


NETS = {
    "invariant": _averaged(POINTS, 3, None, "silu"),
    "relu": _averaged(POINTS, 3, None, "relu"),
    "no group": _averaged(
        gq.groups.cyclic(1).trivial(3), 5, gq.groups.cyclic(1).trivial(2), "tanh"
    ),
    "vectors": _averaged(TURN, 3, TURN, "gelu"),
    "skewed": _averaged(SKEWED, 3, SKEWED + S3.sign(), "tanh"),
    "short orbits": _len(POINTS, MIXED, S3.trivial(2), "silu"),
    "short orbits to vectors": _len(POINTS + S3.sign(), MIXED, SKEWED + POINTS, "tanh"),
    "no bias": _len(POINTS, 2 * POINTS, POINTS, "relu", use_bias=False),
}


def rows_for(model, *shape):
    """Inputs off the origin, targets that no net fits, and weights of which some are 0."""
    rng, net = np.random.default_rng(0), model.pure
    x = rng.normal(0.5, 1.5, (*shape, net.rep_in.dim))
    y = np.sin(x @ rng.normal(size=(net.rep_in.dim, net.rep_out.dim)) / 2) + np.square(x[..., :1])
    return x, y, rng.integers(0, 4, shape[0]).astype(float)
