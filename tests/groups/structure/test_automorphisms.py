import itertools

import numpy as np
import pytest

from gequiv.groups.structure.automorphisms import automorphisms
from tests.symmetry.made_up import elements, matrix


def generated(colours, edges):
    generators = [matrix(perm) for perm in [range(len(edges)), *automorphisms(colours, edges)]]
    return {tuple(element.argmax(axis=1)) for element in elements(generators)}


@pytest.mark.parametrize("seed", range(20))
def test_beside_trying_every_permutation(seed):
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((6, 6)) < rng.uniform(0.1, 0.9), 1)
    edges, colours = edges | edges.T, rng.integers(1 + seed % 2, size=6)
    perms = map(np.array, itertools.permutations(range(6)))
    assert generated(colours, edges) == {
        tuple(p) for p in perms if (colours[p] == colours).all() and (edges[p][:, p] == edges).all()
    }


def test_rings_whose_points_all_look_alike():
    edges = matrix([1, 2, 0, 4, 5, 3, 7, 8, 9, 10, 11, 6]) > 0
    assert len(generated(np.zeros(12, int), edges | edges.T)) == 6 * 6 * 2 * 12
