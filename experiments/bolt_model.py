"""A model of one's own for bolt.toml. Momentum is linear in the joints' velocities."""

from itertools import pairwise

import jax
import jax.numpy as jnp
from flax import nnx

import gequiv as gq


class Momentum(nnx.Module):
    """`A(q) [v, 1]`, with a plain net for A. The 1 makes up for the centring of the columns."""

    def __init__(self, joints: int, outputs: int, run: gq.Run, rngs: nnx.Rngs) -> None:
        sizes = [joints, *[run.width] * run.depth]
        self.hidden = nnx.List([nnx.Linear(a, b, rngs=rngs) for a, b in pairwise(sizes)])
        self.matrix = nnx.LinearGeneral(run.width, (outputs, joints + 1), rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        features, velocities = jnp.split(x, 2, axis=-1)
        for layer in self.hidden:
            features = nnx.silu(layer(features))
        matrix = self.matrix(features)
        return (matrix[..., :-1] * velocities[..., None, :]).sum(axis=-1) + matrix[..., -1]


def momentum(rep_in: gq.Rep, rep_out: gq.Rep, run: gq.Run, rngs: nnx.Rngs) -> nnx.Module:
    return gq.nn.Symmetrize(Momentum(rep_in.dim // 2, rep_out.dim, run, rngs), rep_in, rep_out)
