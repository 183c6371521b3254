"""A user's `gradients`, laid out as `jax.jacrev` would give them for each row."""

import math

import jax
import numpy as np

from gequiv.errors import InputError
from gequiv.jax_tools.trees import described
from gequiv.jax_tools.types import PyTree


def flat_gradients(gradients: PyTree, x: PyTree, y: PyTree, name: str) -> list[np.ndarray | None]:
    """For each array of x: (rows, outputs, its entries), or None where none are given.

    All three are trees of arrays with a leading axis of rows.
    """
    try:
        by_output = [gradients] if _is_like(x, gradients) else _up_to(y, gradients)
        by_input = list(zip(*(_up_to(x, tree) for tree in by_output), strict=True))
        outputs = jax.tree.leaves(y) if len(by_output) > 1 else [None]
        flat = [
            None
            if all(part is None for part in parts)
            else np.hstack(
                [_flat(part, leaf, out) for part, out in zip(parts, outputs, strict=True)]
            )
            for parts, leaf in zip(by_input, jax.tree.leaves(x), strict=True)
        ]
    except ValueError:
        rows = jax.tree.map(lambda leaf: np.empty(leaf.shape[1:], bool), (gradients, x))
        raise InputError(
            f"A row of {name} is {described(rows[0])}, and a row of x is {described(rows[1])}. "
            "Give them the structure and shapes of x, with None for an array that has none. For "
            "several outputs, the outputs' axes come first: (rows, outputs, inputs)."
        ) from None
    if any(map(np.iscomplexobj, jax.tree.leaves((gradients, x, y)))):
        raise InputError(f"{name} is for real x and y. Split complex numbers into their two parts.")
    return flat


def _up_to(outer: PyTree, tree: PyTree) -> list[PyTree]:
    return jax.tree.structure(outer).flatten_up_to(tree)  # type: ignore[attr-defined]


def _is_like(x: PyTree, gradients: PyTree) -> bool:
    """Whether they have the structure of x itself, and not a copy of it for each array of y."""
    try:
        return all(part is None or isinstance(part, np.ndarray) for part in _up_to(x, gradients))
    except ValueError:
        return False


def _flat(gradient: object, x: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    """Axes of length 1 may be missing, as they may in y."""
    if not isinstance(gradient, np.ndarray):
        raise ValueError
    given, wanted = ([n for n in array.shape[1:] if n != 1] for array in (gradient, x))
    if given[len(given) - len(wanted) :] != wanted:
        raise ValueError
    outputs = -1 if y is None else math.prod(y.shape[1:])
    return gradient.reshape(len(gradient), outputs, math.prod(wanted))
