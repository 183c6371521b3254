"""The theory is for real numbers, and reads all of a model or none of it."""

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv import theory
from tests import oracles

PAIR = gq.groups.symmetric(2).natural()
Z = np.array([[0.5, 0.5j]])


def net(dtype):
    return gq.nn.GroupAveragedMLP(PAIR, 4, param_dtype=dtype, rngs=nnx.Rngs(0))


@pytest.mark.parametrize(
    "call",
    [
        lambda: theory.delta(net(np.float32), Z),
        lambda: theory.delta(net(np.complex64)),
        lambda: theory.guarantee(net(np.float32), rows=(Z.real, Z[:, 1]), barron_norm=1),
        lambda: theory.rademacher_complexity(Z),
        lambda: theory.disjoint_bias(Z[0], PAIR),
        lambda: theory.ReluNet([[1, 0]], [1])(Z),
        lambda: theory.to_relu_net(net(np.complex64)),
    ],
)
def test_complex_numbers_are_refused(call):
    with pytest.raises(gq.InputError, match="complex"):
        call()


def test_a_misnamed_bias_is_refused():
    layer = {"kernel": np.eye(2), "b": np.ones(2)}
    with pytest.raises(gq.InputError, match="has 'b' too"):
        theory.to_relu_net([layer, layer])


def test_delta_finds_the_fixed_points_of_a_skewed_domain():
    rep = oracles.skewed(gq.groups.symmetric(5).natural(), np.random.default_rng(0))
    measure = theory.BarronMeasure(1.0, np.arange(5.0), 0.5).symmetrized(rep)
    assert theory.delta(theory.BarronTarget(measure), points=64).supremum.value == 1
