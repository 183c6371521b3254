"""Know a function by what it computes: the primitives that it traces to, and their constants."""

import dataclasses
import enum
import hashlib
import numbers
from collections.abc import Callable, Mapping

import jax
import numpy as np
import optax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from gequiv.device.platform import platform
from gequiv.jax_tools.jaxprs import propagate
from gequiv.jax_tools.keys import is_key
from gequiv.jax_tools.types import PyTree
from gequiv.version import __version__


def fingerprint(function: Callable[..., PyTree], *arguments: PyTree) -> str:
    """A hash of what the function computes, from arguments of these shapes and dtypes.

    Names, source lines, shardings and unused values leave no mark, and nor does the order of
    independent steps. Nothing is compiled. Another `environment` may give another hash.

    >>> def double(x):
    ...     return x * 2
    >>> fingerprint(double, 1.0) == fingerprint(jax.jit(lambda y: y * 2), 5.0)
    True
    >>> fingerprint(double, 1.0) == fingerprint(lambda x: x * 3, 1.0)
    False
    """
    # JAX remembers the trace of a function, though what that closes over may have changed since.
    return _of_program(jax.make_jaxpr(lambda *given: function(*given))(*arguments))


def with_gradient(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """Also pull the outputs back to the first argument, so that custom derivatives are traced."""

    def both(first: PyTree, *others: PyTree) -> PyTree:
        outputs, pull_back = jax.vjp(lambda first: function(first, *others), first)
        return outputs, pull_back(jax.tree.map(_cotangent, outputs))

    return both


def environment() -> dict[str, str]:
    """What a traced form may depend on, apart from the function."""
    import flax  # which a sweep of built-in models never loads

    versions = {library.__name__: library.__version__ for library in (jax, flax, optax)}
    return {"gequiv": __version__, **versions, "platform": platform()}


def digest(value: object) -> str:
    """A short hash of plain data."""
    return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()[:32]


def _cotangent(output: jax.Array) -> jax.Array | np.ndarray:
    is_inexact = jax.dtypes.issubdtype(output.dtype, np.inexact)
    return output if is_inexact else np.zeros(output.shape, jax.dtypes.float0)


def _of_program(program: ClosedJaxpr | Jaxpr) -> str:
    effects = []

    def rule(equation: JaxprEqn, operands: list[str]) -> list[str]:
        name = equation.primitive.name
        # Unset ones are left out, so that a new optional one in JAX changes no hash.
        plain = {key: _plain(value) for key, value in equation.params.items() if key != "name"}
        step = digest(
            (name, {key: value for key, value in plain.items() if value is not None}, operands)
        )
        if equation.effects and not name.startswith("debug"):
            effects.append(step)
        return [f"{step}.{number}" for number in range(len(equation.outvars))]

    inputs = getattr(program, "jaxpr", program).invars  # type: ignore[union-attr]
    types = [
        [str(getattr(variable.aval, key, "")) for key in ("shape", "dtype")] for variable in inputs
    ]
    names = [digest(pair) for pair in enumerate(types)]
    return digest(
        (propagate(program, names, lambda constant: digest(_array(constant)), rule), effects)
    )


def _array(value: object) -> np.ndarray:
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)  # type: ignore[arg-type]


def _plain(value: object) -> object:
    """Built-in values whose `repr` is the same in every process. Any other object becomes None."""
    if isinstance(value, str | bool):
        return value
    if isinstance(value, enum.Enum | np.dtype):
        return value.name
    if isinstance(value, ClosedJaxpr | Jaxpr):
        return _of_program(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number | np.generic | np.ndarray | jax.Array):
        array = _array(value)
        return array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return sorted(map(repr, map(_plain, value.items())))
    if isinstance(value, jax.sharding.PartitionSpec):
        return None
    if isinstance(value, tuple | list):
        return [_plain(entry) for entry in value]
    if dataclasses.is_dataclass(value):
        return [_plain(getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return None
