"""Compare and describe trees of arrays."""

import jax

from gequiv.ops.types import PyTree


def same_structure(one: PyTree, other: PyTree) -> bool:
    return jax.tree.structure(one) == jax.tree.structure(other)  # type: ignore[operator]


def described(tree: PyTree) -> str:
    """A tree with each array's shape in its place, for a message."""
    return str(jax.tree.map(lambda leaf: tuple(getattr(leaf, "shape", ())), tree))
