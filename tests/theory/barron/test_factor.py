import math

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.data import make_target
from gequiv.theory import BarronMeasure, BarronTarget, Domain, delta, subcube_images
from tests import oracles
from tests.theory.barron import cases
from tests.theory.barron.cases import C4, C6, MIRROR


def grid(target):
    """Midpoints of cells of equal volume."""
    if target.rep_in.dim == 1:
        return (np.arange(-2000, 2000)[:, None] + 0.5) / 2000
    u, v = (part.ravel() for part in np.meshgrid(*[(np.arange(240) + 0.5) / 240] * 2))
    if target.domain.name == "cube":
        return 2 * np.stack([u, v], axis=1) - 1
    return np.sqrt(u)[:, None] * np.stack([np.cos(v * np.pi / 3), np.sin(v * np.pi / 3)], axis=1)


@pytest.mark.parametrize("name", cases.EXPECTED)
def test_reference_cases_on_a_grid(name):
    plain, averaged, mean, supremum = cases.EXPECTED[name]
    target = cases.target(name)
    factor = delta(target, grid(target))
    assert factor.plain_error.value == pytest.approx(plain, rel=1e-3)
    assert factor.averaged_error.value == pytest.approx(averaged, rel=1e-3)
    assert factor.error_ratio.value == pytest.approx(averaged / plain, rel=1e-3)
    assert (factor.mean.value, factor.value) == pytest.approx((mean, supremum), rel=1e-6)


def test_errors_match_the_scatter_over_inputs_and_sampled_atoms():
    def sampler(rng, n):
        return rng.normal(1, 0.3, n), rng.normal(size=(n, 2)), rng.uniform(-1, 0.5, n)

    measures = [BarronMeasure.from_sampler(sampler, 200, s).symmetrized(C4) for s in range(60)]
    factors = [delta(measure, points=256, seed=s) for s, measure in enumerate(measures)]
    for field in ("mean", "error_ratio", "plain_error", "averaged_error"):
        values, errors = np.array([getattr(factor, field) for factor in factors]).T
        assert errors.mean() == pytest.approx(values.std(), rel=0.25)


def test_the_supremums_error_counts_sampled_atoms():
    def sampler(rng, n):
        return 1, [1], rng.uniform(-1, 1, n)

    measures = [BarronMeasure.from_sampler(sampler, 200, s).symmetrized(MIRROR) for s in range(60)]
    values, errors = np.array([delta(measure, [0.5, 0.9]).supremum for measure in measures]).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)


@pytest.mark.parametrize(
    ("masses", "expected"), [([1, 1, 1, 1], 0.25), ([4, 3, 2, 1], 0.625), ([1, 0, 0, 0], np.inf)]
)
def test_disjoint_supports_need_an_invariant_measure_for_the_supremum(masses, expected):
    factor = delta(BarronMeasure(1, C4.orbit([1.0, 1.0]), -1.5, masses), rep=C4)
    assert factor.supremum.value == pytest.approx(expected)
    assert factor.value == pytest.approx(min(1, expected))
    assert factor.mean.value == pytest.approx(0.25, abs=3 * factor.mean.error + 1e-12)


def test_a_fixed_point_makes_the_supremum_one_and_a_kink_through_it_does_not():
    measure = BarronMeasure(1, [5.0, 0.0], -4.5).symmetrized(C6)
    smooth = delta(measure, activation="softplus")
    assert smooth.value == pytest.approx(1, rel=1e-12)
    assert smooth.mean.value < 0.5
    assert delta(BarronMeasure(1, [0.1, -0.1], 0).symmetrized(cases.SWAP)).value == pytest.approx(
        0.5
    )


def test_inputs_may_come_from_a_sampler():
    def circle(rng, n):
        return oracles.rotation(rng.uniform(0, 7, n))[:, 0].T

    measure = BarronMeasure(1, [1.0, 0.0], 1).symmetrized(C4)
    assert delta(measure, circle).value == pytest.approx(2 / 3)  # the origin would give 1


def test_a_subgroup_buys_less():
    half_turn = C6.restrict(C6.group.subgroup([[0, 0, 0]]))
    assert delta(cases.target("C6"), rep=half_turn).value == pytest.approx(1 / 2)


@pytest.mark.parametrize("cell", [[0, 1], [1, 1], [0, 1, 2, 3], [0, 0, 1, 1], [0, 0, 0, 1]])
def test_a_bump_in_one_subcube(cell):
    def bump(x):
        return np.maximum(0, 1 - (2 * (len(cell) * x - cell) - 1) ** 2).prod(axis=1) ** 3

    rep = gq.groups.symmetric(len(cell)).natural()
    factor = delta(bump, "positive_cube", rep=rep)
    assert (factor.value, factor.mean.value) == pytest.approx([1 / subcube_images(cell)] * 2)


@pytest.mark.parametrize("d", [3, 4])
def test_a_ridge_function_cannot_pass_the_middle_binomial(d):
    rep, floor = gq.groups.symmetric(d).natural(), 1 / math.comb(d, d // 2)
    corner = BarronMeasure(1, np.where(np.arange(d) < d // 2, 1, -1), 1 - d // 2)
    assert delta(corner.symmetrized(rep), "positive_cube").value == pytest.approx(floor)
    for w in np.random.default_rng(0).normal(size=(5, d)):
        tip = BarronMeasure(1, w, -0.6 * np.maximum(w, 0).sum() - 0.4 * np.minimum(w, 0).sum())
        assert delta(tip.symmetrized(rep), "positive_cube").value >= floor - 1e-9


@pytest.mark.parametrize("kind", ["averaged", "len"])
def test_a_nets_own_neurons(kind):
    rep = oracles.skewed(C6, np.random.default_rng(0))
    rngs = nnx.Rngs(0)
    if kind == "averaged":
        net = gq.nn.GroupAveragedMLP(rep, 4, activation="tanh", rngs=rngs)
    else:
        net = gq.nn.LEN(rep, [4 * rep.group.regular()], activation="tanh", rngs=rngs)
    (w, b), (a, _) = nnx.jit(gq.to_dense)(net)
    x = Domain("disk", 2).sample(50)
    images = np.einsum("gij,nj->gni", oracles.elements(rep)[0], x)
    units = np.tanh(images @ np.asarray(w, float) + np.asarray(b)) * np.asarray(a)[:, 0]
    above, below = (units.mean(axis=0) ** 2).sum(axis=1), (units[0] ** 2).sum(axis=1)
    factor = delta(net, x)
    assert factor.mean.value == pytest.approx(above.sum() / below.sum(), rel=1e-4)
    assert factor.value == pytest.approx((above / below).max(), rel=1e-4)
    assert "delta, mean" in str(factor)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: delta(make_target("hexagon")), "needs neurons"),
        (lambda: delta(BarronMeasure(1, [1], 0)), "Name one with rep="),
        (lambda: delta(BarronTarget(BarronMeasure(1, [1], 0))), "Name one with rep="),
        (lambda: delta(BarronMeasure(1, [1], -1), rep=MIRROR), "0 / 0"),
        (lambda: delta(cases.target("C6"), "cube"), "does not preserve"),
        (lambda: delta(cases.target("C6"), np.ones((4, 3))), "inputs must be"),
        (lambda: delta(cases.target("C6"), activation="tanh"), "bring their own"),
        (lambda: delta(gq.nn.GroupAveragedMLP(C4, 4, C4, rngs=nnx.Rngs(0))), "one invariant"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
