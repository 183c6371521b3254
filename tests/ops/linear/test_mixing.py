import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gequiv.ops.linear.mixing import MAX_TERMS, mixed
from gequiv.ops.numerics import exact
from tests import oracles


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (2, MAX_TERMS), (2, MAX_TERMS + 1)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_mixing_is_a_matrix_product_under_every_transformation(shape, dtype):
    rng = np.random.default_rng(0)
    matrix, x = rng.normal(size=shape), jnp.asarray(rng.normal(size=(shape[1], 3, 2)), dtype)

    def uses(f):
        mapped = [jax.vmap(f, axis)(jnp.stack([x, 2 * x], axis)) for axis in (0, 1, 3)]
        return f(x), mapped, jax.jvp(f, (x,), (x * x,)), jax.vjp(f, x)[1](f(x))

    wanted = uses(lambda x: jnp.tensordot(matrix.astype(dtype), x, 1))
    oracles.assert_close(uses(lambda x: mixed(matrix, x, exact(x))), wanted, 1e-12)
