"""Know a function or an array by a few numbers, which outlast an upgrade or another device."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gequiv import hosts
from gequiv.chunks import chunks
from gequiv.jax_tools.jaxprs import equations
from gequiv.jax_tools.keys import plain
from gequiv.jax_tools.types import PyTree
from gequiv.signature.reuse import ReusedJit
from gequiv.signature.traces import digest
from gequiv.store.checkpoints.state import Weights

Sketch = list[str | list[float]]
"""For each array: a hash, or else a tolerance and then the numbers that it holds for."""

ROWS, VALUES = 7, 256
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 0.05
"""Relative to an array's largest value. The second is for code that asks for rough arithmetic."""

_BLOCK, _PROJECTIONS = 4096, 3


def agree(then: Sketch, now: Sketch) -> bool:
    """Within the stored tolerances, or the new ones where none is stored."""

    def close(old: str | list[float], new: str | list[float]) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return old == new
        tolerance = new[0] if old[0] is None else old[0]
        return all(abs(a - b) <= tolerance for a, b in zip(old[1:], new[1:], strict=False))

    return len(then) == len(now) and all(map(close, then, now))


def fixed_weights(like: Weights, skipped: int = 0) -> Weights:
    """The same on every machine, and generic, as first weights need not be: those may be zeros.

    They come from one stream of random numbers, of which the first `skipped` are left out.
    """
    rng = np.random.RandomState(0)
    rng.normal(size=skipped)

    def param(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        return np.asarray(rng.normal(size=leaf.shape) / max(leaf.size, 1) ** 0.25).astype(
            leaf.dtype
        )

    def other(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        # Positive, as a variance must be. Integers become 1, so that a mask hides nothing.
        return rng.uniform(1.1, 1.5, leaf.shape).astype(leaf.dtype)

    return Weights(jax.tree.map(param, like.params), jax.tree.map(other, like.state))


def probe(
    function: Callable[..., dict[str, PyTree]], weights: Weights, *given: PyTree
) -> dict[str, Sketch]:
    """The first values of each result of `function(weights, *given)`, at the highest precision.

    Some functions magnify rounding, as a deep net of sines does. So it is called again with its
    parameters moved by their last bits, and the tolerance allows for what that does.
    """

    def first_values(weights: Weights, *given: PyTree) -> dict[str, list[jax.Array]]:
        return {
            name: [plain(leaf).ravel()[:VALUES] for leaf in jax.tree.leaves(tree)]
            for name, tree in function(weights, *given).items()
        }

    nudged = jax.tree.map(lambda leaf: (leaf * (1 + 2**-22)).astype(leaf.dtype), weights.params)
    with jax.default_matmul_precision("highest"):
        call = ReusedJit(first_values)
        is_rough = _is_rough(call.jitted.trace(weights, *given).jaxpr)
        relative = ROUGH_TOLERANCE if is_rough else TOLERANCE
        results = [call(version, *given) for version in (weights, weights._replace(params=nudged))]

    def entry(values: np.ndarray, moved: np.ndarray) -> list[float]:
        size, noise = (np.abs(array).max(initial=0) for array in (values, moved - values))
        return [float(max(relative * size, 16 * noise)), *values.tolist()]

    return jax.tree.map(entry, *jax.tree.map(_finite_reals, hosts.fetch(results)))


def _is_rough(program: PyTree) -> bool:
    """Whether it has short floats, or products that name a precision below the highest."""
    for step in equations(program):
        if (precision := step.params.get("precision")) and "HIGHEST" not in str(precision):
            return True
        for dtype in (getattr(variable.aval, "dtype", bool) for variable in step.outvars):
            if jnp.issubdtype(dtype, jnp.floating) and jnp.finfo(dtype).bits < 32:
                return True
    return False


def _finite_reals(values: np.ndarray) -> np.ndarray:
    values = np.hstack([values.real, values.imag]) if np.iscomplexobj(values) else values
    return np.nan_to_num(values.astype(float), posinf=0, neginf=0)


def sketch(weights: Weights) -> Sketch:
    """A hash would not do for floats, since the last bits of a draw differ between devices."""
    rng, entries = np.random.RandomState(0), Sketch()
    within = rng.normal(size=(_BLOCK, _PROJECTIONS))
    for leaf in map(np.ravel, jax.tree.leaves(weights)):
        if not jnp.issubdtype(leaf.dtype, jnp.inexact):
            entries.append(digest(leaf.astype(np.int64)))
            continue
        leaf = leaf.view(leaf.real.dtype)
        squares = 0.0
        total = np.zeros(_PROJECTIONS)
        for chunk in chunks(len(leaf), _BLOCK):
            block = np.nan_to_num(leaf[chunk].astype(float), posinf=1, neginf=-1)
            total += block @ within[: len(block)] * rng.normal(size=_PROJECTIONS)
            squares += block @ block
        rounding = float(jnp.finfo(leaf.dtype).eps) * (1 if leaf.itemsize == 2 else 32)
        entries.append([rounding * squares**0.5, *total.tolist()])
    return entries
