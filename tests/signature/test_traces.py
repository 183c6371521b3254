from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from gequiv.signature.traces import fingerprint, with_gradient

X = jax.ShapeDtypeStruct((4, 4), np.float32)


def one_of_many(value):
    """A printed array would leave this entry out."""
    table = np.zeros(5000, np.float32)
    table[2500] = value
    return lambda x: x.sum() * table


def injected(rate):
    return lambda x: optax.inject_hyperparams(optax.sgd)(rate).init(x)


def with_slope(slope):
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, cotangent: (slope * cotangent,))
    return with_gradient(lambda x: (identity(x), x.argmax()))


FAMILIES = {
    "a large constant": one_of_many,
    "a small difference": lambda n: lambda x: x + (1 + n * 2.0**-22),
    "an axis": lambda n: lambda x: x.sum(n - 1),
    "an exponent": lambda n: lambda x: x**n,
    "the order of operands": lambda n: lambda x: x - x.T if n == 1 else x.T - x,
    "an index": lambda n: lambda x: x[np.array([0, n])],
    "a dtype": lambda n: lambda x: x.astype([jnp.float16, jnp.bfloat16][n - 1]),
    "a precision": lambda n: lambda x: jnp.dot(x, x, precision=["default", "highest"][n - 1]),
    "a key": lambda n: partial(lambda key, x: x * jax.random.normal(key), jax.random.key(n)),
    "inside jit": lambda n: jax.jit(one_of_many(n)),
    "inside remat": lambda n: jax.checkpoint(one_of_many(n)),
    "inside a scan": lambda n: lambda x: jax.lax.map(one_of_many(n), x),
    "a loop's length": lambda n: lambda x: jax.lax.fori_loop(0, n, lambda _, x: x * x, x),
    "a branch": lambda n: lambda x: jax.lax.cond(x[0, 0] > 0, one_of_many(0), one_of_many(n), x),
    "a scatter's rule": lambda n: lambda x: [x.at[:2].max, x.at[:2].min][n - 1](1.0),
    "a first state": injected,
    "a derivative": with_slope,
}


@pytest.mark.parametrize("name", FAMILIES)
def test_equal_functions_share_a_fingerprint_and_others_do_not(name):
    first, again, other = (fingerprint(FAMILIES[name](n), X) for n in (1, 1, 2))
    assert first == again != other


def test_unused_values_and_the_order_of_steps_leave_no_mark():
    def roundabout(x):
        cosine, _, sine = jnp.cos(x), jnp.exp(x), jnp.sin(x)
        jax.debug.print("{}", sine)
        return sine + cosine

    assert fingerprint(roundabout, X) == fingerprint(lambda x: jnp.sin(x) + jnp.cos(x), X)
