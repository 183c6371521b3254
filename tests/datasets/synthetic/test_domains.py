import numpy as np
import pytest
from scipy import stats

import gequiv as gq
from gequiv.datasets.synthetic.domains import Domain, domain_for, stream
from tests import oracles

SHAPES = ["cube", "positive_cube", "ball", "disk", "gaussian"]
UNIFORM_STATISTICS = {
    "cube": lambda x: ((x + 1) / 2).ravel(),
    "positive_cube": lambda x: x.ravel(),
    "ball": lambda x: np.linalg.norm(x, axis=1) ** 3,
    "gaussian": lambda x: stats.norm.cdf(x).ravel(),
}


@pytest.mark.parametrize("shape", UNIFORM_STATISTICS)
def test_distribution(shape):
    values = UNIFORM_STATISTICS[shape](Domain(shape, 3).sample(5000))
    assert stats.kstest(values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("shape", [*SHAPES, lambda rng, n: rng.normal(size=(2, n)).T])
def test_samples_are_nested_and_follow_the_seed(shape):
    domain = Domain(shape, 2)
    large = domain.sample(700, (3, 1))
    assert len(np.unique(large, axis=0)) == 700
    for n in (0, 1, 256, 257):
        np.testing.assert_array_equal(domain.sample(n, (3, 1)), large[:n])
    for other in (3, (3, 0), (1, 3), (3, 1, 0), (3, 2**32 + 1)):
        assert not np.isin(domain.sample(50, other), large).any()


def test_streams_differ_by_purpose():
    assert stream(0, "inputs").uniform() != stream(0, "noise").uniform()


@pytest.mark.parametrize(
    ("rep", "preserved"),
    [
        (gq.groups.symmetric(2).natural(), SHAPES),
        (gq.groups.plane_rotations(4), ["cube", "ball", "disk", "gaussian"]),
        (gq.groups.plane_rotations(6), ["ball", "disk", "gaussian"]),
        (gq.Rep.from_matrices([[[1, 4], [0, -1]]]), []),
        (gq.groups.symmetric(3).natural(), []),
    ],
)
def test_which_groups_preserve_which_domains(rep, preserved):
    assert [shape for shape in SHAPES if Domain(shape, 2).is_preserved_by(rep)] == preserved


@pytest.mark.parametrize("skew", [False, True])
@pytest.mark.parametrize("n", [4, 6])
def test_default_domain_is_invariant_and_inside_the_cube(n, skew):
    rep = gq.groups.plane_rotations(n)
    rep = oracles.skewed(rep, np.random.default_rng(0)) if skew else rep
    x = domain_for(rep, None).sample(20_000)
    for g in oracles.elements(rep)[0]:
        assert 0.97 < np.abs(x @ g.T).max() <= 1
        np.testing.assert_allclose(np.cov((x @ g.T).T), np.cov(x.T), atol=0.01)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Domain("cub", 2), "Did you mean 'cube'"),
        (lambda: Domain(["cube"], 2), "Unknown domain"),
        (lambda: Domain("disk", 3), 'Use "ball"'),
        (lambda: Domain("cube", 2).sample(3, seed=-1), "seed must be a whole number"),
        (lambda: Domain("cube", 2).sample(2.5), "n must be a whole number"),
        (lambda: Domain(lambda rng, n: rng.uniform(size=n), 2).sample(3), "sampler must return"),
        (lambda: Domain(print, 2).is_preserved_by(gq.groups.plane_rotations(3)), "named domains"),
        (lambda: domain_for(gq.groups.plane_rotations(6), "cube"), "does not preserve the cube"),
        (lambda: domain_for(gq.groups.plane_rotations(6), Domain("ball", 3)), "acts on 2"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gq.InputError, match=words):
        call()
