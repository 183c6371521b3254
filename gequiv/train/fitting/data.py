"""`fit`'s training rows and held-out rows, checked against each other."""

from dataclasses import replace
from typing import NamedTuple

from jax.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.jax_tools.trees import described, same_structure
from gequiv.jax_tools.types import PyTree
from gequiv.train.sources.columns import RecordSource, is_source
from gequiv.train.sources.frames import by_name
from gequiv.train.sources.rows import UserRows, rows_of


class FitData(NamedTuple):
    training: UserRows
    validation: UserRows | None


def make_data(
    x: PyTree,
    y: PyTree,
    *,
    sample_weight: ArrayLike | None,
    gradients: PyTree,
    gradient_weight: float | None,
    validation: tuple[PyTree, ...] | RecordSource | None,
    validation_gradients: PyTree,
) -> FitData:
    """From the arguments of `fit` that have these names."""
    training = rows_of(x, y, sample_weight)
    held_out = None if validation is None else _validation_rows(validation, training, x, y)
    # A frame of gradients may have the column names of x, or names of its own.
    gradients = by_name(gradients, x, "gradients", may_differ=True)
    validation_gradients = by_name(validation_gradients, x, "validation_gradients", may_differ=True)
    validation_gradients = by_name(validation_gradients, gradients, "validation_gradients")
    if gradients is None:
        if gradient_weight or validation_gradients is not None:
            name = "gradient_weight" if gradient_weight else "validation_gradients"
            raise InputError(f"{name} needs the training rows' gradients. Pass gradients=dy_dx.")
        return FitData(training, held_out)
    if validation_gradients is not None and held_out is None:
        raise InputError("validation_gradients needs its rows. Pass validation=(x, y).")
    rows = training.with_gradients(gradients)
    held_rows = held_out
    if held_out is not None and validation_gradients is not None:
        held_rows = held_out.with_gradients(validation_gradients)
    weight = rows.balanced_weight() if gradient_weight is None else float(gradient_weight)
    if not weight:  # the gradients have been checked, and are left out
        return FitData(training, held_out)
    if held_rows is not None:
        held_rows = replace(held_rows, gradient_weight=weight)
    return FitData(replace(rows, gradient_weight=weight), held_rows)


def _validation_rows(
    given: tuple[PyTree, ...] | RecordSource, training: UserRows, x: PyTree, y: PyTree
) -> UserRows:
    if is_source(given):
        given = given, None
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError("validation takes a pair of arrays, (x, y), or (x, y, weights).")
    held_out = rows_of(
        by_name(given[0], x, "validation x"),
        by_name(given[1], y, "validation y"),
        given[2] if len(given) == 3 else None,
        "validation ",
    )
    wanted, got = (rows.blank(len(rows))[:2] for rows in (training, held_out))
    if not same_structure(wanted, got):
        raise InputError(
            f"The validation rows are {described(got)}, but the training rows are "
            f"{described(wanted)}. Give both the same structure."
        )
    return held_out
