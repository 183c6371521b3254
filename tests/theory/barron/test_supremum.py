import math

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.theory import BarronMeasure, Domain, delta, delta_supremum
from tests import oracles
from tests.theory.barron import cases
from tests.theory.barron.cases import C4, C6

S3 = gq.groups.symmetric(3).natural()


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_reference_cases(name):
    worst = delta_supremum(cases.target(name), points=512)
    assert worst.supremum == worst.value == pytest.approx(cases.EXPECTED[name][3], rel=1e-12)


def test_a_support_that_barely_meets_the_fixed_diagonal_is_found():
    w = np.r_[np.ones(4), -0.2]
    measure = BarronMeasure(1, w, -0.8 * w.sum())
    worst = delta_supremum(measure, "cube", rep=gq.groups.symmetric(5).natural(), points=64)
    assert worst.supremum == 1


@pytest.mark.parametrize("invariant", [True, False])
def test_no_measure_exceeds_it_and_one_reaches_it(invariant):
    rng = np.random.default_rng(0)
    rep = oracles.skewed(S3, rng)
    w, b, x = rng.normal(size=(5, 3)), rng.normal(size=5), rng.normal(size=(40, 3))
    psi = np.tanh(np.einsum("mi,gij,nj->nmg", w, oracles.elements(rep)[0], x) + b[:, None])

    def ratios(masses):
        """At each row, for masses on (neurons, images)."""
        return psi.mean(axis=2) ** 2 @ masses.sum(axis=1) / (psi**2 * masses).sum(axis=(1, 2))

    measure = BarronMeasure(rng.normal(size=5), w, b).symmetrized(rep)
    worst = delta_supremum(measure, x, activation="tanh", invariant=invariant)
    shape = (5, 1 if invariant else 6)
    alone = [ratios(masses.reshape(shape) * np.ones(6)) for masses in np.eye(math.prod(shape))]
    mixed = [ratios(rng.exponential(size=shape) ** 4 * np.ones(6)) for _ in range(200)]
    by_row = np.reshape(alone, (*shape, len(x))).max(axis=1)
    np.testing.assert_allclose(worst.by_neuron, by_row.max(axis=1), rtol=1e-9)
    assert np.max(mixed) <= worst.supremum * (1 + 1e-9)
    neuron, row = np.unravel_index(by_row.argmax(), by_row.shape)
    assert (worst.neuron, worst.x.tolist()) == (neuron, x[row].tolist())


def test_disjoint_supports_give_a_quarter_for_invariant_measures_only():
    uneven = BarronMeasure(1, C4.orbit([1.0, 1.0]), -1.5, [4, 3, 2, 1])
    assert delta_supremum(uneven, rep=C4).supremum == pytest.approx(0.25)
    free = delta_supremum(uneven, rep=C4, invariant=False)
    assert (free.supremum, free.value) == (np.inf, 1)


def test_a_measure_that_is_not_symmetrized_offers_only_its_own_atoms():
    neuron, x = BarronMeasure(1, [1.0], 2.0), [0.5]  # 2.5 there, and 1.5 at its image
    alone = delta_supremum(neuron, x, rep=cases.MIRROR, invariant=False)
    both = delta_supremum(neuron.symmetrized(cases.MIRROR), x, invariant=False)
    assert (alone.supremum, both.supremum) == pytest.approx((4 / 2.5**2, 4 / 1.5**2))


def test_one_rare_neuron_that_is_alive_at_a_fixed_point_makes_it_one():
    measure = BarronMeasure(1, [1.0, 0.0], [-0.9, 1e-3], [1, 1e-9]).symmetrized(C6)
    worst = delta_supremum(measure)
    assert worst.by_neuron == pytest.approx([1 / 6, 1])
    assert worst.x == pytest.approx([0, 0], abs=1e-12)
    assert str(worst).startswith("delta* = 1, for neuron 1")
    assert delta_supremum(measure, activation="sigmoid").by_neuron.tolist() == [1, 1]


@pytest.mark.parametrize("domain", ["cube", "positive_cube"])
@pytest.mark.parametrize("dim", [3, 4, 5])
def test_a_neuron_in_a_corner_gains_only_the_number_of_such_corners(dim, domain):
    """Random rows miss supports this small."""
    w = np.random.default_rng(dim).normal(size=(20, dim))
    tops = (np.abs(w) if domain == "cube" else np.maximum(w, 0)).sum(axis=1)
    rep = gq.groups.symmetric(dim).natural()
    worst = delta_supremum(BarronMeasure(1, w, 1e-4 - tops), domain, rep=rep, points=64)
    assert worst.by_neuron == pytest.approx([1 / math.comb(dim, j) for j in (w > 0).sum(axis=1)])
    assert worst.by_neuron.min() == pytest.approx(1 / math.comb(dim, dim // 2))


def test_a_tiny_cap_of_the_disk_is_found():
    cap = BarronMeasure(1, [3.0, 4.0], 1e-6 - 5).symmetrized(C6)
    assert delta_supremum(cap, points=64).supremum == pytest.approx(1 / 6)


@pytest.mark.parametrize(("cell", "images"), [([0, 0, 1, 1], 6), ([0, 1, 2, 2], 12)])
def test_a_bump_on_a_subcube(cell, images):
    def bump(x):
        return (np.floor(3 * x) == cell).all(axis=1)

    rep = gq.groups.symmetric(4).natural()
    worst = delta_supremum(bump, "positive_cube", rep=rep, points=512)
    assert worst.supremum == pytest.approx(1 / images)


def test_it_bounds_the_delta_of_a_net():
    net = gq.nn.GroupAveragedMLP(C4, 8, rngs=nnx.Rngs(0))
    x = Domain("cube", 2).sample(50)
    worst = delta_supremum(net, x)
    assert worst.by_neuron.shape == (8,)
    assert delta(net, x).supremum.value < worst.supremum <= 1


def test_neurons_that_do_not_count_have_no_ratio():
    measure = BarronMeasure([1, 1, 0, 1], [1.0, 1.0], [-1.5, -3, 1, 1], [1, 1, 1, 0])
    worst = delta_supremum(measure, rep=C4)
    np.testing.assert_allclose(worst.by_neuron, [0.25, np.nan, np.nan, np.nan])
    assert worst.supremum == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (BarronMeasure(1, [1.0, 1.0], -3), {"rep": C4}, "0 / 0"),
        (BarronMeasure(1, [1.0, 1.0], 0), {}, "Name one with rep="),
        (BarronMeasure(1, [1.0, 1.0], 0), {"rep": C6, "inputs": "cube"}, "does not preserve"),
        ("relu", {"rep": C4}, "needs neurons"),
    ],
)
def test_refusals(source, options, words):
    with pytest.raises(gq.InputError, match=words):
        delta_supremum(source, **options)
