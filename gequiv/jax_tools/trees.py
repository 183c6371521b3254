"""Compare and describe trees of arrays."""

import numbers
from collections.abc import Sequence

import jax
import numpy as np

from gequiv.jax_tools.types import PyTree

Path = tuple[str, ...]


def path_of(keys: Sequence[object]) -> Path:
    """A leaf's place, spelt alike whether its containers have keys, positions or attributes."""
    return tuple(jax.tree_util.keystr((key,), simple=True) for key in keys)


def same_structure(tree: PyTree, other: PyTree) -> bool:
    return jax.tree.structure(tree) == jax.tree.structure(other)  # type: ignore[operator]


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def stacked_shape(node: object) -> tuple[int, ...] | None:
    """The shape of the one array that nested lists and tuples would make, if they would."""
    if isinstance(node, list | tuple) and type(node) in (list, tuple):
        shape, *others = set(map(stacked_shape, node)) or {None}
        return None if others or shape is None else (len(node), *shape)
    return () if isinstance(node, numbers.Number) else getattr(node, "shape", None)


def is_one_array(node: object) -> bool:
    """An array, a list of equal rows, or nested plain numbers. A tuple of arrays is a tree."""
    leaves = jax.tree.leaves(node) if isinstance(node, tuple) else ()
    is_tree = not all(isinstance(leaf, numbers.Number | np.bool_) for leaf in leaves)
    return not is_tree and stacked_shape(node) is not None


def described(tree: PyTree) -> str:
    """A tree with each array's shape in its place, for a message."""
    return str(jax.tree.map(lambda leaf: tuple(getattr(leaf, "shape", ())), tree))
