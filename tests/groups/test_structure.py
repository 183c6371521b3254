"""Recognition of sets and lattices. It may miss a structure, but must never claim a wrong one."""

import itertools
from functools import reduce

import numpy as np
import pytest

import gequiv as gq
from gequiv.groups import generated
from gequiv.groups.bases.pairs import OrbitBasis
from gequiv.groups.blocks import split_blocks
from gequiv.groups.structure.translations import cells, translations
from gequiv.groups.structure.tuples import as_tuples


def power(rep, exponent):
    return reduce(gq.Rep.tensor, [rep] * exponent)


def matrix(*sides):
    factors = [gq.groups.symmetric(side) for side in sides]
    group = gq.groups.direct_product(*factors)
    return reduce(gq.Rep.tensor, (group.lift(f.natural(), i) for i, f in enumerate(factors)))


def retyped(rep, seed=0):
    """The same moves as plain generators: other ones, on shuffled features."""
    rng, perms = np.random.default_rng(seed), rep.generators.perms.copy()
    for first, second in (rng.permutation(len(perms))[:2] for _ in range(20)):
        perms[first] = perms[first][perms[second]]
    shuffle = rng.permutation(rep.dim)
    return gq.Rep.from_permutations(np.argsort(shuffle)[perms[:, shuffle]])


def actions(rep):
    return [block.action for block in split_blocks(rep.generators)]


def shapes(rep):
    structures = map(as_tuples, actions(rep))
    return {tuples and tuple(sorted(tuples.shape)) for tuples in structures}


def orbits_of_pairs(source, target):
    """Each orbit's first pair and size, by following the generators from one pair after another."""
    seen, orbits = set(), []
    for pair in itertools.product(range(source.dim), range(target.dim)):
        if pair not in seen:
            seen.add(pair)
            orbit = [pair]
            for i, j in orbit:
                images = set(zip(source.perms[:, i], target.perms[:, j], strict=True))
                orbit += images - seen
                seen |= images
            orbits.append((pair[0] * target.dim + pair[1], len(orbit)))
    return orbits


def assert_true_orbits(rep):
    for source, target in itertools.product(actions(rep), repeat=2):
        basis = OrbitBasis(source, target)
        orbits = list(zip(basis.anchors, basis.counts, strict=True))
        assert orbits == orbits_of_pairs(source, target)


SETS = {
    "pairs of 3": (power(gq.groups.symmetric(3).natural(), 2), {(3,), (3, 3)}),
    "pairs of 4": (power(gq.groups.symmetric(4).natural(), 2), {(4,), (4, 4)}),
    "pairs of 9": (power(gq.groups.symmetric(9).natural(), 2), {(9,), (9, 9)}),
    "pairs under A8": (power(gq.groups.alternating(8).natural(), 2), {(8,), (8, 8)}),
    "triples of 5": (power(gq.groups.symmetric(5).natural(), 3), {(5,), (5, 5), (5, 5, 5)}),
    "cards": (matrix(5, 4), {(4, 5)}),
    "a square matrix": (matrix(8, 8), {(8, 8)}),
    "three axes": (matrix(2, 3, 9), {(2, 3, 9)}),
    "pairs of a matrix": (power(matrix(4, 5), 2), {(4, 5), (4, 4, 5), (4, 5, 5), (4, 4, 5, 5)}),
}


@pytest.mark.parametrize(("rep", "wanted"), SETS.values(), ids=SETS)
def test_sets_are_recognised_however_they_are_typed(rep, wanted):
    assert shapes(rep) == shapes(retyped(rep)) == wanted
    assert_true_orbits(retyped(rep))


def test_every_size_is_recognised_from_a_swap_and_a_cycle():
    for n in [*range(2, 60), 128, 1000, 2310]:
        assert shapes(gq.groups.symmetric(n).natural()) == {(n,)}


def test_neighbours_swaps_are_recognised():
    assert shapes(gq.Rep.from_cycles([[(i, i + 1)] for i in range(99)])) == {(100,)}


M12 = [
    [range(11)],
    [(2, 6, 10, 7), (3, 9, 4, 5)],
    [(0, 11), (1, 10), (2, 5), (3, 7), (4, 8), (6, 9)],
]
NEAR_MISSES = {
    "M12, which is 5-transitive": (M12, 95_040),
    "PGL(2, 7)": ([[range(7)], [(1, 3, 2, 6, 4, 5)], [(0, 7), (1, 6), (2, 3), (4, 5)]], 336),
    "A5": ([[range(3)], [range(5)]], 60),
    "a wreath": ([[(0, 1)], [range(4)], [(0, 4), (1, 5), (2, 6), (3, 7)]], 1152),
    "a ring": ([[range(9)], [(1, 8), (2, 7), (3, 6), (4, 5)]], 18),
}


@pytest.mark.parametrize(("cycles", "order"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_is_no_set(cycles, order):
    rep = gq.Rep.from_cycles(cycles, order=order)
    assert shapes(rep) == {None}


TIED = {
    "two copies of one set": [[(0, 1), (12, 15)], [range(9), (9, 12, 15, 10, 13, 16, 11, 14, 17)]],
    "equal parities": [[(0, 1), (4, 5)], [range(4), (4, 5)], [(4, 5, 6)]],
    "S4 and its quotient S3": [[(0, 1), (5, 6)], [range(4), (4, 6)]],
    "S6 and its twin": [[(0, 1), (6, 7), (8, 9), (10, 11)], [range(6), (6, 7, 8), (9, 10)]],
    "a set and its parity": [[(0, 1), (9, 10)], [range(9)]],
}


@pytest.mark.parametrize("cycles", TIED.values(), ids=TIED)
def test_sets_that_are_tied_together_get_their_true_orbits(cycles):
    rep = gq.Rep.from_cycles(cycles)
    assert_true_orbits(rep + power(rep, 2))


@pytest.mark.parametrize("seed", range(12))
def test_random_groups_get_their_true_orbits(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(2, 5, 2)
    perms = [[*rng.permutation(m), *(m + rng.permutation(n))] for _ in range(2)]
    assert_true_orbits(power(gq.Rep.from_permutations([*perms, [1, 0, *range(2, m + n)]]), 2))


def test_recognition_neither_lists_a_group_nor_finds_its_order(monkeypatch):
    monkeypatch.setattr(generated, "_listed", None)
    monkeypatch.setattr(generated, "unlisted_order", None)
    rep = gq.Rep.from_cycles([[(0, 1)], [range(7001)]])
    assert gq.intertwiner_dim(rep, rep) == 2
    ring = gq.Rep.from_cycles([[range(7001)]])
    assert translations(ring.generators).shape == (7001,)
    assert translations(rep.generators) is None


LATTICES = {
    "chain": gq.groups.dihedral(30),
    "square": gq.groups.lattice((6, 6), point_group=True),
    "oblong": gq.groups.lattice((4, 6), point_group=True),
    "triangular": gq.groups.lattice((5, 5), point_group=True, kind="triangular"),
    "cubic": gq.groups.lattice((3, 3, 3), point_group=True),
}


@pytest.mark.parametrize("group", LATTICES.values(), ids=LATTICES)
def test_all_translations_are_found_however_they_are_typed(group):
    for sites in (group.natural(), retyped(group.natural())):
        shifts = translations(sites.generators)
        (action,) = actions(sites)
        grid = cells(action, shifts).reshape(shifts.shape)
        elements = set(map(tuple, gq.Rep(sites.group, action).orbit(np.arange(sites.dim))))
        for axis in range(grid.ndim):
            assert tuple(np.roll(grid, 1, axis).ravel()[np.argsort(grid.ravel())]) in elements


def test_a_block_that_only_some_translations_move_has_no_cells():
    group = gq.groups.lattice((4, 4))
    shifts, stripes = translations(group.generators), group.cosets(group.subgroup([[0]]))
    assert cells(stripes.generators, shifts) is None
    assert cells(group.sign([-1, 1]).generators, shifts) is None
    assert cells(group.trivial().generators, shifts).shape == (1, 1)
