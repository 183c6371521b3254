from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.theory import BarronBounds
from gequiv.theory.barron.bounds import theory_penalty

RELU = BarronBounds("relu", 1, dim=2, samples=10**4, width=100, delta=0.25, noise=0.1)
SIGMOID = BarronBounds("sigmoid", 2, 10, 10**6, 1000, noise=0.1**0.5, failure=0.01)

SETTINGS = [replace(bounds, repaired=flag) for bounds in (RELU, SIGMOID) for flag in (False, True)]
# C1, C_sigma, D_sigma, Lambda_f, R_f, Eq. 27, and Proposition 1 at Q = B.
CONSTANTS = [
    [3, 27, 108, 5.449442544, 17.34832763, 1.445651495, 0.05354264796],
    [3, 48, 240, 5.449442544, 17.34832763, 3.212558878, 0.05354264796],
    [3.25, 39, 156, 6.118476845, 56.06629161, 0.2742692275, 0.02109763288],
    [3.25, 78, 390, 6.118476845, 56.06629161, 0.6856730687, 0.02109763288],
]
# The terms of Eq. 28, and their sum.
TERMS = [
    [0.0075, 8.67390897, 11.17619384, 78.24519819, 98.102801],
    [0.0075, 19.27535327, 24.83598631, 173.8398652, 217.9587047],
    [0.00675, 4.936846095, 5.782341491, 41.1339384, 51.85987599],
    [0.00675, 12.34211524, 14.45585373, 102.4245833, 129.2293022],
]


@pytest.mark.parametrize("case", range(len(SETTINGS)))
def test_reference_settings(case):
    bounds, terms = SETTINGS[case], TERMS[case]
    excess, complexity = bounds.excess_risk(), bounds.rademacher(bounds.barron_norm).total
    values = [*bounds.constants.values(), bounds.min_penalty, complexity]
    assert values == pytest.approx(CONSTANTS[case], rel=1e-7)
    assert [*excess.terms.values(), float(excess)] == pytest.approx(terms, rel=1e-7)


def test_the_other_bounds_by_hand():
    rate, zeta = np.sqrt(np.log(6)) / 100, np.pi**2 / 6
    root = np.sqrt(2 * np.log(2 * zeta * (2**0.5 + 1) ** 2 / 0.05))
    assert replace(RELU, delta=1).approximation().total == pytest.approx(0.03)
    assert SIGMOID.output(2).total == pytest.approx(1.5)
    assert RELU.uniform_gap(2).total == pytest.approx(
        27 * 9 * (rate + np.sqrt(2 * np.log(40)) / 100)
    )
    assert RELU.gap(2).total == pytest.approx(
        108 * 5 * (rate + np.sqrt(2 * np.log(360 * zeta)) / 100)
    )
    assert RELU.objective(2).total == pytest.approx(0.0175 + 12 + 108 * 3 * root / 100)
    assert RELU.squared_path_norm(2).total == pytest.approx(0.0175 / 2 + 3 * (root + 2))


def test_only_the_repaired_gap_follows_from_proposition_2_at_every_norm():
    def follows(bounds, norm):
        reached = bounds.uniform_gap(norm + 1).terms["complexity"]
        return reached <= bounds.gap(norm).terms["complexity"] * (1 + 1e-12)

    assert not follows(RELU, 0.5)
    assert all(follows(replace(RELU, repaired=True), norm) for norm in np.linspace(0, 4, 17))


def test_theorem_2_beats_predicting_zero_only_past_a_hundred_million_rows():
    totals = [replace(RELU, samples=int(n)).excess_risk().total for n in (1.03e8, 1.05e8)]
    assert totals[0] > 1 > totals[1]


def test_the_theory_penalty_is_the_larger_of_two_terms():
    assert theory_penalty("relu", 1.0, 2, 10**4, width=100) == pytest.approx(1.4456514949695183)
    assert theory_penalty("relu", 1.0, 2, 10**8, width=10) == pytest.approx(0.3)


def test_a_path_norm_may_be_a_jax_scalar():
    assert RELU.gap(jnp.float32(2)) == RELU.gap(2)


def test_a_bound_prints_its_terms():
    assert str(RELU.excess_risk()).startswith("98.1 = 0.0075 (approximation) + 8.674 (penalty)")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: RELU.excess_risk(1e-5), "Theorem 2 needs a penalty of at least 1.44565"),
        (lambda: replace(RELU, width=1, delta=1).excess_risk(2), "at least 3 "),
        (lambda: RELU.objective(1), "Proposition 4 needs a penalty"),
        (lambda: RELU.gap(-1), "path_norm must be"),
        (lambda: replace(RELU, barron_norm=1e200), "may be up to"),
        (lambda: replace(RELU, delta=2), "at most 1"),
        (lambda: replace(RELU, noise=1), "Assumption 3"),
        (lambda: replace(RELU, failure=0), "between 0 and 1"),
        (lambda: replace(RELU, samples=0), "samples must be"),
        (lambda: theory_penalty("relu", None, 2, 10, 4), "barron_norm must be"),
        (lambda: theory_penalty(lambda x: x * x, 1, 2, 10, 4), "Assumption 2"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
