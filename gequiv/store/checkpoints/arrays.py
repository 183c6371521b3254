"""A tree of arrays as the named arrays that a checkpoint holds, and back."""

import jax
import numpy as np

from gequiv.errors import InputError
from gequiv.jax_tools.types import PyTree

Arrays = dict[str, np.ndarray]


def named(tree: PyTree, prefix: str) -> Arrays:
    """A tree's leaves under their paths, such as "state.params.w"."""
    return {
        jax.tree_util.keystr((prefix, *path), simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def filled(template: PyTree, arrays: Arrays, prefix: str) -> PyTree:
    """The inverse of `named`, for a tree shaped like `template`."""
    leaves = []
    for name, like in named(template, prefix).items():
        leaves.append(arrays.get(name) if like.size else np.zeros(like.shape, like.dtype))
        if getattr(leaves[-1], "shape", None) != like.shape:
            raise InputError(
                f"The checkpoint has no {name} of shape {like.shape}, so it comes from another "
                "model or optimiser. Use the one that saved it, or a new directory."
            )
    return jax.tree.unflatten(jax.tree.structure(template), leaves)
