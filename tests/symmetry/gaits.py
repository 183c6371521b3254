"""Recordings of a limping gait, whose mirrored rows lie outside the data."""

import numpy as np

import gequiv as gq

# Two legs of three joints, and a body that leans. The hips' sideways joints flip.
JOINTS = gq.Rep.from_permutations([[3, 4, 5, 0, 1, 2, 6]], [[-1, 1, 1, -1, 1, 1, -1]])
STATE = 2 * JOINTS
# Forward speed, sideways speed, yaw rate, and the force on each foot.
PERM, SIGNS = [0, 1, 2, 4, 3], np.array([1, -1, -1, 1, 1])


def targets(wrong=()):
    """The action on the targets, with the opposite sign on some."""
    signs = SIGNS * np.where(np.isin(range(5), wrong), -1, 1)
    return gq.Rep.from_permutations([PERM], [signs], group=JOINTS.group)


def energies(x):
    """Invariant targets that are even in the joints that flip."""
    return np.c_[x[:, 6] ** 2, x[:, 0] ** 2 + x[:, 3] ** 2, np.square(x[:, :7]).sum(axis=1)]


def recording(rows, seed, noise=0.05):
    """The targets are an exactly equivariant, curved function of the state."""
    rng = np.random.default_rng(seed)
    phase = np.cumsum(0.15 + 0.02 * rng.normal(size=rows))[:, None] + rng.uniform(0, 6.3, 7)
    drift = np.sin(np.arange(rows)[:, None] * rng.uniform(0.01, 0.08, 7) + rng.uniform(0, 6.3, 7))
    size, posture = rng.uniform(0.3, 0.8, 7), rng.normal(0, 0.7, 7)
    x = np.hstack([posture + size * (np.sin(phase) + 0.5 * drift), size * np.cos(phase)])
    x += 0.05 * rng.normal(size=x.shape)
    first, last, straight = (rng.normal(size=shape) for shape in [(14, 16), (16, 5), (14, 5)])

    def plain(x):
        return np.tanh(x @ first / 4 + 0.3) @ last + x @ straight / 4

    y = plain(x) + targets().act(plain(STATE.act(x, 0)), 0)
    return x, y + noise * y.std(axis=0) * rng.normal(size=y.shape)
