import itertools

import numpy as np
import pytest
from scipy.optimize import linprog

import gequiv as gq
from gequiv.theory import BarronMeasure, delta, disjoint_bias, subcube_images
from tests import oracles
from tests.theory.barron.cases import C4, C6, MIRROR, SWAP


def test_closed_forms():
    assert disjoint_bias([2.0], MIRROR) == 0
    assert disjoint_bias([1.0, 1.0], SWAP) == np.inf
    for w in np.random.default_rng(0).normal(size=(5, 2)):
        assert disjoint_bias(w, C4) == pytest.approx(-(w @ w) / np.abs(w).sum())
        assert disjoint_bias(w, C4) >= -np.abs(w).max()
        for n in (3, 6, 32):
            expected = -np.linalg.norm(w) * np.cos(np.pi / n)
            assert disjoint_bias(w, gq.groups.plane_rotations(n), "disk") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("group", "domain", "low"), [("O", "cube", -1), ("S4", "positive_cube", 0)]
)
def test_cubes_against_linear_programming(group, domain, low):
    rep = gq.groups.named(group).natural()
    w = np.random.default_rng(1).normal(size=rep.dim)
    box = [(low, 1)] * rep.dim + [(None, None)]
    heights = [
        -linprog([0] * rep.dim + [-1], [[*-w, 1], [*-w @ g, 1]], [0, 0], bounds=box).fun
        for g in oracles.elements(rep)[0][1:]
    ]
    assert disjoint_bias(w, rep, domain) == pytest.approx(-max(heights))


@pytest.mark.parametrize(("rep", "w"), [(C4, [3.0, 1.0]), (C6, [0.6, 0.8])])
def test_delta_leaves_its_floor_just_past_the_bias(rep, w):
    edge, floor = disjoint_bias(w, rep), 1 / rep.group.order
    at, past = (delta(BarronMeasure(1, w, b).symmetrized(rep)).value for b in (edge, 0.95 * edge))
    assert at == pytest.approx(floor)
    assert past > 1.5 * floor


@pytest.mark.parametrize("cell", [[0], [0, 1, 2], [1, 1, 0], [0, 0, 1, 1, 2, 2], [3, 3, 3, 1, 1]])
def test_subcube_images_by_listing(cell):
    assert subcube_images(cell) == len(set(itertools.permutations(cell)))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: disjoint_bias([1, 0], C6, "cube"), "does not preserve"),
        (lambda: disjoint_bias([1, 0], C6, "gaussian"), "cube or a ball"),
        (lambda: disjoint_bias([1, 0, 0], C6), "w must be"),
        (lambda: subcube_images(3), "lists a position"),
        (lambda: subcube_images([0.5]), "whole number"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
