import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import ReluNet, boundary_hyperplanes, width_lower_bound
from gequiv.theory.expressivity.geometry import points
from tests import oracles
from tests.theory.expressivity import nets
from tests.theory.expressivity.nets import HEXAGON, HEXAGON_LEN, KLEIN, S3


def count(*arrays, **options):
    return len(boundary_hyperplanes(ReluNet(*arrays, **options))[1])


@pytest.mark.parametrize("net", [HEXAGON, HEXAGON_LEN])
def test_the_hexagon_has_three(net):
    normals, offsets = boundary_hyperplanes(net)
    np.testing.assert_allclose(normals, [[1, 0], [0, 1], [0.5**0.5, -(0.5**0.5)]])
    assert offsets.tolist() == [0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_they_are_where_the_slope_changes_along_a_line(seed):
    rng = np.random.default_rng(seed)
    net, planes = nets.random_gen(rng, S3, outputs=2, biases=True)
    normals, offsets = boundary_hyperplanes(net)
    start, step = rng.normal(size=(2, 3))
    crossings = -(net.alpha @ start + net.bias) / (net.alpha @ step)
    before, after = (
        net.feature_function(start + np.outer(crossings + e, step)) for e in (-1e-7, 1e-7)
    )
    bends = np.unique(crossings[np.abs(after - before).max(axis=(1, 2)) > 1e-9].round(8))
    assert len(bends) == planes
    np.testing.assert_allclose(
        np.sort(-(normals @ start + offsets) / (normals @ step)), bends, atol=1e-7
    )


def test_cancelling_zero_and_constant_neurons_give_none():
    assert count([[1, 2], [-3, -6]], [3, -1]) == 0
    assert count([[1, 2], [2, 4], [-1, -2]], [1, 1, -3], [1, 2, -1]) == 0
    assert count([[0, 0], [0, 0], [1, 1]], [1, 1, 0], [0, 5, 0]) == 0
    assert count(np.zeros((0, 2)), np.zeros((0, 1))) == 0


def test_opposite_channels_and_outputs_that_do_not_cancel_give_one():
    assert count([[1, 2], [-1, -2]], [1, 1]) == 1
    assert count([[1, 2], [-1, -2]], [[1e15, 1e-15], [-1e15, 1e-15]]) == 1


def test_slopes_that_agree_at_the_origin_do_not_hide_boundaries():
    alpha = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, -1]]
    assert count(alpha, [1, 1, 1, 1, -1, -1]) == 3


def test_near_parallel_hyperplanes_are_told_apart_down_to_the_tolerance():
    assert [count([[1, 0], [1, angle]], [1, -1]) for angle in (1e-3, 1e-9, 1e-12)] == [2, 2, 0]
    assert count([[1, 0], [1, 1e-12]], [1, -1], tolerance=1e-13) == 2
    assert count([[1, 0], [1, 1e-4]], [1, -1], tolerance=1e-3) == 0


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_parallel_hyperplanes_are_told_apart_in_any_unit(unit):
    offsets = boundary_hyperplanes(
        ReluNet([[1], [-1], [2]], [1, 1, -1], np.array([1, 0, 3]) * unit)
    )[1]
    np.testing.assert_allclose(offsets, [unit, 0, 1.5 * unit])
    assert count([[1], [1]], [1, -1], [1e9, 1e9 + 1]) == 2


def test_rounding_noise_sets_neither_a_sign_nor_an_offset():
    normals, _ = boundary_hyperplanes(ReluNet([[1e-17, -1], [1e-17, 1]], [1, 1], [1e-17, 3e-17]))
    assert normals.tolist() == [[0, 1]]


def test_the_scale_of_a_neuron_does_not_matter():
    net = nets.disguised(HEXAGON_LEN, np.random.default_rng(0), spread=250)
    assert len(boundary_hyperplanes(net)[0]) == 3
    assert count([[1e-100, 0], [0, 1e100]], [1e-20, 1]) == 2


def test_a_tolerance_that_chains_distant_neurons_is_refused():
    angles = np.linspace(0, 3, 400)
    with pytest.raises(gq.InputError, match="smaller tolerance"):
        count(np.column_stack([np.cos(angles), np.sin(angles)]), np.ones(400), tolerance=0.01)


def test_closure_holds_each_image_of_a_point_on_the_hyperplane():
    rng = np.random.default_rng(0)
    rep, net = oracles.skewed(S3, rng), nets.random_net(rng, 1, 3, 1)
    normals, offsets = boundary_hyperplanes(net, closed_under=rep)
    point = np.linalg.lstsq(net.alpha, -net.bias)[0]
    distances = np.abs(nets.elements(rep)[0] @ point @ normals.T + offsets)
    assert len(offsets) == 6
    assert sorted(distances.argmin(axis=1)) == list(range(6))
    assert distances.min(axis=1).max() < 1e-12


def test_closure_of_a_huge_group_works_for_short_orbits_only(monkeypatch):
    rep = gq.groups.symmetric(30).natural()
    assert width_lower_bound(ReluNet(np.eye(30)[:1], [1]), rep) == 30
    monkeypatch.setattr(points, "MAX_CLOSURE_ENTRIES", 10_000)
    with pytest.raises(gq.LimitError, match="narrower net"):
        width_lower_bound(ReluNet([np.arange(30)], [1]), rep)


@pytest.mark.parametrize(
    ("net", "rep", "bounds"),
    [
        (HEXAGON, KLEIN, [3, 3, 6]),
        (HEXAGON_LEN, KLEIN, [3, 3, 6]),
        (ReluNet([[1, 0, 0], [0, -1, 0]], [1, 1]), S3, [2, 3, 3]),
        (ReluNet([[1, -1, 0]], [1]), S3, [1, 3, 6]),
        (ReluNet([[1, -1, 0]], [1], [1]), S3, [1, 6, 6]),
        (ReluNet([[1, 0], [-1, 0]], [1, -1]), KLEIN, [0, 0, 0]),
    ],
)
def test_width_lower_bounds(net, rep, bounds):
    assert [width_lower_bound(net, rep, kind) for kind in ("GN", "GEN", "LEN")] == bounds


def test_unknown_kind():
    with pytest.raises(gq.InputError, match="Did you mean 'LEN'"):
        width_lower_bound(HEXAGON, KLEIN, "len")
