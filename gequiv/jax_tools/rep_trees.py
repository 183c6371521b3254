"""Trees of representations, matched to trees of arrays by their keys and positions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import numpy as np

from gequiv.errors import InputError
from gequiv.groups import Field, Group, Rep
from gequiv.groups.field import feature_rep, grid_axes
from gequiv.groups.group import require_same_group
from gequiv.jax_tools.trees import Path, described, path_of
from gequiv.jax_tools.types import PyTree

Reps: TypeAlias = Any
"""A `Rep` or a `Field`, or a pytree of them. None stands for a part that stays as it is."""


class RepTree:
    """Any mapping matches a dict and a list matches a tuple, since Flax freezes its arguments."""

    def __init__(self, reps: Reps, name: str) -> None:
        entries = jax.tree.leaves_with_path(reps, is_leaf=lambda node: node is None)
        self._reps: dict[Path, Rep | Field | None] = {path_of(keys): rep for keys, rep in entries}
        self._given, self._name = reps, name
        require_same_group(*self.feature_reps)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RepTree) and self._reps == other._reps

    def __hash__(self) -> int:
        return hash(frozenset(self._reps.items()))

    @property
    def by_path(self) -> dict[Path, Rep | Field]:
        return {path: rep for path, rep in self._reps.items() if rep is not None}

    @property
    def reps(self) -> list[Rep | Field]:
        return list(self.by_path.values())

    @property
    def feature_reps(self) -> list[Rep]:
        return list(map(feature_rep, self.reps))

    @property
    def fields(self) -> list[Field]:
        return [rep for rep in self.reps if isinstance(rep, Field)]

    @property
    def has_fixed_parts(self) -> bool:
        return None in self._reps.values()

    @property
    def group(self) -> Group:
        if not self.reps:
            raise InputError(
                f"{self._name} is {self._given!r}, which holds no representation. Give a Rep, or a "
                'tree of them, as in {"q": a, "v": b}.'
            )
        return self.reps[0].group

    def fits(self, tree: PyTree) -> bool:
        return self._fault(tree, None) is None

    def of(
        self, tree: PyTree, what: str, rows: list[tuple] | None = None
    ) -> list[Rep | Field | None]:
        """The representation of each leaf of a tree, which must match.

        A leaf of one feature may leave that axis out, if it then has one of these shapes of `rows`.
        """
        if (fault := self._fault(tree, rows)) is not None:
            sizes = jax.tree.map(lambda rep: feature_rep(rep).dim, self._given)
            grid = ", after those of a Field's grid" if self.fields else ""
            raise InputError(
                f"{self._name} has {sizes} features, but {what} {described(tree)}{fault}. Give one "
                f"array for each representation, with its features in the last axis{grid}."
            )
        return [self._reps.get(path_of(keys)) for keys, _ in jax.tree.leaves_with_path(tree)]

    def _fault(self, tree: PyTree, rows: list[tuple] | None) -> str | None:
        shapes = {path_of(keys): np.shape(leaf) for keys, leaf in jax.tree.leaves_with_path(tree)}
        for path, rep in self.by_path.items():
            shape = shapes.pop(path, None)
            if shape is None or not (_has_features(rep, shape) or is_bare(rep, shape, rows or [])):
                cause = "is missing or no array" if shape is None else "has another size"
                return f", in which {_spelt(path)} {cause}" if path else ""
        for path in shapes:
            if not any(path[:depth] in self._reps for depth in range(len(path) + 1)):
                return f", in which {_spelt(path)} has no representation" if path else ""
        return None


def row_shape(rep: Rep | Field, shape: tuple) -> tuple:
    """The leading axes of an array, which the group does not move."""
    return shape[: -1 - grid_axes(rep)]


def is_bare(rep: Rep | Field | None, shape: tuple, rows: list[tuple]) -> bool:
    """Whether an output leaves out the axis of its one feature. `rows` are those of the inputs."""
    if rep is None or feature_rep(rep).dim != 1 or len(shape) < grid_axes(rep):
        return False
    if _has_features(rep, shape) and (isinstance(rep, Rep) or row_shape(rep, shape) in rows):
        return False
    return shape[: len(shape) - grid_axes(rep)] in rows


def _has_features(rep: Rep | Field, shape: tuple) -> bool:
    return len(shape) > grid_axes(rep) and shape[-1] == feature_rep(rep).dim


def called(function: Callable[[PyTree], PyTree], x: PyTree) -> PyTree:
    """`function(x)`, with advice for a function that wants a tuple's parts separately."""
    try:
        return function(x)
    except TypeError as error:
        if not isinstance(x, tuple | list) or "required positional argument" not in str(error):
            raise
        raise InputError(
            f"The function gets its {len(x)} inputs as one argument, but {error}. If it takes them "
            "separately, give lambda x: function(*x)."
        ) from error


def _spelt(path: Path) -> str:
    return "".join(f"[{key}]" if key.isdecimal() else f"[{key!r}]" for key in path)
