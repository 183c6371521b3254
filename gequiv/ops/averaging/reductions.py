"""The ways to average one array of outputs over the group, a chunk of elements at a time."""

from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
import numpy as np

from gequiv.groups import Rep
from gequiv.jax_tools.types import DType, PyTree
from gequiv.ops.averaging.actions import ElementMaps, moved
from gequiv.ops.numerics import common_dtype, floating, per_feature, phased, widened


class Reduction(ABC):
    def needs(self, rep: Rep) -> str | None:
        """What it needs and the outputs' representation lacks."""
        return None

    @abstractmethod
    def term(self, out: jax.Array, rep: Rep | None, back: ElementMaps | None, once: bool) -> tuple:
        """One element's output, moved back. The first array has the dtype of the result."""

    @abstractmethod
    def total(self, terms: tuple, used: jax.Array) -> PyTree:
        """Of a chunk's terms, which are stacked. `used` is False on the chunk's padding."""

    @abstractmethod
    def empty(self, like: PyTree) -> PyTree:
        """The total of no terms."""

    @abstractmethod
    def merged(self, total: PyTree, other: PyTree) -> PyTree:
        """The total of two chunks."""

    @abstractmethod
    def result(self, total: PyTree, order: int, dtype: DType) -> jax.Array:
        """The average, from the total of all terms."""


class ArithmeticMean(Reduction):
    def term(self, out: jax.Array, rep: Rep | None, back: ElementMaps | None, once: bool) -> tuple:
        return (out if rep is None or back is None else moved(rep, back, out, once),)

    def total(self, terms: tuple, used: jax.Array) -> jax.Array:
        return jnp.where(_along_elements(used, terms[0]), widened(terms[0]), 0).sum(0)

    def empty(self, like: jax.Array) -> jax.Array:
        return jnp.zeros_like(like)

    def merged(self, total: jax.Array, other: jax.Array) -> jax.Array:
        return total + other

    def result(self, total: jax.Array, order: int, dtype: DType) -> jax.Array:
        return (total / order).astype(common_dtype(dtype, 1.0))


class LogMeanExp(Reduction):
    """A total is `(peak, rest)`, and stands for `exp(peak) * rest`.

    Signs and phases stay factors, since as logarithms they would not cancel exactly.
    """

    def needs(self, rep: Rep) -> str | None:
        return None if rep.generators.is_monomial else "outputs that the group does not mix"

    def term(self, out: jax.Array, rep: Rep | None, back: ElementMaps | None, once: bool) -> tuple:
        logs = floating(jnp.asarray(out))
        if rep is None or back is None:
            return logs, jnp.ones_like(logs)
        sources, factors = back.monomial()
        logs = phased(logs, rep.is_complex or bool(rep.generators.flips.any()))
        return logs.at[..., sources].get(unique_indices=once), per_feature(factors, logs)

    def total(self, terms: tuple, used: jax.Array) -> tuple[jax.Array, jax.Array]:
        logs, factors = map(widened, terms)
        # The padding repeats elements, so it changes no peak.
        peak = jax.lax.stop_gradient(logs.real.max(axis=0))
        sizes = jnp.exp(logs - _finite(peak)[None].astype(logs.dtype))
        return peak, jnp.where(_along_elements(used, logs), factors * sizes, 0).sum(0)

    def empty(self, like: tuple) -> tuple[jax.Array, jax.Array]:
        return jnp.full_like(like[0], -jnp.inf), jnp.zeros_like(like[1])

    def merged(self, total: tuple, other: tuple) -> tuple[jax.Array, jax.Array]:
        peak = jnp.maximum(total[0], other[0])
        first, second = (
            rest * jnp.exp(jax.lax.stop_gradient(old_peak - _finite(peak))).astype(rest.dtype)
            for old_peak, rest in (total, other)
        )
        return peak, first + second

    def result(self, total: tuple, order: int, dtype: DType) -> jax.Array:
        peak, rest = total
        # A sum that cancels exactly gets a constant below rounding. NetKet divides by amplitudes.
        rest = jnp.where(rest == 0, float(jnp.finfo(rest.dtype).eps) ** 2, rest)
        return (jnp.log(rest / order) + peak.astype(rest.dtype)).astype(dtype)


def log_weighted_sum(logs: jax.Array, weights: np.ndarray) -> jax.Array:
    """`log sum_i weights[i] exp logs[..., i]`, as `LogMeanExp` takes it."""
    weights = np.real_if_close(weights)
    if not (counts := np.abs(weights) > 1e-9).all():  # the others must not set the peak
        logs, weights = logs[..., np.flatnonzero(counts)], weights[counts]
    logs = phased(logs, np.iscomplexobj(weights) or bool((weights < 0).any()))
    peak = jax.lax.stop_gradient(logs.real.max(axis=-1))
    sizes = jnp.exp(logs - _finite(peak)[..., None].astype(logs.dtype))
    return LogMeanExp().result((peak, (per_feature(weights, logs) * sizes).sum(-1)), 1, logs.dtype)


def _along_elements(used: jax.Array, terms: jax.Array) -> jax.Array:
    return used.reshape(-1, *[1] * (terms.ndim - 1))


def _finite(peak: jax.Array) -> jax.Array:
    return jnp.where(jnp.isfinite(peak), peak, 0)


REDUCTIONS: dict[str, Reduction] = {"mean": ArithmeticMean(), "logmeanexp": LogMeanExp()}
