"""The automorphisms of a coloured graph, by refinement. They are never listed."""

import numpy as np

from gequiv.groups.orbits import orbit_labels


def automorphisms(colours: np.ndarray, edges: np.ndarray) -> list[list[int]]:
    """Generators of the permutations that keep the colours and the boolean matrix of `edges`.

    Those that keep the most points of a base in place come first.

    >>> path = np.eye(4, k=1, dtype=bool) | np.eye(4, k=-1, dtype=bool)
    >>> automorphisms(np.zeros(4, int), path)
    [[3, 2, 1, 0]]
    """
    (colours,) = _refined(np.array([colours]), edges)
    if (cell := _first_cell(colours)) is None:
        return []
    base, *others = cell
    generators = automorphisms(_singled(colours, base), edges)
    for other in others:
        orbits = orbit_labels(np.array([range(len(colours)), *generators]))
        pair = np.array([_singled(colours, other), _singled(colours, base)])
        if orbits[other] != orbits[base] and (perm := _isomorphism(pair, edges)):
            generators.append(perm)
    return generators


def _isomorphism(pair: np.ndarray, edges: np.ndarray) -> list[int] | None:
    """One with `pair[1, perm] == pair[0]` that keeps the edges. Points stay if they can."""
    first, second = _refined(pair, edges)
    if (np.sort(first) != np.sort(second)).any():
        return None
    if (cell := _first_cell(first)) is None:
        return np.argsort(second)[first].tolist()
    for image in sorted(
        np.flatnonzero(second == first[cell[0]]).tolist(), key=lambda at: at != cell[0]
    ):
        if perm := _isomorphism(
            np.array([_singled(first, cell[0]), _singled(second, image)]), edges
        ):
            return perm
    return None


def _refined(colourings: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Split the colours by those of the neighbours, until none splits. The rows share numbers."""
    count = 0
    while True:
        neighbours = np.sort(np.where(edges, colourings[:, None], -1), axis=2)
        keys = np.concatenate([colourings[..., None], neighbours], axis=2)
        distinct, numbers = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
        colourings = numbers.reshape(colourings.shape)
        if len(distinct) == count:
            return colourings
        count = len(distinct)


def _first_cell(colours: np.ndarray) -> list[int] | None:
    shared = np.flatnonzero(np.bincount(colours)[colours] > 1)
    return np.flatnonzero(colours == colours[shared[0]]).tolist() if len(shared) else None


def _singled(colours: np.ndarray, point: int) -> np.ndarray:
    return np.where(np.arange(len(colours)) == point, colours.max() + 1, colours)
