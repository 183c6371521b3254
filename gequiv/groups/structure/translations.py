"""A lattice's translations, found among a group's elements without listing them.

Random elements only suggest them. What an implementation relies on is checked on every block.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gequiv.groups.blocks import split_blocks
from gequiv.groups.enumerating.sampling import random_elements
from gequiv.groups.generators import Generators
from gequiv.groups.orbits import inverses, orbit_labels

SAMPLES = 1024
"""One element in 48 of a cubic lattice's group is a translation."""
MAX_CANDIDATES = 48


@dataclass(frozen=True)
class Translations:
    """Commuting elements, each of which shifts a periodic lattice along one axis."""

    numbers: tuple[int, ...]
    """Their places among the group's `_samples`."""
    shape: tuple[int, ...]
    """Their orders."""

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@lru_cache(maxsize=64)
def translations(group: Generators) -> Translations | None:
    """As many translations of the group's own features as a short search finds."""
    if not group.is_signed_permutation:
        return None
    blocks = sorted((block.action for block in split_blocks(group)), key=lambda action: -action.dim)
    best = _gathered(blocks, _candidates(blocks[0], len(group)))
    if best.count < blocks[0].dim:
        candidates = _candidates(blocks[0], len(group) + SAMPLES)
        longest = sorted(candidates, key=lambda candidate: -candidate[1])
        options = best, _gathered(blocks, candidates), _gathered(blocks, longest)
        best = max(options, key=lambda option: option.count)
    return best if best.shape else None


@lru_cache(maxsize=512)
def cells(action: Generators, shifts: Translations) -> np.ndarray | None:
    """(cells, sites a cell): a block's sites, with the cells in C order.

    A block that the translations leave alone has one cell. If they flip a sign, or fix only some of
    its sites, the result is None.
    """
    if not action.is_signed_permutation:
        return None
    samples = itertools.islice(enumerate(_samples(action)), max(shifts.numbers) + 1)
    images = {number: sample for number, sample in samples if number in shifts.numbers}
    moves = np.array([images[number][: action.dim] for number in shifts.numbers])
    sites = np.arange(action.dim)
    if (moves == sites).all():
        return sites[None]
    if moves.max() >= action.dim or not all(_commute(a, b) for a in moves for b in moves):
        return None
    labels = orbit_labels(moves)
    if tuple(map(_period, moves)) != shifts.shape or (np.bincount(labels) != shifts.count).any():
        return None
    grid = np.unique(labels, return_index=True)[1]
    for move, period in zip(moves[::-1], shifts.shape[::-1], strict=True):
        steps = [grid]
        for _ in range(period - 1):
            steps.append(move[steps[-1]])
        grid = np.array(steps)
    return grid.reshape(shifts.count, -1)


def _samples(action: Generators) -> Iterator[np.ndarray]:
    """The generators, then random elements, as permutations of the sites and their negatives."""
    points = action.signed_points()
    return itertools.chain(points, random_elements(points))


def _candidates(action: Generators, count: int) -> list[tuple[int, int]]:
    """The number and period of samples that move every site, and commute with some conjugates."""
    points = action.signed_points()
    others = np.vstack([points[:8], *itertools.islice(random_elements(points), 40, 44)])
    conjugators = list(zip(others, inverses(others), strict=True))
    sites = np.arange(action.dim)
    passed: dict[bytes, tuple[int, int]] = {}
    for number, sample in itertools.islice(enumerate(_samples(action)), count):
        if len(passed) == MAX_CANDIDATES:
            break
        moved = sample[: action.dim]
        if (moved == sites).any() or moved.max() >= action.dim or sample.tobytes() in passed:
            continue
        if all(_commute(sample, there[sample[back]]) for there, back in conjugators):
            passed[sample.tobytes()] = number, _period(moved)
    return [candidate for candidate in passed.values() if candidate[1]]


def _gathered(blocks: Sequence[Generators], candidates: Sequence[tuple[int, int]]) -> Translations:
    """Take each candidate in turn that adds an axis."""
    shifts = Translations((), ())
    for number, period in candidates:
        more = Translations((*shifts.numbers, number), (*shifts.shape, period))
        fits = blocks[0].dim % more.count == 0
        if fits and all(cells.__wrapped__(block, more) is not None for block in blocks):
            shifts = more
    return shifts


def _commute(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first[second], second[first])


def _period(move: np.ndarray) -> int:
    """The length of all cycles, or 0 if they differ."""
    lengths = np.bincount(orbit_labels([move]))
    return int(lengths[0]) if (lengths == lengths[0]).all() else 0
