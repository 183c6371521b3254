"""The terms of any loss, named or a user's own, on any tree of outputs."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp

from gequiv.errors import InputError
from gequiv.jax_tools.conversion import as_array
from gequiv.jax_tools.trees import described, is_one_array, same_structure
from gequiv.jax_tools.types import Array, PyTree
from gequiv.losses.broadcasting import crosses_rows
from gequiv.losses.named import as_targets, named_loss
from gequiv.ops.numerics import added

Loss = str | Callable[[PyTree, PyTree], Array | Mapping[str, Array]]
"""A name, or a function of outputs and targets that gives values, or a dict of named terms."""

UNNAMED = ""
"""The one term of a loss that names none."""


def loss_terms(loss: Loss, outputs: PyTree, y: PyTree, *, batched: bool) -> dict[str, jax.Array]:
    """Each term's values, still to be averaged.

    If the leading axis is one of rows, `batched` says so, and a named loss then keeps that axis.
    """
    if not isinstance(loss, str):
        return _users_terms(loss, outputs, y)
    if not same_structure(outputs, y):
        raise InputError(
            f"The model returns {described(outputs)}, but y is {described(y)}. Give y the "
            "structure of the outputs, or pass a loss of your own."
        )
    named, parts = named_loss(loss), output_arrays(outputs, batched)
    total = sum(named.averages(part.shape) for part in parts)
    means = []
    for part, target in zip(parts, jax.tree.leaves(y), strict=True):
        values = named.per_row(part, as_array(as_targets(target, part.shape, loss)))
        share = named.averages(part.shape) / total if total else 1
        means.append(share * values.mean(axis=range(batched, values.ndim)))
    return {UNNAMED: added(means)}


def output_arrays(outputs: PyTree, batched: bool) -> list[jax.Array]:
    """The leaves, each with an axis of outputs. One number a row may come without it."""
    leaves = map(as_array, jax.tree.leaves(outputs))
    return [leaf[..., None] if leaf.ndim == batched else leaf for leaf in leaves]


def _users_terms(loss: Callable, outputs: PyTree, y: PyTree) -> dict[str, jax.Array]:
    """A user's loss, unless (n, 1) has met (n,) and been broadcast to (n, n)."""
    if not crosses_rows(loss, outputs, y):
        return _as_terms(loss(outputs, y))
    raise InputError(
        f"The outputs have shape {described(outputs)} and the targets {described(y)}, which this "
        "loss may broadcast against each other, pairing each row with every row's target. (n,) "
        "less (n, 1) is an (n, n) table, so give both sides one shape, as in outputs[:, 0] - y. If "
        "you mean that table, write both axes, as in a[:, None] - b[None]."
    )


def _as_terms(values: Array | Mapping[str, Array]) -> dict[str, jax.Array]:
    if is_one_array(values):
        return {UNNAMED: jnp.asarray(values)}
    if not (values and isinstance(values, Mapping)) or not all(
        name and isinstance(name, str) and jax.tree_util.all_leaves([term])
        for name, term in values.items()
    ):
        raise InputError(
            f"The loss returned {described(values)}. Return an array, or a dict that gives an "
            "array for each term's name."
        )
    return {name: jnp.asarray(term) for name, term in values.items()}
