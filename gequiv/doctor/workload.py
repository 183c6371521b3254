"""The standard workload: loss and gradient of an averaged ReLU net, for five groups."""

import jax
import jax.numpy as jnp
import numpy as np

from gequiv import groups
from gequiv.groups import Rep
from gequiv.jax_tools.types import Params
from gequiv.pure import GroupAveragedMLP

_S5 = groups.symmetric(5)
CASES: dict[str, tuple[Rep, int]] = {
    "a. C8 on the plane": (groups.plane_rotations(8), 256),
    "b. S4 on 4 inputs": (groups.symmetric(4).natural(), 256),
    "c. D4 on an 8x8 board": (groups.board(8).natural(), 256),
    "d. S5 on 5 blocks of 4": (_S5.natural().tensor(_S5.trivial(4)), 64),
    "e. shifts of a 16x16 torus": (groups.lattice((16, 16)).natural(), 16),
}
"""The action on the inputs, and the width."""


def problem(
    rep: Rep, width: int, batch: int
) -> tuple[GroupAveragedMLP, Params, np.ndarray, np.ndarray]:
    """The net as the trainer runs it, its parameters, and random data."""
    implementation = GroupAveragedMLP(rep, width).implementation_for(batch, first_order=True)
    net = GroupAveragedMLP(rep, width, implementation=implementation)
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=shape).astype(np.float32) for shape in ((batch, rep.dim), (batch,)))
    return net, jax.device_get(net.init(jax.random.key(0))), x, y


def textbook_loss(params: Params, x: jax.Array, y: jax.Array, matrices: jax.Array) -> jax.Array:
    """The same loss, as one would write it from the formula."""
    w, b, a = params["w"], params["b"][None], params["a"][:, 0]
    terms = jax.vmap(lambda matrix: jax.nn.relu(x @ matrix.T @ w.T + b) @ a)(matrices)
    return jnp.mean((terms.mean(axis=0) / len(a) - y) ** 2)
