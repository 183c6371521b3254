import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import (
    ReluNet,
    boundary_hyperplanes,
    classify_net,
    lift,
    merge_orbits,
    to_len,
    width_lower_bound,
)
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import FLIP, HEXAGON, KLEIN, NON_ABELIAN, S3, SWAP


@pytest.mark.costly
@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize("name", NON_ABELIAN)
def test_to_len_on_random_gens_with_cancelling_pairs(name, skew):
    for seed in range(8):
        rng = np.random.default_rng([seed, skew, *name.encode()])
        rep = oracles.skewed(NON_ABELIAN[name], rng) if skew else NON_ABELIAN[name]
        net, planes = nets.random_gen(rng, rep, outputs=1 + 2 * (seed % 2), biases=seed % 4 > 1)
        assert len(boundary_hyperplanes(net, closed_under=rep)[0]) == planes
        for given, accuracy in [(net, 1e-11), (nets.rounded(net), 2e-4)]:
            result = to_len(given, rep)
            nets.assert_same_function(result, net, rep.dim, accuracy)
            nets.assert_closed(result, rep)
            assert classify_net(result, rep).kind == "LEN"
            assert width_lower_bound(net, rep, "LEN") <= result.width
            assert result.width <= net.width + planes <= 2 * net.width


def test_the_hexagon_needs_twice_the_width():
    result = to_len(HEXAGON, KLEIN)
    assert [len(orbit) for orbit in classify_net(result, KLEIN).hidden.orbits()] == [4, 2]
    nets.assert_same_function(result, HEXAGON, 2)


@pytest.mark.parametrize("m", [3, 5, 7])
def test_odd_dihedral_nets_reach_the_bound(m):
    angles = 2 * np.pi * np.arange(m) / m
    net = ReluNet(np.column_stack([np.cos(angles), np.sin(angles)]), np.ones(m))
    assert to_len(net, gq.groups.plane_rotations(2 * m, reflections=True)).width == 2 * m


def test_cancelling_pairs_defeat_merging_but_not_to_len():
    net = ReluNet([[1, 2, 4], [-1, -2, -4], [0, -1, -3], [0, 1, 3]], [1, -1, 1, -1])
    assert (merge_orbits(net, S3).width, to_len(net, S3).width) == (24, 2)
    nets.assert_same_function(to_len(net, S3), lambda x: x.sum(axis=1, keepdims=True), 3)


def test_to_len_drops_what_computes_a_constant():
    net = ReluNet([[0, 0], [0, 0], [1, 2], [3, 1], [6, 2]], [2, 7, 0, 2, -1], [3, -1, 0, 1, 2], 1)
    result = to_len(net, KLEIN)
    assert (result.width, result([5, -3]).tolist()) == (0, [7])


def test_to_len_refuses_a_net_that_is_not_invariant():
    with pytest.raises(gq.InputError, match="not invariant.*neuron 0.*not closed.*merge_orbits"):
        to_len(ReluNet([[1, 0]], [1]), KLEIN)
    with pytest.raises(gq.InputError, match="not invariant.*linear part"):
        to_len(ReluNet([[1, 0], [-1, 0]], [1, -1]), SWAP)
    with pytest.raises(gq.InputError, match="gap of 5e-08, against a tolerance of 1e-10"):
        to_len(ReluNet(np.eye(2), [1, 1 + 1e-7]), SWAP)


@pytest.mark.parametrize(
    ("inputs", "outputs"), [(1e-9, 1e100), (1e9, 1e-100), (1, [1e12, 1, 1e-12])]
)
def test_to_len_in_extreme_units(inputs, outputs):
    rng = np.random.default_rng(3)
    net, planes = nets.random_gen(rng, S3, outputs=3, biases=True)
    assert planes
    scaled = ReluNet(net.alpha / inputs, net.beta * outputs, net.bias, net.output_bias * outputs)
    result = to_len(nets.disguised(scaled, rng, spread=100), S3)
    assert result.width == to_len(net, S3).width
    nets.assert_same_function(result, scaled, 3, scale=inputs)


def test_features_in_very_different_units():
    units = np.array([1e-4, 1, 1e4])
    matrices = units[:, None] * S3.generator_matrices() / units
    rep = gq.Rep.from_matrices(matrices, group=S3.group, check=False)
    net, planes = nets.random_gen(np.random.default_rng(3), S3, outputs=1, biases=True)
    scaled = nets.rounded(ReluNet(net.alpha / units, net.beta, net.bias, net.output_bias))
    assert width_lower_bound(scaled, rep) == planes > 0
    nets.assert_same_function(to_len(scaled, rep), scaled, 3, 1e-5, scale=units)


def test_a_basis_so_skewed_that_rounding_swamps_the_tolerance_is_refused():
    change = oracles.rotation(1) * [1, 1e5] @ oracles.rotation(2)
    matrices = change @ NON_ABELIAN["D5"].generator_matrices() @ np.linalg.inv(change)
    rep = gq.Rep.from_matrices(matrices, group=NON_ABELIAN["D5"].group, check=False)
    with pytest.raises(gq.InputError, match="nearer to orthogonal"):
        merge_orbits(HEXAGON, rep)


@pytest.mark.parametrize("name", ["S3", "D5", "T+1"])
def test_channels_at_every_distance_from_a_mirror_or_an_axis(name):
    """Training draws channels towards fixed vectors, so some gaps land on the tolerance itself."""
    rng, rep = np.random.default_rng(0), NON_ABELIAN[name]
    (matrices,) = nets.elements(rep)
    for distance in np.geomspace(1e-6, 1e-4, 25):
        g = matrices[rng.integers(1, len(matrices))]
        fixed = sum(np.linalg.matrix_power(g, n) for n in range(len(matrices))) / len(matrices)
        centre = rng.normal(size=rep.dim) @ fixed
        alpha = centre + rng.normal(size=rep.dim) * distance * (np.linalg.norm(centre) + 1e-3)
        net = ReluNet([alpha], [1], [0.3])
        lifted = nets.rounded(lift(net, rep))
        assert classify_net(lifted, rep).kind == "LEN"
        for result in (to_len(lifted, rep), merge_orbits(nets.rounded(net), rep)):
            assert result.width <= lifted.width
            nets.assert_closed(result, rep)
            nets.assert_same_function(result, lifted, rep.dim, 3e-5)


def test_a_gap_that_rounding_puts_on_both_sides_of_the_tolerance():
    rep = NON_ABELIAN["D5"]
    for angle in 5e-6 + np.linspace(-2e-8, 2e-8, 9):
        lifted = nets.rounded(lift(ReluNet([[1, angle]], [1]), rep))
        assert classify_net(lifted, rep).kind == "LEN"
        assert to_len(lifted, rep).width in (5, 10)


@pytest.mark.parametrize("average", [lift, merge_orbits])
@pytest.mark.parametrize("seed", range(4))
def test_the_lift_is_a_len_that_computes_the_group_average(seed, average):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    rep_in = oracles.skewed(group.natural() + group.natural().determinant(), rng)
    rep_out = oracles.skewed(group.natural() + group.trivial(), rng)
    net = nets.random_net(rng, 3, rep_in.dim, rep_out.dim)
    result = average(net, rep_in, rep_out)
    nets.assert_same_function(result, nets.average(net, rep_in, rep_out), rep_in.dim)
    assert result.width == 3 * group.order
    assert classify_net(result, rep_in, rep_out).hidden == 3 * group.regular()


def test_merging_joins_orbits_and_shortens_them():
    alpha = [
        [1, 2, 3],
        [6, 2, 4],
        [1, 0, 0],
        [0, 0, -1],
        [2, 2, 2],
        [0, 0, 0],
        [1, 1, 5],
        [5, 1, 1],
    ]
    net = ReluNet(alpha, [1, 1, 1, 1, 1, 1, 1, -1], [1, 2, 0, 0, 0, 1, 0, 0])
    merged = merge_orbits(net, S3)
    assert [len(orbit) for orbit in classify_net(merged, S3).hidden.orbits()] == [6, 3, 3, 1]
    nets.assert_same_function(merged, nets.average(net, S3), 3)


def test_merging_drops_an_orbit_whose_stabiliser_negates_the_output():
    assert merge_orbits(ReluNet([[1, 1, 0]], [1], None, 3), S3, S3.group.sign()).width == 0


def test_moving_outputs_can_need_more_than_twice_the_width():
    rep = gq.groups.plane_rotations(5)
    identity = ReluNet(np.vstack([np.eye(2), -np.eye(2)]), np.vstack([np.eye(2), -np.eye(2)]))
    assert classify_net(identity, rep, rep).kind == "GEN"
    merged = merge_orbits(ReluNet([[1, 0], [-1, 0]], [[2, 0], [-2, 0]]), rep, rep)
    assert merged.width == 10
    nets.assert_same_function(merged, identity, 2)


def test_groups_too_large_to_list():
    rep = gq.groups.symmetric(40).natural()
    merged = merge_orbits(ReluNet(np.eye(40)[:1], [40]), rep)
    nets.assert_same_function(merged, lambda x: np.maximum(x, 0).sum(axis=1, keepdims=True), 40)
    pairs = ReluNet(np.vstack([np.eye(40), -np.eye(40)]), np.repeat([1, -1], 40))
    assert to_len(pairs, rep).width == 2
    with pytest.raises(gq.LimitError, match="listed"):
        lift(merged, rep)
    with pytest.raises(gq.LimitError, match="narrower net"):
        lift(ReluNet(np.ones((4000, 7)), np.ones(4000)), gq.groups.symmetric(7).natural())


def test_averaging_lowers_the_risk_by_the_distance_that_it_moves():
    rng = np.random.default_rng(0)
    x, net = KLEIN.orbit(rng.normal(size=(50, 2))), nets.random_net(rng, 4, 2, 1)
    f, averaged, s = net(x), lift(net, KLEIN)(x), HEXAGON(x)
    gain = np.square(f - s).mean() - np.square(averaged - s).mean()
    assert gain == pytest.approx(np.square(f - averaged).mean())


def test_averaging_can_raise_the_risk_without_the_hypotheses():
    lifted = lift(ReluNet([[1, 0]], [1]), KLEIN)
    assert (lifted([1, 1]) - HEXAGON([1, 1])) ** 2 == pytest.approx(0.25)
    shear = gq.Rep.from_matrices([[[1, 4], [0, -1]]], group=FLIP.group)
    constant = ReluNet([[0]], [[0, 0]], output_bias=[0, 1])
    assert np.square(lift(constant, FLIP, shear)([1])).sum() == pytest.approx(4)
