"""Which activations commute with a hidden representation."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from gequiv.errors import InputError
from gequiv.groups import Rep
from gequiv.jax_tools.jaxprs import propagate
from gequiv.ops.activations import Activation, require_elementwise, resolve

_PROBES = np.concatenate([-np.geomspace(0.01, 30, 50), [0], np.geomspace(0.01, 30, 50)])


def commutes(activation: Activation, rep: Rep) -> bool:
    """Whether `sigma(g.x) = g.sigma(x)` for every element g.

    Permutations always do. Otherwise each row of each generator must have one entry c, with
    `sigma(c t) = c sigma(t)`: any positive c for ReLU, and c = -1 for an odd function.
    """
    if rep.is_permutation:
        return True
    if not rep.generators.is_monomial:
        return _is_linear(activation)
    if rep.is_complex and isinstance(activation, str):
        return _is_linear(activation)
    return all(_scales(activation, c) for c in np.unique(rep.generators.signs).tolist())


def require_commuting(activation: Activation, rep: Rep, label: str) -> None:
    if not rep.is_permutation:  # softmax commutes with permutations, but the probes misjudge it
        require_elementwise(activation)
    if commutes(activation, rep):
        return
    if not rep.generators.is_monomial:
        cause, alternative = "mixes features instead of permuting them", ""
    elif rep.is_complex:
        cause, alternative = "changes phases", ""
    elif rep.is_signed_permutation:
        cause, alternative = "flips signs", ", or an odd activation such as tanh"
    else:
        cause = "rescales features"
        alternative = ", or relu" if (rep.generators.signs > 0).all() else ""
    name = getattr(activation, "__name__", activation)
    raise InputError(
        f"The activation {name} does not commute with {label}, which {cause}, so the net would not "
        f"be equivariant. Use a permutation representation such as 8 * G.regular(){alternative}."
    )


def _evaluate(activation: Activation, points: np.ndarray) -> np.ndarray:
    # A new thread is outside any trace or mesh, so a layer can be built inside jit or shard_map.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: np.asarray(resolve(activation)(jnp.asarray(points)))).result()


@lru_cache(maxsize=256)
def _scales(activation: Activation, factor: complex) -> bool:
    scaled, plain = _evaluate(activation, np.array([factor * _PROBES, _PROBES]))
    return bool(np.allclose(scaled, factor * plain, rtol=1e-5, atol=1e-7))


@lru_cache(maxsize=256)
def is_elementwise(activation: Activation) -> bool:
    """Whether the shape and order of its argument are nothing to it, as they are not to softmax."""
    if isinstance(activation, str):
        return True
    points = _PROBES[2:].reshape(3, 3, -1)
    try:
        cube = _evaluate(activation, points)
        column = _evaluate(activation, points.T.reshape(-1, 1))
        program = jax.make_jaxpr(activation)(jax.ShapeDtypeStruct(points.shape, np.float32))
    except Exception:  # it may want the layer's own shape, a tracer or a named axis
        return False
    is_alike = cube.size == column.size and np.allclose(
        cube.T.ravel(), column.ravel(), rtol=1e-5, atol=1e-6, equal_nan=True
    )
    return bool(is_alike) and all(propagate(program, [True], lambda _: True, _never_shrinks))


def _never_shrinks(equation: JaxprEqn, inputs: list[bool]) -> list[bool]:
    """A reduction may have no effect on any probe, as a clip of the norm has none."""
    largest = max((atom.aval.size for atom in equation.invars), default=0)  # type: ignore[attr-defined]
    return [all(inputs) and atom.aval.size >= largest for atom in equation.outvars]  # type: ignore[attr-defined]


def _is_linear(activation: Activation) -> bool:
    return _scales(activation, -2.0) and _scales(activation, 3.0)
