"""Notice a loss that pairs every row with every other, because (n,) has met (n, 1)."""

from collections import Counter
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from gequiv.ops.types import PyTree


def crosses_rows(loss: Callable[[PyTree, PyTree], PyTree], outputs: PyTree, y: PyTree) -> bool:
    """Whether `loss` forms a table of rows against rows by accident, in broadcasting across ranks.

    A pairwise loss means to form that table, and shows it by a product such as `a @ b.T` or by an
    axis of its own, as in `a[:, None] - b`.
    """
    if _traced(loss, (outputs, y), "raise") or not (jaxpr := _traced(loss, (outputs, y), "allow")):
        return False
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves((outputs, y))]
    lengths = {length for shape in shapes for length in shape[:-1] or shape if length > 1}
    given = _axes(jaxpr.invars)
    tables = list(_tables(jaxpr, {length: given[length] for length in lengths}))
    return bool(tables) and not any(tables)


def _traced(loss: Callable, arguments: tuple, rank_promotion: str) -> Jaxpr | None:
    try:
        with jax.numpy_rank_promotion(rank_promotion):
            return jax.make_jaxpr(lambda *sides: loss(*sides))(*arguments).jaxpr
    except Exception:  # it may need concrete values, and any real fault recurs in the real call
        return None


def _tables(jaxpr: Jaxpr, given: dict[int, int]) -> Iterator[bool]:
    """For each step that makes more axes of a batch's length than `given`, whether it is meant."""
    makers = {out: step for step in jaxpr.eqns for out in step.outvars}

    def maker(value: object) -> JaxprEqn | None:
        return makers.get(value) if isinstance(value, Var) else None

    def has_added_axis(value: object) -> bool:
        step = maker(value)
        if step is None or step.primitive.name != "broadcast_in_dim":
            return False
        before = maker(step.invars[0])  # keepdims=True adds an axis too, with no table in mind
        return before is None or not before.primitive.name.startswith("reduce_")

    for step in jaxpr.eqns:
        if inner := list(jaxprs_in_params(step.params)):
            yield from (meant for own in inner for meant in _tables(own, given))
            continue
        before, after = _axes(step.invars), _axes(step.outvars)
        if any(after[length] > max(before[length], count) for length, count in given.items()):
            is_outer = len(step.invars) > 1 and all(map(has_added_axis, step.invars))
            yield is_outer or step.primitive.name == "dot_general"


def _axes(values: list) -> Counter[int]:
    """For each length, the most axes of that length that one of the values has."""
    most: Counter[int] = Counter()
    for value in values:
        most |= Counter(getattr(value.aval, "shape", ()))
    return most
