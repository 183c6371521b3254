import itertools

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.datasets.splitting.orbits import row_orbits
from tests.datasets.helpers import poker, tic_tac_toe
from tests.oracles import elements, random_group, random_rep


def scattered(x, rep, rng, steps=30):
    """Each row moved by a random product of the generators."""
    x = x.copy()
    for _ in range(steps):
        for generator in range(rep.group.num_generators):
            rows = rng.random(len(x)) < 0.5
            x[rows] = rep.act(x[rows], generator)
    return x


@pytest.mark.parametrize("name", ["board3x3", "C7", "S4", "B3", "flips4", "torus2x3"])
def test_all_small_patterns_against_the_least_image(name):
    rep = gq.groups.named(name).natural()
    values = (0.0, 1.0) if rep.dim > 7 else (-1.0, 0.0, 1.0)
    x = np.array(list(itertools.product(values, repeat=rep.dim)))
    least = (np.einsum("gij,nj->gni", elements(rep)[0], x) @ 4.0 ** np.arange(rep.dim)).min(axis=0)
    assert np.array_equal(row_orbits(x, rep), pd.factorize(least)[0])


@pytest.mark.parametrize("name", ["S40", "B12", "lattice8x8", "S2000"])
def test_large_groups(name):
    rng, rep = np.random.default_rng(0), gq.groups.named(name).natural()
    x = rng.integers(-9, 9, (30, rep.dim)).astype(float)
    labels = row_orbits(np.vstack([x, scattered(x, rep, rng)]), rep)
    assert labels.tolist() == 2 * list(range(30))


@pytest.mark.parametrize("seed", range(5))
def test_matrix_groups_with_rounded_copies(seed):
    rng = np.random.default_rng(seed)
    rep = random_rep(random_group(rng), rng)
    x = 1e-8 * rng.normal(size=(200, rep.dim))
    copies = scattered(x, rep, rng)
    if not rep.is_signed_permutation:
        copies = copies.round(12)
    assert row_orbits(np.vstack([x, copies]), rep).tolist() == 2 * list(range(200))


def test_a_matrix_group_too_large_to_list():
    group = gq.groups.symmetric(12) * gq.groups.cyclic(3)
    rep = group.lift(group.factors[0].natural()) + group.lift(gq.groups.plane_rotations(3))
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 14))
    assert row_orbits(np.vstack([x, scattered(x, rep, rng)]), rep).tolist() == 2 * list(range(20))


def test_a_dense_path_is_not_one_orbit():
    x = np.linspace([1, 0.1], [2, 0.3], 20_000)
    assert np.bincount(row_orbits(x, gq.groups.plane_rotations(5))).max() <= 40


@pytest.mark.parametrize(("loader", "count"), [(tic_tac_toe, 138), (poker, 22_602)])
def test_published_counts_and_no_orbit_in_two_parts(real_data, loader, count):
    dataset = loader(real_data)
    parts = [part[0] for part in (dataset.pool, dataset.validation, dataset.test)]
    assert row_orbits(np.vstack(parts), dataset.rep_in).max() + 1 == count
    assert sum(row_orbits(x, dataset.rep_in).max() + 1 for x in parts) == count


@pytest.mark.parametrize("columns", [1, 2])
def test_dense_rows_are_no_rounded_copies(columns):
    x = np.random.default_rng(0).normal(size=(3000, columns))
    assert row_orbits(x, gq.groups.cyclic(1).trivial(columns)).max() == 2999
