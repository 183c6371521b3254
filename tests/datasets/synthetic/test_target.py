import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import gequiv as gq
from gequiv.datasets.synthetic.barron import BarronMeasure
from gequiv.datasets.synthetic.target import Target

S3 = gq.groups.symmetric(3).natural()


def spread(x):
    return x.std(axis=1)


def test_values_keep_batch_axes_and_are_float64():
    x = np.random.default_rng(0).uniform(size=(4, 5, 3))
    y = Target(lambda x: jnp.sin(x).sum(axis=1), S3)(x)
    assert y.dtype == np.float64
    np.testing.assert_allclose(y, np.sin(x).sum(axis=-1, keepdims=True), rtol=1e-14)


def test_noise_is_uniform_with_the_given_deviation_and_independent():
    target = Target(np.tanh, S3, S3, noise=0.2)
    x, y = target.sample(20_000, 1)
    noise, reach = y - target(x), 0.2 * 3**0.5
    assert np.abs(noise).max() < reach
    assert noise.std() == pytest.approx(0.2, rel=0.01)
    assert stats.kstest(noise.ravel(), stats.uniform(-reach, 2 * reach).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([x, noise]).T) - np.eye(6)).max() < 0.03


def test_samples_are_nested_and_inputs_ignore_the_noise():
    target = Target(spread, S3, noise=0.1)
    x, y = target.sample(600, (4, 2))
    for n in (0, 7, 300):
        np.testing.assert_array_equal(np.hstack(target.sample(n, (4, 2))), np.hstack([x, y])[:n])
    np.testing.assert_array_equal(Target(spread, S3).sample(600, (4, 2))[0], x)


def test_a_function_may_overwrite_its_argument():
    def largest(x):
        x.sort(axis=1)
        return x[:, -1]

    target = Target(largest, S3)
    np.testing.assert_array_equal(target.sample(9)[0], target.domain.sample(9))


def test_fingerprint_follows_the_data_and_not_rounding():
    same = [
        Target(spread, S3),
        Target(lambda x: np.sqrt((x**2).mean(axis=1) - x.mean(axis=1) ** 2), S3, name="other"),
    ]
    different = [
        Target(spread, S3, noise=0.1),
        Target(spread, S3, domain="ball"),
        Target(spread, gq.groups.cyclic(3).natural()),
        Target(lambda x: 2 * spread(x), S3),
        Target(lambda x: spread(x) + 1e-5, S3),
    ]
    assert same[0].fingerprint == same[1].fingerprint
    assert len({target.fingerprint for target in [same[0], *different]}) == 6


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_broken_symmetry_is_refused_unless_asked_for(offset):
    def tilted(x):
        return offset + spread(x) + 0.01 * x[:, 0]

    with pytest.raises(gq.InputError, match="'tilted' does not have the declared symmetry"):
        Target(tilted, S3)
    assert Target(tilted, S3, check=False)([[1, 1, 1]]) == pytest.approx(offset + 0.01)


@pytest.mark.parametrize(
    "function", [lambda x: (100 + x.astype(np.float32)).sum(axis=1), lambda x: 0 * x[:, 0]]
)
def test_rounding_and_constants_are_not_broken_symmetries(function):
    assert Target(function, S3).name == "target"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Target("hexagon", S3), "wraps a function"),
        (lambda: Target(spread, S3.group), "Expected a representation"),
        (lambda: Target(spread, S3, gq.groups.cyclic(3).trivial()), "different groups"),
        (lambda: Target(np.tanh, S3), "several outputs need rep_out"),
        (lambda: Target(np.sum, S3), "rows to rows"),
        (lambda: Target(lambda x: spread(x) * np.inf, S3), "not finite"),
        (lambda: Target(lambda x: spread(x) * 1j, S3), "real numbers"),
        (lambda: Target(spread, S3, noise=-1), "noise must be"),
        (lambda: Target(spread, S3, barron_norm=np.nan), "barron_norm must be"),
        (lambda: Target(spread, S3)(np.ones((2, 4))), "Expected 3 features"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()


def test_complex_values_are_not_cut_to_real_ones():
    swap = gq.Rep.from_permutations([[1, 0]])
    with pytest.raises(gq.InputError, match="complex"):
        Target(lambda x: x.sum(axis=1), swap)([1, 1j])
    with pytest.raises(gq.InputError, match="complex"):
        Target(lambda x: x.sum(axis=1), swap, domain=lambda rng, n: np.full((n, 2), 1j))
    with pytest.raises(gq.InputError, match="all real"):
        BarronMeasure(np.array([1j]), [[1.0, 0.0]], [0.0])
