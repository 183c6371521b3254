import itertools

import numpy as np
import pytest

import gequiv as gq
from gequiv.datasets.synthetic.domains import stream
from gequiv.theory import Domain, expected_rademacher_complexity, rademacher_complexity
from tests import oracles
from tests.theory.barron.cases import C4, C6, MIRROR

C3 = gq.groups.plane_rotations(3)
X = Domain("disk", 2).sample(24)


def by_exhaustion(x, rep, sigma, scales, draws):
    """The same draws of signs, with (w, b) tried on a fine grid of the 1-sphere at each scale."""
    u, v = (grid.ravel() for grid in np.meshgrid(*[np.linspace(-1, 1, 81)] * 2))
    half = np.stack([(u + v) / 2, (u - v) / 2, 1 - np.maximum(abs(u), abs(v))], axis=1)
    sphere = np.vstack([half, half * [1, 1, -1]])
    z = np.einsum("gij,nj->gni", oracles.elements(rep)[0], x) @ sphere[:, :2].T + sphere[:, 2]
    signs = stream(0, "signs").choice([-1.0, 1.0], (draws, len(x)))
    values = [np.abs(signs @ sigma(s * z).mean(axis=0)) / (s + 1) / len(x) for s in scales]
    return np.max(values, axis=(0, 2)).mean()


@pytest.mark.parametrize(
    ("activation", "sigma", "scales"),
    [
        ("relu", lambda z: np.maximum(z, 0), [1e9]),
        pytest.param("tanh", np.tanh, np.geomspace(0.5, 12, 16), marks=pytest.mark.slow),
    ],
)
def test_ascent_matches_an_exhaustive_search(activation, sigma, scales):
    complexity = rademacher_complexity(X, C3, activation)
    assert complexity.lower.value == pytest.approx(
        by_exhaustion(X, C3, sigma, scales, 64), rel=0.005
    )


@pytest.mark.slow
def test_ascent_improves_on_its_starts():
    x = Domain("cube", 6).sample(32)
    start, end = (rademacher_complexity(x, None, "hat", steps=n).lower.value for n in (0, 60))
    assert end > 1.05 * start


def test_under_the_bound_linear_in_the_radius_and_no_larger_with_symmetry():
    plain, averaged = rademacher_complexity(X), rademacher_complexity(X, C3)
    assert 0 < averaged.lower.value < plain.lower.value < plain.bound == averaged.bound
    assert plain.bound == pytest.approx(4 * np.sqrt(np.log(6) / 24))
    assert 0 < plain.lower.error < 0.1 * plain.lower.value
    assert rademacher_complexity(X, radius=3).lower.value == pytest.approx(3 * plain.lower.value)
    assert "lower estimate" in str(plain)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([[1.0, 1.0]], C6), "Assumption 1 .* reaches 1.366"),
        (([[0.1, 0.9]], gq.Rep.from_matrices([[[0, 2], [0.5, 0]]])), "reaches 1.8"),
        (([[0.0, 0.0, 0.0]], C6), r"shape \(rows, 2\)"),
        (([[0.0, 0.0]], C6, lambda z: z * z), "Assumption 2"),
        ((np.zeros((5, 11)), gq.groups.symmetric(11).natural()), "past the limit"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(gq.InputError, match=words):
        rademacher_complexity(*arguments)


LEVELS = np.array([-1.0, 0.1, 1.0])


def three_points(rng, n):
    return rng.choice(LEVELS, (n, 1))


def every_sample(samples, mirrored):
    """The best fit for each choice of rows from LEVELS and of signs.

    On the 1-sphere, the fit is piecewise linear in (w, b), so it peaks at a corner or at a bend.
    """
    bends = [(side, side * t) for side in (1, -1) for t in (0, *LEVELS, *-LEVELS)] + [(0, 1)]
    w, b = (bends / np.abs(bends).sum(axis=1, keepdims=True)).T
    x = np.array(list(itertools.product(LEVELS, repeat=samples)))[..., None]
    values = (np.maximum(w * x + b, 0) + np.maximum((-w if mirrored else w) * x + b, 0)) / 2
    signs = np.array(list(itertools.product([-1, 1], repeat=samples)))
    return np.abs(signs @ values).max(axis=2) / samples


@pytest.mark.costly
@pytest.mark.parametrize("rep", [None, MIRROR])
def test_the_expectation_and_its_error_match_a_sum_over_every_sample(rep):
    exact, draws = 2 * every_sample(4, rep is MIRROR), 1000
    complexity = expected_rademacher_complexity(
        Domain(three_points, 1), 4, rep, radius=2, draws=draws
    )
    assert complexity.lower.value == pytest.approx(exact.mean(), abs=3 * complexity.lower.error)
    assert complexity.lower.error == pytest.approx(exact.std() / draws**0.5, rel=0.1)
    assert complexity.bound == pytest.approx(8 * np.sqrt(np.log(4) / 4))


def test_every_draw_has_fresh_rows():
    seen = []

    def recorded(rng, n):
        seen.append(three_points(rng, n))
        return seen[-1]

    expected_rademacher_complexity(recorded, 4, MIRROR, draws=5)
    assert len({rows.tobytes() for rows in seen}) == 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("cube", 10), "together with rep"),
        ((np.zeros((5, 2)), 10, C4), "use rademacher_complexity"),
        ((gq.data.make_target("example_5_1"), 10, C4), "target.domain"),
        (("cube", 10, C6), "does not preserve"),
        (("gaussian", 100, C4), "Assumption 1"),
        (("cube", 0, C4), "samples must be"),
        (("cube", 10**12, C4), "past the limit"),
    ],
)
def test_refusals_of_the_expectation(arguments, words):
    with pytest.raises(gq.InputError, match=words):
        expected_rademacher_complexity(*arguments)
