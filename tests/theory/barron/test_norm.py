import numpy as np
import pytest
from scipy.optimize import linprog, minimize_scalar

import gequiv as gq
from gequiv.data import make_target
from gequiv.theory import BarronMeasure, BarronTarget, Domain, barron_norm
from tests import oracles
from tests.theory.barron.cases import C4, MIRROR

POINTS = 256  # the same everywhere, so that tests share compilations


def relu(z):
    return np.maximum(z, 0)


def on_a_line(function, **options):
    return barron_norm(gq.Target(function, MIRROR), points=POINTS, **options)


def by_hand(least, sigma, x):
    """The witness's values and its norm (Eq. 5), from its atoms alone."""
    m = least.witness.measure
    paths = m.a * (np.abs(m.w).sum(axis=1) + np.abs(m.b) + 1)
    return sigma(x @ m.w.T + m.b) @ (m.probabilities * m.a), (m.probabilities @ paths**2) ** 0.5


def by_linear_program(x, y, weights):
    """The least sum |c| (||w||_1 + |b|) of an exact ReLU fit from these rows of (w, b)."""
    values = relu(x @ weights[:, :-1].T + weights[:, -1]) / np.abs(weights).sum(axis=1)
    return linprog(np.ones(2 * len(weights)), A_eq=np.hstack([values, -values]), b_eq=y).fun


def test_example_5_1_matches_a_linear_program_and_the_witness_has_the_norm():
    target = make_target("example_5_1")
    least = barron_norm(target, misfit=1e-4, points=POINTS)
    weights = np.indices((7, 7, 7)).reshape(3, -1).T - 3.0
    x = np.indices((9, 9)).reshape(2, -1).T / 4 - 1
    exact = by_linear_program(x, target(x)[:, 0], weights[weights.any(axis=1)])
    assert exact == pytest.approx(4)
    assert least.converged
    assert least.value == pytest.approx(exact, rel=1e-3)

    assert by_hand(least, relu, x)[1] == pytest.approx(least.value, rel=1e-12)

    def misfit(x):
        y = target(x)[:, 0]
        return np.linalg.norm(by_hand(least, relu, x)[0] - y) / np.linalg.norm(y)

    fitted, held_out = np.split(target.domain.sample(2 * POINTS, 0), 2)
    assert least.misfit == pytest.approx(misfit(fitted))
    assert least.misfit <= 1e-4
    assert least.held_out_misfit == pytest.approx(misfit(held_out))
    assert misfit(np.random.default_rng(0).uniform(-1, 1, (2000, 2))) < 2e-4


@pytest.mark.costly
def test_a_curved_function_rises_to_its_norm_as_the_misfit_falls():
    x, bends = np.linspace(-1, 1, 201)[:, None], np.linspace(-1, 1, 201)
    weights = np.array([(side, bend) for side in (1, -1) for bend in bends] + [(0, 1)])
    exact = by_linear_program(x, x[:, 0] ** 2, weights)
    assert exact == pytest.approx(6, rel=0.01)  # the integral of 2 (1 + |t|)
    values = [on_a_line(np.square, misfit=misfit).value for misfit in (0.1, 1e-2, 1e-3, 1e-5)]
    assert values == sorted(values)
    assert 0.95 * exact < values[-1] < 6


def test_the_norm_belongs_to_the_function_and_not_to_its_measure():
    """Rescaling a ReLU lowers its path towards 2 and never gets there; the last pair cancels."""
    measures = [BarronMeasure(2 / c, [c], 0.0) for c in (1, 10, 100)]
    measures.append(BarronMeasure([6, 30, -30], [1.0], [0, 0.5, 0.5]))
    targets = [BarronTarget(measure.symmetrized(MIRROR)) for measure in measures]
    assert [target.barron_norm for target in targets[:3]] == pytest.approx([4, 2.2, 2.02])
    for target in targets:
        assert barron_norm(target, misfit=1e-5, points=POINTS).value == pytest.approx(2, rel=1e-4)


def test_a_smooth_activation_pays_for_the_one():
    best = minimize_scalar(lambda b: (b + 1) / np.tanh(b), bounds=(0.1, 5)).fun
    least = on_a_line(np.ones_like, activation="tanh", misfit=1e-4)
    assert least.value == pytest.approx(best, rel=1e-3)
    values, norm = by_hand(least, np.tanh, np.linspace(-1, 1, 9)[:, None])
    assert (values, norm) == (pytest.approx(1, rel=1e-3), pytest.approx(least.value))


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_it_scales_with_the_function(unit):
    assert on_a_line(lambda x: unit * abs(x), misfit=1e-4).value / unit == pytest.approx(2, 1e-3)


def test_images_that_differ_in_length_each_pay_their_own():
    rep = gq.groups.plane_rotations(3)
    w = np.array([1.0, 0.0]) @ oracles.elements(rep)[0]
    target = gq.Target(lambda x: relu(x @ w.T - 0.3).mean(axis=1), rep)
    least = barron_norm(target, misfit=1e-4, points=POINTS)
    assert least.value == pytest.approx(np.abs(w).sum(axis=1).mean() + 0.3, rel=2e-3)
    assert least.value == pytest.approx(by_hand(least, relu, w)[1])


def test_held_out_rows_expose_a_fit_to_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (POINTS * 5 // 4, 1))
    y = np.abs(x[:, 0]) + 0.05 * rng.normal(size=len(x))  # a share of 0.086
    loose, tight = (barron_norm((x, y), MIRROR, misfit=m, rounds=40) for m in (0.1, 0.06))
    assert loose.value == pytest.approx(2, rel=0.1)
    assert loose.held_out_misfit < 1.25 * loose.misfit
    assert tight.value > 10 * loose.value
    assert tight.held_out_misfit > 1.25 * tight.misfit


def test_too_few_rounds_are_reported_and_the_seed_fixes_the_result():
    first, second = (on_a_line(np.square, misfit=1e-5, rounds=2) for _ in range(2))
    assert first.value == second.value
    assert first.misfit > 1e-5
    assert not first.converged
    assert "raise rounds" in str(first)


def test_the_zero_function():
    least = on_a_line(np.zeros_like)
    assert (least.value, least.misfit, least.held_out_misfit, least.converged) == (0, 0, 0, True)


X = Domain("cube", 2).sample(10)
ROWS = (X, X[:, 0])
S9 = gq.groups.symmetric(9).natural()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: barron_norm(np.abs), r"gq.Target\(function, rep\)"),
        (lambda: barron_norm((X, X[1:, 0])), "one y for each x"),
        (lambda: barron_norm((X[:4], X[:4, 0])), "at least 5 rows"),
        (lambda: barron_norm((X, X)), r"y must be finite and of shape \(rows, 1\)"),
        (lambda: barron_norm(([[1, 2], [1]], [1, 2])), "x must be an array of numbers"),
        (lambda: barron_norm((X, 1j * X[:, 0])), "complex"),
        (lambda: barron_norm(ROWS, MIRROR), r"x must be finite and of shape \(rows, 1\)"),
        (lambda: barron_norm(ROWS, misfit=0), "limit of small misfits"),
        (lambda: barron_norm(ROWS, misfit=1), "to below 1"),
        (lambda: barron_norm(ROWS, rounds=0), "rounds must be"),
        (lambda: barron_norm(ROWS, None, lambda z: z * z), "Assumption 2"),
        (lambda: barron_norm(make_target("swirl")), "one invariant output"),
        (lambda: barron_norm(make_target("example_5_1"), C4), "does not have the declared"),
        (lambda: barron_norm(make_target("example_5_1"), points=10**9), "at most 32,768 rows"),
        (lambda: barron_norm((np.ones((5, 2000)), np.ones(5))), "of 1,024 inputs"),
        (lambda: barron_norm((np.ones((50, 9)), np.ones(50)), S9), "past the limit"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
