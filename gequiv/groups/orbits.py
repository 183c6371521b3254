"""Orbits of points, and of pairs of points, under permutations."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse


def orbit_labels(moves: Iterable[np.ndarray]) -> np.ndarray:
    """Label the orbits of some maps of n points 0, 1, ... in the order of their smallest points.

    The maps are taken one at a time, so memory does not grow with their number.
    """
    moves = iter(moves)
    first = next(moves)
    size = len(first)
    points = np.arange(size + 1, dtype=np.int32)
    graph = sparse.csr_array((np.ones(size), np.array(first, np.int32), points), (size, size))
    count, labels = sparse.csgraph.connected_components(graph, directed=False)
    del graph
    for move in moves:
        reached = labels[move]
        if (joins := reached != labels).any():
            edges = np.ones(joins.sum(), bool), (labels[joins], reached[joins])
            count, merged = sparse.csgraph.connected_components(
                sparse.csr_array(edges, (count, count)), directed=False
            )
            labels = merged[labels]
    smallest = np.full(count, size, np.int32)
    np.minimum.at(smallest, labels, points[:-1])
    return np.argsort(np.argsort(smallest)).astype(np.int32)[labels]


def pair_move(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What two permutations do to the pairs, of which (i, j) is number `i * len(second) + j`."""
    return np.add.outer(first * len(second), second).ravel()


def permutation_order(perm: np.ndarray) -> int:
    """The least common multiple of the lengths of its cycles."""
    return math.lcm(*np.unique(np.bincount(orbit_labels([perm]))).tolist())


def inverses(perms: np.ndarray) -> np.ndarray:
    """The inverse of each of (count, n) permutations."""
    result = np.empty_like(perms)
    np.put_along_axis(result, perms, np.arange(perms.shape[1], dtype=perms.dtype), axis=1)
    return result


def walk(moves: np.ndarray | Sequence[Sequence[int]], start: int) -> dict[int, tuple[int, int]]:
    """The orbit of `start` in breadth-first order, as point -> (generator, previous point)."""
    targets = np.asarray(moves).T
    tree = {start: (-1, start)}
    queue = [start]
    for point in queue:
        if len(queue) == len(targets):
            break
        for letter, target in enumerate(targets[point].tolist()):
            if target not in tree:
                tree[target] = (letter, point)
                queue.append(target)
    return tree
