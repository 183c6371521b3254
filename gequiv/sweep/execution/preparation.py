"""From the rows of a data set to the batches of a run: encoded, scaled, and with derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gequiv.data.dataset import Rows
from gequiv.data.encoding import Encoding
from gequiv.data.scaling import Scaling
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives, balanced_weight

CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Preparation:
    encoding: Encoding
    scaling: Scaling

    def encoded(self, rows: Rows) -> Rows:
        """With the model's inputs, unscaled, and without gradients."""
        return Rows(self.encoding.inputs(rows.x), rows.y, rows.weight)

    def batch(self, rows: Rows, dtype: str, gradient_weight: float) -> Batch:
        """What the solver gets. The gradients are left out if their weight is 0."""
        own, scaling = self.encoded(rows), self.scaling

        def scaled(values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
            result = np.empty(values.shape, dtype)
            for span in spans(own):  # no copy of all rows in float64
                result[span] = (values[span] - shift) / scale
            return result

        x = scaled(own.x, scaling.x_shift, scaling.x_scale)
        y = scaled(own.y, scaling.y_shift, scaling.y_scale)
        weight = None if rows.weight is None else (rows.weight / rows.weight.mean()).astype(dtype)
        if rows.gradients is None or not gradient_weight:
            return Batch(x, y, weight)
        parts = [self._reduced(rows.at(span), dtype) for span in self.spans(rows)]
        targets, *tangents = map(np.concatenate, zip(*parts, strict=True))
        each = np.full(len(x), gradient_weight / rows.gradients[0].size, dtype)
        return Batch(x, y, weight, derivatives=Derivatives([targets], each, *tangents))

    def derivatives(self, rows: Rows) -> Derivatives:
        """In scaled units, along each of the file's inputs, and with a weight of 1."""
        assert rows.gradients is not None
        own = Derivatives.weighted([rows.gradients / self.gradient_unit(rows)], 1, float)
        tangents = self.encoding.tangents(rows.x)
        return own if tangents is None else own._replace(tangents=tangents / self.scaling.x_scale)

    def gradient_unit(self, rows: Rows) -> np.ndarray:
        """(outputs, the file's inputs): a scaled gradient of 1, in the file's units.

        The file's inputs are scaled only if they are the model's own.
        """
        is_own = self.encoding.tangents(rows.x[:1]) is None
        return np.outer(self.scaling.y_scale, 1 / self.scaling.x_scale if is_own else [1])

    def balanced_weight(self, rows: Rows) -> float:
        """The default `gradient_weight`, or 0 for rows that have no gradients."""
        if rows.gradients is None:
            return 0.0
        y = (rows.y - self.scaling.y_shift) / self.scaling.y_scale
        return balanced_weight(y, rows.gradients / self.gradient_unit(rows), rows.weight)

    def spans(self, rows: Rows) -> Iterator[slice]:
        """The rows in chunks whose `derivatives` take a few megabytes."""
        first = self.derivatives(rows.at(slice(1)))
        size = max(16, CHUNK_VALUES // (first.per_row + np.size(first.tangents) + 32))  # type: ignore[arg-type]
        return (slice(start, start + size) for start in range(0, len(rows.x), size))

    def _reduced(self, rows: Rows, dtype: str) -> list[np.ndarray]:
        """The targets and any tangents, in a basis of the directions that move the model's inputs.

        In the others every model has the same error, such as a molecule's net force and torque.
        """
        (targets,), _, tangents = self.derivatives(rows)
        assert targets is not None
        if tangents is None:
            return [np.asarray(targets, dtype)]
        rank = self.encoding.freedom(tangents.shape[1])
        basis = np.linalg.eigh(tangents @ tangents.swapaxes(1, 2))[1][..., -rank:]
        return [
            np.asarray(own, dtype) for own in (targets @ basis, basis.swapaxes(1, 2) @ tangents)
        ]


def spans(rows: Rows) -> Iterator[slice]:
    """The rows in chunks of a few megabytes."""
    size = max(1024, CHUNK_VALUES // (rows.x.shape[1] + rows.y.shape[1] + 32))
    return (slice(start, start + size) for start in range(0, len(rows.x), size))
