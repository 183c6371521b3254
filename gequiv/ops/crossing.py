"""Find a loss that broadcasts (rows, 1) against (rows,), and so sets each row against all others.

The table is often averaged away again, so the result's shape does not show it. The trace does.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from gequiv.ops.jaxprs import propagate
from gequiv.ops.types import PyTree

ODD_ROWS = 1009
"""A number of rows that no other axis is likely to have."""


class _Origin(NamedTuple):
    sides: frozenset[int] = frozenset()
    """Which of the loss's two arguments an array comes from."""
    row_axes: int = 0
    """Not counting those along which it was only repeated."""
    is_expanded: bool = False
    """Whether the last step gave it an axis for pairs, as `[:, None, :]` does."""
    is_column: bool = False
    """Whether the last step stood a vector of outputs up, as `[:, None]` does."""
    is_reduced: bool = False
    """Whether the last step summed an axis away, or the like. `keepdims` then puts it back."""
    is_stretched: bool = False
    """Whether the last step made a table of a vector, as `jnp.where` does to its operands."""


def crosses_rows(loss: Callable[[PyTree, PyTree], PyTree], outputs: PyTree, y: PyTree) -> bool:
    """Whether a mismatch of ranks pairs all rows of one array with all rows of another.

    Pairs that are asked for pass: those of an array with itself, those with a new axis written
    out, as in `o[:, None] - y`, those between vectors of features, and all in a loss that takes a
    product such as `o @ y.T`. So does a loss that cannot be traced.
    """
    leaves = [jax.tree.leaves(side) for side in (outputs, y)]
    sides = [side for side, own in enumerate(leaves) for _ in own]
    rows = next((_shape(leaf)[0] for own in leaves for leaf in own if _shape(leaf)), 1)

    def traced(count: int, promotion: str) -> ClosedJaxpr:
        def resized(leaf: jax.Array) -> jax.ShapeDtypeStruct:
            shape = _shape(leaf)
            shape = (count, *shape[1:]) if shape[:1] == (rows,) else shape
            return jax.ShapeDtypeStruct(shape, jax.numpy.result_type(leaf))

        with jax.numpy_rank_promotion(promotion):
            return jax.make_jaxpr(lambda *given: loss(*given))(*jax.tree.map(resized, (outputs, y)))

    for count in (ODD_ROWS, rows) if rows > 1 else ():
        with suppress(Exception):  # a loss may work for one number of rows alone
            if not (found := _crossings(traced(count, "allow"), sides, count, rows)):
                return False
            try:
                traced(count, "raise")
            except ValueError:
                return True
            return any(operand.is_stretched for operand in found)
    return False


def _crossings(program: ClosedJaxpr, sides: list[int], count: int, rows: int) -> list[_Origin]:
    """The operands of each step that makes a table of rows from arrays of different origins.

    The program was traced for `count` rows, and its constants were made for `rows`.
    """
    found: list[_Origin] = []
    products = []

    def rule(equation: JaxprEqn, operands: list[_Origin]) -> list[_Origin]:
        name = equation.primitive.name
        given, made = ([*map(_shape, own)] for own in (equation.invars, equation.outvars))
        if name in ("broadcast_in_dim", "convert_element_type") or (
            name == "reshape" and made[0].count(count) == 1
        ):
            return [_reshaped(operands[0], given[0], made[0], count)]
        lines = [operand for operand in operands if operand.row_axes]
        is_table = any(shape.count(count) > 1 for shape in made)
        products.append(is_table and name == "dot_general")
        is_plain = all(own.row_axes == 1 and not own.is_expanded for own in lines)
        is_outer = any(own.is_column for own in lines) and all(len(own.sides) == 1 for own in lines)
        is_crossed = is_table and is_plain and not is_outer and len({o.sides for o in lines}) > 1
        # A column of errors that meets a constant for each row, such as a weight.
        kinds = {(len(own.sides), shape) for own, shape in zip(operands, given, strict=True)}
        if is_crossed or kinds == {(2, (count, 1)), (0, (1, rows))}:
            found.extend(lines)
        joined = frozenset[int]().union(*(operand.sides for operand in operands))
        is_reduced = name.startswith(("reduce_", "arg"))
        return [_Origin(joined, shape.count(count), is_reduced=is_reduced) for shape in made]

    pairs = zip(sides, map(_shape, program.jaxpr.invars), strict=True)
    inputs = [_Origin(frozenset([side]), shape.count(count)) for side, shape in pairs]
    propagate(program, inputs, lambda own: _Origin(row_axes=_shape(own).count(count)), rule)
    return [] if any(products) else found


def _reshaped(
    origin: _Origin, before: tuple[int, ...], after: tuple[int, ...], rows: int
) -> _Origin:
    if before == after:
        return origin
    is_stood_up = (before, after) == ((rows,), (rows, 1))
    return origin._replace(
        is_expanded=after[:2] == (rows, 1) and len(after) > max(len(before), 2),
        is_column=is_stood_up and origin.sides == {0} and not origin.is_reduced,
        is_stretched=len(before) < len(after) and after.count(rows) > 1,
    )


def _shape(value: object) -> tuple[int, ...]:
    return tuple(getattr(getattr(value, "aval", value), "shape", ()))
