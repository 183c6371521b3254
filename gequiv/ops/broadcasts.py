"""Notice a loss that pairs every row with every other, because (n,) has met (n, 1)."""

from collections.abc import Callable, Iterator

import jax
from jax.extend.core import Jaxpr, subjaxprs

from gequiv.ops.types import PyTree

PROBE_ROWS = 10_007  # no other axis is likely to have this length


def crosses_rows(loss: Callable[[PyTree, PyTree], PyTree], outputs: PyTree, y: PyTree) -> bool:
    """Whether `loss` forms a table of rows against rows, and relies on broadcasting across ranks.

    A pairwise loss that adds its own axes, as in `a[:, None] - a[None]`, means to form that table.
    """
    if not all(hasattr(leaf, "dtype") for leaf in jax.tree.leaves((outputs, y))):
        return False
    given = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), (outputs, y))
    rows = next((leaf.shape[0] for leaf in jax.tree.leaves(given) if leaf.ndim), None)
    if rows is None or _traced(loss, given, "raise"):
        return False
    probe = jax.tree.map(
        lambda s: s.update(shape=(PROBE_ROWS, *s.shape[1:])) if s.shape[:1] == (rows,) else s, given
    )
    for arguments in (probe, given):  # the probe fails if the loss holds a value for each row
        if jaxpr := _traced(loss, arguments, "allow"):
            return _repeats_an_axis(jaxpr, [leaf.shape for leaf in jax.tree.leaves(arguments)])
    return False


def _traced(loss: Callable, arguments: tuple, rank_promotion: str) -> Jaxpr | None:
    try:
        with jax.numpy_rank_promotion(rank_promotion):
            return jax.make_jaxpr(lambda *sides: loss(*sides))(*arguments).jaxpr
    except Exception:  # it may need concrete values, and any real fault recurs in the real call
        return None


def _repeats_an_axis(jaxpr: Jaxpr, given: list[tuple[int, ...]]) -> bool:
    """Whether some value has a batch axis more often than any of the given shapes has it."""
    lengths = {length for shape in given for length in shape[:-1] or shape if length > 1}
    most = {length: max(shape.count(length) for shape in given) for length in lengths}
    return any(shape.count(length) > most[length] for shape in _shapes(jaxpr) for length in most)


def _shapes(jaxpr: Jaxpr) -> Iterator[tuple[int, ...]]:
    yield from (getattr(out.aval, "shape", ()) for step in jaxpr.eqns for out in step.outvars)
    for inner in subjaxprs(jaxpr):
        yield from _shapes(inner)
