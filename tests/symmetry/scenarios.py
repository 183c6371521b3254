"""Made-up data with a known answer, for the symmetry check. `measure.py` runs all of them."""

import numpy as np

import gequiv as gq


def signed(perm, sign=None):
    return gq.Rep.from_permutations([perm], None if sign is None else [sign])


def normal(dim):
    return lambda rng, n: rng.normal(size=(n, dim))


def boxes(low, high):
    return lambda rng, n: rng.uniform(low, high, (n, len(low)))


def ordered(dim):
    return lambda rng, n: np.sort(rng.normal(size=(n, dim)), axis=1)


def wavy(x):
    return np.sin(2 * x[:, 0]) + np.sin(2 * x[:, 1]) + x[:, 0] * x[:, 1]


def threefold(x):
    return ((x[:, 0] + 1j * x[:, 1]) ** 3).real


SWAP, SWAP_PAIRS = signed([1, 0]), signed([1, 0, 3, 2])

# name: (sampler, function, declared action on the inputs)
RIGHT = {
    "sum": (normal(2), lambda x: x.sum(axis=1), SWAP),
    "wavy": (normal(2), wavy, SWAP),
    "rotation": (normal(2), threefold, gq.groups.plane_rotations(3)),
    "ring": (
        normal(8),
        lambda x: (x * np.roll(x, 1, 1)).sum(axis=1),
        gq.groups.cyclic(8).natural(),
    ),
    "heavy tails": (lambda rng, n: rng.standard_t(2, (n, 2)), lambda x: x.prod(axis=1), SWAP),
}
LOPSIDED = {
    "shifted": (lambda rng, n: rng.normal([1, -1], size=(n, 2)), wavy, SWAP),
    "stretched": (lambda rng, n: rng.normal(0, [2, 0.5], (n, 2)), wavy, SWAP),
    "apart": (boxes([0, 2], [1, 3]), wavy, SWAP),
    "sorted": (ordered(2), lambda x: x.max(axis=1), SWAP),
    "sorted six": (ordered(6), lambda x: x.min(axis=1), signed([1, 0, 2, 3, 4, 5])),
    "half plane": (
        boxes([0, -1], [1, 1]),
        lambda x: abs(x[:, 0]) + x[:, 1],
        signed([0, 1], [-1, 1]),
    ),
    "quadrant": (boxes([0, 0], [1, 1]), threefold, gq.groups.plane_rotations(3)),
    "masses": (
        boxes([-1, -1, 1, 2], [1, 1, 1.4, 2.4]),
        lambda x: (x[:, :2] * x[:, 2:]).sum(axis=1),
        SWAP_PAIRS,
    ),
}
WRONG = {
    "flipped sum": (normal(2), lambda x: x.sum(axis=1), signed([0, 1], [-1, 1])),
    "odd target": (normal(2), lambda x: x[:, 0] - x[:, 1], SWAP),
    "unequal weights": (normal(2), lambda x: wavy(x) + 0.5 * x[:, 0], SWAP),
    "quarter turn": (normal(2), threefold, gq.groups.plane_rotations(4)),
    "shifted odd": (boxes([0, 0.3], [1, 1.3]), lambda x: x[:, 0] - x[:, 1], SWAP),
}


def draw(scenario, rows, noise, seed):
    """The arguments of `check_symmetry`. The noise is in deviations of the target."""
    sampler, function, rep = scenario
    rng = np.random.default_rng(seed)
    x = sampler(rng, rows)
    y = function(x)
    return x, y + noise * y.std() * rng.normal(size=rows), rep
