"""A hint to XLA about an array's order in memory, which `jax.export` leaves out."""

import jax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gequiv.device.profile import profile


def row_major(array: jax.Array) -> jax.Array:
    """The same array, with its last axis innermost. Its cotangent is laid out alike.

    `with_layout_constraint` alone would do, but a program that holds one cannot be exported, or
    split over devices.
    """
    return _row_major.bind(array)


def stored(array: jax.Array) -> jax.Array:
    """The same array, at the end of a fused loop. So is its cotangent.

    On a CPU, XLA fuses a reshaping with its neighbours, past any optimisation barrier. The loop
    then divides to find its entries, and is not vectorised. A layout constraint does end it.
    """
    return row_major(array) if profile().fuses_reshapes_badly else array


def _constrained(array: jax.Array) -> jax.Array:
    return with_layout_constraint(array, Layout(major_to_minor=tuple(range(array.ndim))))


def _lowered(context: mlir.LoweringRuleContext, array: object) -> object:
    # XLA cannot split a layout constraint, and would gather the array on every device.
    is_split = getattr(context.module_context.axis_context, "num_devices", 1) > 1
    if context.is_forward_compat() or is_split:
        return [array]
    return mlir.lower_fun(_constrained, multiple_results=False)(context, array)


_row_major = Primitive("row_major")
_row_major.def_impl(lambda array: array)
_row_major.def_abstract_eval(lambda array: array)
ad.deflinear2(_row_major, lambda cotangent, _: [row_major(cotangent)])
batching.defvectorized(_row_major)
mlir.register_lowering(_row_major, _lowered)  # type: ignore[arg-type]
