import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gequiv as gq
from gequiv.groups.bases.averages import group_mean
from gequiv.groups.bases.intertwiners import basis
from gequiv.groups.blocks import split_blocks
from tests import oracles


def quadruped():
    perms = [[3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], [*range(6, 12), *range(6)]]
    return gq.Rep.from_permutations(perms, [[-1, 1, 1] * 4, [1, -1, -1] * 4], order=4)


FLIPS = gq.Rep.from_matrices([np.diag([-1, 1, -1, 1]), -np.eye(4)], order=4)
SKEW_C3 = gq.Rep.from_matrices([[[0, -1], [1, -1]]])
BOARD = gq.groups.board(3)
NODES = gq.groups.symmetric(5).natural()
EDGES = NODES.tensor(NODES)


@pytest.mark.parametrize(
    ("rep_in", "rep_out", "weights", "biases"),
    [
        (FLIPS, FLIPS, 8, 0),
        (quadruped(), quadruped(), 36, 3),
        (SKEW_C3, SKEW_C3, 2, 0),
        (BOARD.natural(), BOARD.natural() + BOARD.trivial(), 18, 4),
        (NODES, NODES, 2, 1),
        (EDGES, NODES, 5, 1),
        (EDGES, EDGES, 15, 2),
        (256 * BOARD.regular(), 256 * BOARD.regular(), 524_288, 256),
    ],
)
def test_known_counts(rep_in, rep_out, weights, biases):
    assert gq.intertwiner_dim(rep_in, rep_out) == weights
    assert gq.intertwiner_dim(rep_in.group.trivial(), rep_out) == biases


@pytest.mark.costly
@settings(max_examples=40)
@given(st.integers(0, 2**31))
def test_bases_are_complete_independent_and_equivariant(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep_in, rep_out = oracles.random_rep(group, rng), oracles.random_rep(group, rng)
    assert gq.intertwiner_dim(rep_in, rep_out) == oracles.character_count(rep_in, rep_out)
    source, target = (split_blocks(rep.generators)[0].action for rep in (rep_in, rep_out))
    rows = basis(source, target).rows().toarray()
    assert not len(rows) or np.linalg.matrix_rank(rows) == len(rows)
    maps = rows.reshape(-1, source.dim, target.dim)
    for g, h in zip(source.dense(), target.dense(), strict=True):
        np.testing.assert_allclose(g.T @ maps, maps @ h.T, atol=1e-11)


@settings(max_examples=15)
@given(st.integers(0, 2**31))
def test_group_mean_needs_no_elements(seed):
    rng = np.random.default_rng(seed)
    rep = oracles.random_rep(oracles.random_group(rng), rng)
    x = rng.normal(size=(3, rep.dim))
    wanted = x @ oracles.elements(rep)[0].mean(axis=0).T
    np.testing.assert_allclose(group_mean(rep, x), wanted, atol=1e-11)


def test_a_huge_map_is_refused_with_advice():
    regular = gq.groups.lattice((80, 80)).natural()
    with pytest.raises(gq.LimitError, match="shorter orbits"):
        gq.intertwiner_dim(regular, regular)


@pytest.mark.parametrize("spread", [1e3, 1e5])
def test_features_in_very_different_units(spread):
    space = gq.groups.icosahedral().natural()
    units = np.geomspace(1, spread, 3)
    matrices = units[:, None] * space.generator_matrices() / units
    rep = gq.Rep.from_matrices(matrices, group=space.group)
    assert gq.intertwiner_dim(rep, rep) == gq.intertwiner_dim(rep.tensor(space), rep) == 1
    np.testing.assert_allclose(basis(rep.generators, rep.generators).maps[0], np.eye(3), atol=1e-9)
    with pytest.raises(gq.LimitError, match="more similar units"):
        gq.Rep.from_matrices([[[0, 1e8], [1e-8, 0]]])
