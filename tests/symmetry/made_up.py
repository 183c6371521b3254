"""Made-up tables for the search, with and without a symmetry. The groups are listed by hand."""

import numpy as np

ROWS = 5000
NOISE = 0.1


def matrix(perm, sign=1):
    return np.eye(len(perm), dtype=int)[list(perm)] * np.reshape(sign, (-1, 1))


def turn(n):
    return matrix(np.roll(range(n), 1))


def swap(n):
    return matrix([1, 0, *range(2, n)])


def flip(n):
    return matrix(range(n), [-1] + [1] * (n - 1))


GROUPS = {
    "C2": [swap(2)],
    "mirror": [matrix([1, 0, 3, 2, 4], [1, 1, -1, -1, -1])],
    "C3": [turn(3)],
    "C4 in the plane": [swap(2) @ flip(2)],
    "C2 x C2": [matrix([1, 0, 3, 2]), matrix([2, 3, 0, 1])],
    "C5": [turn(5)],
    "S3": [swap(3), turn(3)],
    "C8": [turn(8)],
    "square": [swap(2), flip(2)],
    "D5": [turn(5), matrix(range(5)[::-1])],
    "D6": [turn(6), matrix(range(6)[::-1])],
    "A4": [matrix([1, 2, 0, 3]), matrix([1, 0, 3, 2])],
    "S4": [swap(4), turn(4)],
    "D10": [turn(10), matrix(range(10)[::-1])],
    "cube": [swap(3), turn(3), flip(3)],
    "S5": [swap(5), turn(5)],
}
# A group, how many copies of its columns there are, and how many other columns.
SHAPES = [
    ("C2", 2, 0), ("C2", 18, 4), ("mirror", 2, 2), ("mirror", 6, 0), ("C3", 3, 1),
    ("C4 in the plane", 3, 0), ("C2 x C2", 4, 0), ("C5", 4, 2), ("S3", 2, 14), ("S3", 12, 4),
    ("C8", 1, 0), ("square", 4, 1), ("D5", 2, 0), ("D6", 4, 0), ("A4", 3, 0), ("S4", 5, 3),
    ("D10", 2, 0), ("cube", 3, 0), ("S5", 1, 25), ("S5", 8, 0),
]  # fmt: skip


def elements(generators):
    """Every product of some integer matrices."""
    identity = np.eye(len(generators[0]), dtype=int)
    seen, queue = {identity.tobytes()}, [identity]
    for element in queue:
        for product in (np.rint(g).astype(int) @ element for g in generators):
            if product.tobytes() not in seen:
                seen.add(product.tobytes())
                queue.append(product)
    return queue


def network(rng, dim):
    """Every unit reads every column."""
    w, b, a = 1.5 * rng.normal(size=(dim, 16)) / dim**0.5, rng.normal(size=16), rng.normal(size=16)
    return lambda x: np.tanh(x @ w + b) @ a


def terms(rng, dim):
    """A curve in each column, and products of two and of three."""
    a, phases = rng.normal(size=dim), rng.uniform(0, 2 * np.pi, dim)
    i, j, k = rng.integers(dim, size=(3, 2 * dim))
    pairs, triples = rng.normal(size=(2, 2 * dim)) / 2
    return lambda x: (
        np.sin(x + phases) @ a
        + (x[:, i] * x[:, j]) @ pairs
        + (np.tanh(x[:, j]) * np.tanh(x[:, k]) * x[:, i[::-1]]) @ triples
    )


def ridges(rng, dim):
    """Kinks, each along three columns."""
    w = np.array(
        [rng.permutation(np.pad(rng.normal(size=3), (0, dim - 3))) for _ in range(2 * dim)]
    )
    b, a = rng.normal(size=(2, 2 * dim))
    return lambda x: np.maximum(x @ w.T + b / 2, 0) @ a


FUNCTIONS = network, terms, ridges


def noisy(rng, y):
    return y + NOISE * y.std() * rng.normal(size=len(y))


def inputs(rng, rows, dim):
    return rng.normal(size=(rows, dim)) if rng.random() < 0.5 else rng.uniform(-2, 2, (rows, dim))


def symmetric(number, seed=0, rows=ROWS):
    """Inputs in shuffled columns, a target, and the elements of the group that keeps it.

    An average can have a larger group by accident, or nearly so. The function is therefore drawn
    again until the obvious wider maps miss it by more than the noise, or the best of 12 is kept.
    """
    rng = np.random.default_rng([seed, number])
    name, copies, others = SHAPES[number]
    size = len(GROUPS[name][0])
    dim = copies * size + others
    shuffle = matrix(rng.permutation(dim))

    def placed(block, on):
        whole = np.eye(dim, dtype=int)
        whole[others:, others:] += np.kron(np.diag(on), block - np.eye(size, dtype=int))
        return shuffle @ whole @ shuffle.T

    group = elements([placed(generator, [1] * copies) for generator in GROUPS[name]])
    blocks = [*GROUPS[name], swap(size), flip(size), matrix(range(size)[::-1])]
    wider = [placed(b, on) for b in blocks for on in [[1] * copies, *np.eye(copies, dtype=int)]]
    wider = [w for w in wider if not any((w == g).all() for g in group)]
    x, draws = inputs(rng, rows, dim), []
    while len(draws) < 12 and not (draws and draws[-1][0] > NOISE):
        function = averaged(FUNCTIONS[(number + seed + len(draws) // 4) % 3](rng, dim), group)
        y = function(x[:100])
        gap = min((np.std(function(x[:100] @ w.T) - y) / y.std() for w in wider), default=1)
        draws.append((gap, function))
    return x, noisy(rng, max(draws, key=lambda draw: draw[0])[1](x)), group


def averaged(function, group):
    return lambda x: sum(function(x @ g.T) for g in group)


def asymmetric(number, seed=0, rows=ROWS):
    """Inputs that are all distributed alike, a target with no symmetry, and the identity."""
    rng = np.random.default_rng([seed, number, 1])
    dim = int(rng.integers(4, 41))
    x = inputs(rng, rows, dim)
    return x, noisy(rng, FUNCTIONS[number % 3](rng, dim)(x)), [np.eye(dim, dtype=int)]


def outcome(found, group):
    """Whether a search found the "whole" group, a "part" of it, or something "false"."""
    members = {element.tobytes() for element in group}
    if any(g.astype(int).tobytes() not in members for g in found.rep_in.generator_matrices()):
        return "false"
    return "whole" if found.rep_in.group.order == len(group) else "part"
