import numpy as np
import pytest

import gequiv as gq
from gequiv.models.finished.stacks import Stack, summed


def stack(activation, *sizes):
    rng = np.random.default_rng(len(sizes))
    pairs = zip(sizes, sizes[1:], strict=False)  # noqa: RUF007
    return Stack(
        [[rng.normal(size=pair), rng.normal(size=pair[1])] for pair in pairs], activation, {}
    )


def outputs(layers, x):
    for number, (matrix, bias) in enumerate(layers):
        x = (np.maximum(x, 0.01 * x) if number else x) @ matrix + bias
    return x


def test_nets_of_different_depths_make_one_stack():
    nets = stack("leaky_relu", 3, 4, 2), stack("leaky_relu", 3, 5, 6, 4, 2)
    x = np.random.default_rng(0).normal(size=(20, 3))
    whole = summed(nets, np.array([0.25, 0.5]), np.array([1.0, -2.0]))
    wanted = 0.25 * outputs(nets[0].layers, x) + 0.5 * outputs(nets[1].layers, x) + [1, -2]
    np.testing.assert_allclose(outputs(whole.layers, x), wanted, atol=1e-9)


def test_an_activation_that_passes_nothing_on_is_refused():
    with pytest.raises(gq.InputError, match=r"Export this run to a \.jax"):
        summed([stack("tanh", 3, 4, 2), stack("tanh", 3, 4, 4, 2)], np.ones(2), np.zeros(2))
