import numpy as np
import pytest

import gequiv as gq
from gequiv.data import make_target
from gequiv.theory import BarronBounds, BarronMeasure, BarronTarget, sample_network, sampling_error
from tests.theory.barron import cases


@pytest.mark.costly
@pytest.mark.parametrize("name", cases.EXPECTED)
def test_reference_cases_by_drawing_nets(name):
    target = cases.target(name)
    for averaged, expected in zip((False, True), cases.EXPECTED[name], strict=False):
        value, error = sampling_error(target, 8, averaged=averaged, trials=1000, points=8192)
        assert 8 * value == pytest.approx(expected, abs=3 * 8 * error)
        assert error < 0.1 * value


@pytest.mark.parametrize("averaged", [False, True])
@pytest.mark.parametrize("spread", [False, True])
def test_the_measured_nets_are_the_sampled_ones(averaged, spread, x64):
    w = np.concatenate([cases.C4.orbit([1.0, 0.5]), cases.C4.orbit([0.2, -2.0])])
    measure = BarronMeasure(np.repeat([1, -3], 4), w, 0.1)
    measure = measure.symmetrized(cases.C4) if spread else measure
    target = BarronTarget(measure, cases.C4, activation="silu")
    x = target.domain.sample(40, 7)
    nets = [sample_network(target, 3, averaged=averaged, seed=(7, t)) for t in range(4)]
    expected = np.mean([(cases.evaluated(net, x)[0] - target(x)) ** 2 for net in nets])
    measured = sampling_error(target, 3, averaged=averaged, trials=4, points=40, seed=7)
    assert measured.value == pytest.approx(expected, rel=1e-10)


def test_drawn_nets_meet_theorem_1():
    target = cases.target("C4")
    bounds = BarronBounds("relu", target.barron_norm, 2, 1, 8, delta=gq.theory.delta(target).value)
    net, x = sample_network(target, 8), target.domain.sample(500)
    values, norm = cases.evaluated(net, x)
    assert 0 < np.mean((values - target(x)) ** 2) < bounds.approximation().total
    assert norm**2 < 2 * target.barron_norm**2
    assert np.abs(values).max() < bounds.output(norm).total


@pytest.mark.parametrize("function", [sample_network, sampling_error])
def test_refusals(function):
    with pytest.raises(gq.InputError, match="BarronTarget's measure"):
        function(make_target("hexagon"), 4)
    with pytest.raises(gq.InputError, match="width must be"):
        function(cases.target("C2"), 0)
