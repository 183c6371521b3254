import numpy as np
import pytest
from scipy.linalg import hadamard

import gequiv as gq
from gequiv.groups.structure.involutions import best_involutions, parts
from tests import oracles

SKEW = oracles.skewed(gq.groups.plane_rotations(4, reflections=True), np.random.default_rng(0))
REPS = {
    "board": (gq.groups.board(8).natural(), 4, 17),
    "board with a centre": (gq.groups.board(3).natural(), 4, 5),
    "torus": (gq.groups.lattice((4, 6)).natural(), 4, 7),
    "ring": (gq.groups.cyclic(8).natural(), 2, 5),
    "S4, where a swap is the wrong start": (gq.groups.symmetric(4).natural(), 4, 2),
    "signed, where -I is the wrong start": (gq.groups.signed_permutations(3).natural(), 4, 1),
    "skew": (SKEW + SKEW, 4, 2),
}
"""A representation, the subgroup's order, and the longest part once a bias's input is added."""


@pytest.mark.parametrize(("rep", "order", "longest"), REPS.values(), ids=REPS)
def test_the_subgroup_acts_on_short_parts_by_signs(rep, order, longest):
    best = best_involutions(rep, rep.group.trivial())
    subgroup, table = best.elements[:, 0], rep.group.multiplication_table()
    assert len(subgroup) == order
    np.testing.assert_array_equal(best.elements, table[best.elements[0]][:, subgroup].T)
    np.testing.assert_array_equal(np.sort(best.elements, axis=None), np.arange(len(table)))

    rep = rep + rep.group.trivial()
    characters, split, join = parts(rep, tuple(subgroup))
    assert split.shape[0] == len(characters) * longest == best.features_each * order - 1
    for matrix, signs in zip(rep.matrices()[subgroup], hadamard(order), strict=True):
        diagonal = np.diag(np.repeat(signs[list(characters)], longest))
        np.testing.assert_allclose(join @ diagonal @ split, matrix, atol=1e-12)


def test_a_group_of_odd_order_has_none():
    rep = gq.groups.lattice((3, 5)).natural()
    assert best_involutions(rep, rep) is None
