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

MAX_WALKED = 64
"""With more inputs or targets than this, only the action on the targets is changed."""
BATCH = 128
MAX_OUTPUTS = 256
MAX_CHANGES = 8
MAX_FLIPS = 200
RELUCTANCE = 0.005
"""What each changed input costs, as a share of the squared gap."""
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
    trial, declared = images.trial, images.g_in
    x = trial.x[some_rows(len(trial.x), ROWS)]
    given = trial.surrogate.each(x).mean(axis=0) @ images.g_out.T
    reluctance = RELUCTANCE * trial.mean(images.gaps).value

    def completed(g_in: sparse.csr_array) -> Images:
        targets = target_action(trial, trial.surrogate.each(x @ g_in.T).mean(axis=0), given)
        return replace(images, g_in=g_in, g_out=targets @ images.g_out)

    def costs(matrices: np.ndarray, rows: int) -> np.ndarray:
        wanted = trial.surrogate.each(np.concatenate(x[:rows] @ matrices.mT)).mean(axis=0)
        wanted = wanted.reshape(len(matrices), -1, len(trial.deviation))
        pairs = pairing_costs(wanted / trial.deviation, given[:rows] / trial.deviation)
        changes = (matrices != declared.toarray()).any(axis=2).sum(axis=1)
        return pairs.min(axis=(0, 3)).mean(axis=1) + reluctance * changes

    yield completed(declared)
    if max(x.shape[1], given.shape[1]) > MAX_WALKED:
        return
    path = [declared.toarray()]
    for _ in range(MAX_CHANGES):
        changed = _changes(path[-1], images, exchanges)
        new = (g for g in changed if not any((g == old).all() for old in path))
        short: list[tuple[float, np.ndarray]] = []
        while batch := list(itertools.islice(new, BATCH)):
            short += zip(costs(np.array(batch), FIRST_ROWS), batch, strict=True)
            short = sorted(short, key=lambda entry: entry[0])[:SHORT_LIST]
        if not short:
            return
        path.append(short[costs(np.array([g for _, g in short]), ROWS).argmin()][1])
        yield completed(sparse.csr_array(path[-1]))


def _changes(g: np.ndarray, images: Images, exchanges: bool) -> Iterator[np.ndarray]:
    """With other signs on an input or on a few cycles, or with two inputs' sources exchanged.

    Undoing a cycle always helps, and would end at the identity, so the weightiest has to remain.
    """
    kept = max(images.cycles or [images.moved], key=lambda cycle: images.trial.effect(cycle).value)
    parts = Generators([images.g_in]).components()
    several = (itertools.combinations(parts, count) for count in range(1, 5))
    flips = map(np.hstack, itertools.islice(itertools.chain(*several), MAX_FLIPS))
    pairs = itertools.combinations(range(len(g)), 2) if exchanges else ()
    changes = itertools.chain(
        ((rows, rows, -1) for rows in [*flips, *range(len(g))]),
        (([a, b], [b, a], sign) for (a, b), sign in itertools.product(pairs, (1, -1))),
    )
    still = np.eye(len(g))[kept]
    for rows, sources, sign in changes:
        changed = g.copy()
        changed[rows] = sign * g[sources]
        if (changed[kept] != still).any():
            yield changed
