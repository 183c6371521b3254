import pickle

import jax
import numpy as np
import pytest

import gequiv as gq
from gequiv.datasets.synthetic.barron import BarronMeasure, BarronTarget, activate
from tests import oracles

C6 = gq.groups.plane_rotations(6)


def gaussian_neurons(rng, n):
    return rng.normal(size=n), rng.normal(size=(n, 2)), rng.normal(size=n)


def test_function_and_norm_of_weighted_atoms():
    measure = BarronMeasure([2, -1], [[1, -2], [0, 3]], [0.5, -1], probabilities=[1, 3])
    target = BarronTarget(measure, activation="tanh")
    assert target([1.0, 1.0]) == pytest.approx(0.5 * np.tanh(-0.5) - 0.75 * np.tanh(2), rel=1e-14)
    assert target.barron_norm == pytest.approx(np.sqrt(0.25 * 9**2 + 0.75 * 5**2))
    assert target.rep_in.group.order == 1


@pytest.mark.parametrize("skew", [False, True])
def test_symmetrizing_averages_the_function_and_counts_every_image_in_the_norm(skew):
    rep = gq.groups.plane_rotations(3, reflections=True)
    rep = oracles.skewed(rep, np.random.default_rng(1)) if skew else rep
    base = BarronMeasure.from_sampler(gaussian_neurons, 5)
    target = BarronTarget(base.symmetrized(rep), activation="tanh")
    x = target.domain.sample(20)
    expected = oracles.averaged_net(
        base.w, base.b, base.a[:, None], x, rep, rep.group.trivial(), np.tanh
    )
    np.testing.assert_allclose(target(x), expected, atol=1e-13)
    lengths = np.abs(base.w @ oracles.elements(rep)[0]).sum(axis=-1) + np.abs(base.b) + 1
    assert target.barron_norm == pytest.approx(np.sqrt(np.mean((base.a * lengths) ** 2)))
    assert target.measure.symmetrized(rep) is target.measure


def test_a_sampler_approaches_its_integral():
    ramp = BarronMeasure.from_sampler(lambda rng, n: (1, [1], rng.uniform(-1, 0, n)), 20_000)
    x = np.linspace(0, 1, 120)[:, None]  # more rows than one run holds
    np.testing.assert_allclose(BarronTarget(ramp)(x), x**2 / 2, atol=0.006)


def test_neurons_are_drawn_with_their_probabilities():
    a, w, b = BarronMeasure([0, 1, 2], [[0], [1], [2]], [0, 1, 2], [1, 0, 3]).sample(8000, 5)
    np.testing.assert_allclose(np.bincount(a.astype(int)) / 8000, [0.25, 0, 0.75], atol=0.015)
    np.testing.assert_array_equal([w[:, 0], b], [a, a])


def test_a_target_survives_pickling():
    target = BarronTarget(BarronMeasure.from_sampler(gaussian_neurons, 4).symmetrized(C6))
    assert pickle.loads(pickle.dumps(target)).fingerprint == target.fingerprint


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: BarronMeasure([1, 2], np.ones((3, 2)), 0), "w of shape"),
        (lambda: BarronMeasure(np.ones((3, 1)), np.ones((3, 2)), 0), "w of shape"),
        (lambda: BarronMeasure([], np.ones((0, 2)), []), "at least one atom"),
        (lambda: BarronMeasure("a", [1], 0), "takes numbers"),
        (lambda: BarronMeasure(1, [np.nan], 0), "finite"),
        (lambda: BarronMeasure([1, 1], [1], 0, [2, -1]), "not be negative"),
        (lambda: BarronMeasure.from_sampler(lambda rng, n: (1, [1], 0)), "sampler must return"),
        (lambda: BarronMeasure(1, [1], 0).symmetrized(C6), "acts on 2"),
        (
            lambda: BarronMeasure(1, [1] * 12, 0).symmetrized(gq.groups.symmetric(12).natural()),
            "limit",
        ),
        (lambda: BarronTarget(BarronMeasure(1, [1, 0], 0), C6), "declared symmetry"),
        (lambda: BarronTarget(BarronMeasure(1, [1], 0), C6), "1 inputs"),
        (lambda: BarronTarget(np.sin), "Expected a BarronMeasure"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()


def test_relu_by_name_is_jaxs_own():
    z = np.array([[-np.inf, -1.5, -0.0, 0.0], [1e-300, 1 / 3, np.inf, np.nan]])
    np.testing.assert_array_equal(activate("relu", z), activate(jax.nn.relu, z), strict=True)
