"""The generator nearest to a given one that the surrogate would obey: a greedy walk."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy
from scipy import sparse

from gequiv.groups.generators import Generators
from gequiv.symmetry.images import Images
from gequiv.symmetry.trial import Trial, some_rows

MAX_INPUTS = 64
MAX_OUTPUTS = 256
MAX_CHANGES = 12
ROWS = 512
FIRST_ROWS = 32
SHORT_LIST = 24
"""So many of the changes that do best on the first rows are tried on all."""


def nearby(images: Images) -> Iterator[Images]:
    """Generators that the surrogate obeys far better: with other signs, and then other sources."""
    trial = images.trial
    if trial.y.shape[1] > MAX_OUTPUTS:
        return
    gap = trial.mean(images.gaps).value
    for exchanges in (False, True):
        best = images
        for step in _walk(images, exchanges):
            size, least = trial.mean(step.gaps), trial.mean(best.gaps)
            if best is not images and size.value > least.bound(-2):
                break
            if size.value < gap / 4 and step.moved and not trial.is_idle(step.moved):
                best = step
        if best is not images:
            yield best


def target_action(trial: Trial, wanted: np.ndarray, given: np.ndarray) -> sparse.csr_array:
    """The signed permutation that best takes the `given` targets to the `wanted` ones."""
    costs = pairing_costs(wanted / trial.deviation, given / trial.deviation)
    costs[0] -= np.eye(len(costs[0])) * 0.002  # a target stays, unless moving it helps
    _, sources = scipy.optimize.linear_sum_assignment(costs.min(axis=0))
    signs = 1 - 2 * costs.argmin(axis=0)[np.arange(len(sources)), sources]
    return Generators.from_permutations([sources], [signs]).matrices[0]


def pairing_costs(wanted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """(2, ..., wanted, given): the mean squares of their differences, and of their sums."""
    squares = np.square(wanted).mean(axis=-2)[..., None] + np.square(given).mean(axis=0)
    products = 2 * wanted.mT @ given / len(given)
    return np.array([squares - products, squares + products])


def _walk(images: Images, exchanges: bool) -> Iterator[Images]:
    """Each step takes the best change of the inputs, and the action on the targets that suits it.

    It goes on uphill, since a change may help only together with the next, and never turns back.
    """
    trial = images.trial
    rows = some_rows(len(trial.x), ROWS)
    x = trial.x[rows]
    given = trial.surrogate.each(x).mean(axis=0) @ images.g_out.T

    def errors(candidates: list[np.ndarray], count: int) -> np.ndarray:
        moved = (x[:count] @ np.array(candidates).mT).reshape(-1, x.shape[1])
        wanted = trial.surrogate.each(moved).mean(axis=0).reshape(len(candidates), count, -1)
        costs = pairing_costs(wanted / trial.deviation, given[:count] / trial.deviation)
        return costs.min(axis=(0, 3)).mean(axis=1)

    g_in = images.g_in
    seen: set[bytes] = set()
    for _ in range(MAX_CHANGES + 1):
        wanted = trial.surrogate.each(x @ g_in.T).mean(axis=0)
        yield replace(images, g_in=g_in, g_out=target_action(trial, wanted, given) @ images.g_out)
        if x.shape[1] > MAX_INPUTS:
            return
        seen.add(_key(g_in.toarray()))
        changed = [g for g in _changes(g_in.toarray(), images, exchanges) if _key(g) not in seen]
        if not changed:
            return
        short = [
            changed[i] for i in np.argsort(errors(changed, min(len(x), FIRST_ROWS)))[:SHORT_LIST]
        ]
        g_in = sparse.csr_array(short[errors(short, len(x)).argmin()])


def _key(matrix: np.ndarray) -> bytes:
    return (matrix + 0.0).tobytes()


def _changes(g: np.ndarray, images: Images, exchanges: bool) -> Iterator[np.ndarray]:
    """With another sign on an input or a cycle, or with the sources of two inputs exchanged.

    Undoing a cycle always helps, and would end at the identity, so one of them has to remain.
    """
    live = [cycle for cycle in images.cycles if not images.trial.is_idle(cycle)] or [images.moved]
    kept = max(live, key=lambda cycle: images.trial.effect(cycle).value)
    identity = np.eye(len(g))
    changed = []
    for rows in [*images.cycles, *np.arange(len(g))[:, None]]:
        changed.append(g.copy())
        changed[-1][rows] *= -1
    for pair in itertools.combinations(range(len(g)), 2) if exchanges else ():
        for sign in (1, -1):
            changed.append(g.copy())
            changed[-1][list(pair)] = sign * g[list(pair[::-1])]
    return (h for h in changed if (h[kept] != identity[kept]).any())
