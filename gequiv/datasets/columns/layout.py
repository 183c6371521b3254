"""The shapes of images, tokens and sets, whose rows travel flat from a file to a model."""

import math
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from gequiv.jax_tools.types import Array
from gequiv.store.files import Json

Rows = TypeVar("Rows", bound=Array)

MAX_ID = 2**24
"""Token ids travel in float32, which holds every whole number up to this."""


class RowLayout(NamedTuple):
    """A run directory keeps the one that it was begun with."""

    input_shape: tuple[int, ...] = ()
    """That of one row, if the inputs are one array with more than two axes. Otherwise empty."""
    target_shape: tuple[int, ...] = ()
    """The same for the targets."""
    has_ids: bool = False
    """Whether the inputs are whole numbers that stay unscaled, so that they may be token ids."""

    def inputs(self, x: Rows) -> Rows:
        """(..., inputs) in their own shape."""
        return _shaped(x, self.input_shape)

    def targets(self, y: Rows) -> Rows:
        """(..., outputs) in the targets' shape."""
        return _shaped(y, self.target_shape)

    def to_json(self) -> Json:
        return {key: value for key, value in self._asdict().items() if value}

    @classmethod
    def from_json(cls, saved: Json) -> Self:
        inputs, targets = (tuple(saved.get(key, ())) for key in ("input_shape", "target_shape"))
        return cls(inputs, targets, saved.get("has_ids", False))


def are_ids(x: np.ndarray) -> bool:
    return bool(x.min(initial=0) >= 0 and x.max(initial=0) <= MAX_ID and not (x % 1).any())


def flattened(values: Rows, shape: tuple[int, ...]) -> Rows:
    """(..., *shape) with one axis in the place of those. Any other array stays as it is."""
    if not shape or values.shape[-len(shape) :] != shape:
        return values
    return cast(Rows, values.reshape(*values.shape[: -len(shape)], math.prod(shape)))


def _shaped(values: Rows, shape: tuple[int, ...]) -> Rows:
    return cast(Rows, values.reshape(*values.shape[:-1], *shape)) if shape else values
