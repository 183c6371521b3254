"""From a file's inputs to a model's, before any scaling."""

from dataclasses import dataclass

import numpy as np

from gequiv.ops.distances import PairTangents


@dataclass(frozen=True)
class Encoding:
    """A table's coded columns are the model's inputs as they stand."""

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """(rows, the model's inputs), from (rows, the file's)."""
        return x

    def tangents(self, x: np.ndarray) -> PairTangents | None:
        """The derivatives of the model's inputs in the file's. None for the identity."""
        return None

    def freedom(self, inputs: int) -> int:
        """In how many independent directions so many of the file's inputs move the model's."""
        return inputs
