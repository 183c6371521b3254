import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gequiv.signature.probes import agree, fixed_weights, probe
from gequiv.store.checkpoints.state import Weights

WEIGHTS = fixed_weights(Weights([jax.ShapeDtypeStruct((16, 16), np.float32)] * 4))
X = np.random.default_rng(0).normal(size=(7, 16)).astype(np.float32)


def probed(bend, product=jnp.matmul):
    def net(weights, x):
        for matrix in weights.params:
            x = bend(product(x, matrix))
        return {"model": x}

    return probe(net, WEIGHTS, X)["model"]


def in_halves(x, matrix):
    """The same product, rounded otherwise, as another device would."""
    return x[:, 8:] @ matrix[8:] + x[:, :8] @ matrix[:8]


@pytest.mark.parametrize("bend", [jax.nn.relu, lambda x: jnp.sin(15 * x)])
def test_rounding_is_allowed_for_however_it_is_magnified(bend):
    stored = probed(bend)
    assert agree(stored, probed(bend, in_halves))
    assert not agree(stored, probed(lambda x: 1.001 * bend(x)))


def test_rough_arithmetic_that_the_model_asks_for_is_allowed_for():
    def short(x, matrix):
        return (x.astype(jnp.bfloat16) @ matrix.astype(jnp.bfloat16)).astype(x.dtype)

    def named(x, matrix):
        return jnp.matmul(x, matrix, precision="default")

    assert agree(probed(jnp.tanh, short), probed(jnp.tanh))
    assert agree(probed(jnp.tanh, named), probed(jnp.tanh, short))
    assert not agree(probed(jnp.tanh), probed(jnp.tanh, short))
    assert not agree(probed(jnp.tanh, short), probed(jax.nn.relu, short))
