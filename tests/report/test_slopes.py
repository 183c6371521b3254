import numpy as np
import pytest
from scipy import stats

from gequiv import InputError
from gequiv.report.slopes import fit_slope

SIZES = np.array([10, 30, 100, 300, 1000, 3000])


def draw(random, seeds):
    """Slope -1/2 on average. Each seed has its own level and tilt, as nested samples give."""
    level, tilt = random.normal(0, 0.3, (seeds, 1)), random.normal(0, 0.1, (seeds, 1))
    return np.exp(level + random.normal(0, 0.03, (seeds, len(SIZES)))) * SIZES ** (tilt - 0.5)


@pytest.mark.parametrize("confidence", [0.8, 0.95])
def test_interval_is_students_on_the_seeds_own_slopes(confidence):
    errors = draw(np.random.default_rng(0), 4)
    by_seed = [stats.linregress(np.log(SIZES), np.log(row)).slope for row in errors]
    low, high = stats.ttest_1samp(by_seed, 0).confidence_interval(confidence)
    slope = fit_slope(SIZES, errors, confidence=confidence)
    assert slope == pytest.approx((np.mean(by_seed), low, high, 4))


@pytest.mark.parametrize(("seeds", "missing", "most"), [(3, 0, 0.97), (5, 0.15, 0.995)])
def test_interval_covers_the_true_slope(seeds, missing, most):
    random, hits = np.random.default_rng(1), []
    for _ in range(1000):
        errors = draw(random, seeds)
        errors[random.random(errors.shape) < missing] = np.nan
        slope = fit_slope(SIZES, errors)
        hits.append(slope.low < -0.5 < slope.high)
    assert 0.93 < np.mean(hits) < most


def test_one_seed_gives_no_interval():
    errors = draw(np.random.default_rng(2), 1)[0]
    expected = pytest.approx(np.polyfit(np.log(SIZES), np.log(errors), 1)[0])
    assert fit_slope(SIZES, errors) == (expected, None, None, 1)
    assert fit_slope(SIZES, [errors, np.full(6, np.nan)]) == (expected, None, None, 1)


def test_a_second_seed_with_one_run_gives_no_interval():
    assert fit_slope([1, 10], [[1, 0.1], [1, np.nan]]) == (pytest.approx(-1), None, None, 2)


@pytest.mark.parametrize(
    ("sizes", "errors", "options", "message"),
    [
        ([1, 2], [1, 2, 3], {}, r"shape \(k,\)"),
        ([1, 2], [[1, 2], [1]], {}, "rectangular"),
        ([1, 2], [1, 0], {}, "positive"),
        ([1, 2], [1, np.inf], {}, "finite"),
        ([0, 2], [1, 1], {}, "positive"),
        ([3, 3, 3], [1, 2, 3], {}, "two or more different sizes"),
        ([1, 2], [np.nan, np.nan], {}, "two or more different sizes"),
        ([1, 2], [1, 2], {"confidence": 95}, "between 0 and 1"),
    ],
)
def test_bad_input(sizes, errors, options, message):
    with pytest.raises(InputError, match=message):
        fit_slope(sizes, errors, **options)
