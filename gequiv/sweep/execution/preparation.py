"""From the rows of a data set to the batches of a run: encoded, scaled, and with derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from gequiv.chunks import chunks
from gequiv.datasets.encoding import Encoding
from gequiv.datasets.molecules.pairs import without_rigid_motion
from gequiv.datasets.rows import CodedRows
from gequiv.datasets.scaling import Scaling
from gequiv.ops.distances import PairTangents
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives, balanced_weight

CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Preparation:
    """How one run encodes and scales the data's rows."""

    encoding: Encoding
    scaling: Scaling

    def encoded(self, rows: CodedRows) -> CodedRows:
        """With the model's inputs, unscaled, and without gradients."""
        return CodedRows(self.encoding.inputs(rows.x), rows.y, rows.weight)

    def batch(
        self, rows: CodedRows, dtype: str, gradient_weight: float, reduces_forces: bool
    ) -> Batch:
        """What the solver gets. The gradients are left out if their weight is 0.

        `reduces_forces` is as `Sweep.reduces_forces` says.
        """
        encoded, scaling = self.encoded(rows), self.scaling

        def scaled(values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
            result = np.empty(values.shape, dtype)
            for chunk in row_chunks(encoded):  # no copy of all rows in float64
                result[chunk] = (values[chunk] - shift) / scale
            return result

        x = scaled(encoded.x, scaling.x_shift, scaling.x_scale)
        y = scaled(encoded.y, scaling.y_shift, scaling.y_scale)
        weight = None if rows.weight is None else (rows.weight / rows.weight.mean()).astype(dtype)
        if rows.gradients is None or not gradient_weight:
            return Batch(x, y, weight)
        fitted = self._reduced if reduces_forces else self._fitted
        parts = [
            jax.tree.map(lambda leaf: np.asarray(leaf, dtype), fitted(rows.at(chunk)))
            for chunk in self.gradient_chunks(rows)
        ]
        targets, tangents = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
        row_weights = np.full(len(x), gradient_weight / rows.gradients[0].size, dtype)
        return Batch(x, y, weight, derivatives=Derivatives([targets], row_weights, tangents))

    def derivatives(self, rows: CodedRows) -> Derivatives:
        """In scaled units, along each of the file's inputs, and with a weight of 1."""
        assert rows.gradients is not None
        derivatives = Derivatives.weighted([rows.gradients / self.gradient_unit(rows)], 1, float)
        if (tangents := self.encoding.tangents(rows.x)) is None:
            return derivatives
        centred = tangents.positions - tangents.positions.mean(axis=1, keepdims=True)
        rates = tangents.rates / self.scaling.x_scale
        return derivatives._replace(tangents=PairTangents(centred, rates))

    def gradient_unit(self, rows: CodedRows) -> np.ndarray:
        """(outputs, the file's inputs): a scaled gradient of 1, in the file's units.

        The file's inputs are scaled only if they are the model's own.
        """
        are_scaled = self.encoding.tangents(rows.x[:1]) is None
        return np.outer(self.scaling.y_scale, 1 / self.scaling.x_scale if are_scaled else [1])

    def balanced_weight(self, rows: CodedRows) -> float:
        """The default `gradient_weight`, or 0 for rows that have no gradients."""
        if rows.gradients is None:
            return 0.0
        y = (rows.y - self.scaling.y_shift) / self.scaling.y_scale
        return balanced_weight(y, rows.gradients / self.gradient_unit(rows), rows.weight)

    def gradient_chunks(self, rows: CodedRows) -> Iterator[slice]:
        """The rows in chunks whose `derivatives` take a few megabytes."""
        assert rows.gradients is not None
        values = rows.gradients[0].size
        if self.encoding.tangents(rows.x[:1]) is not None:
            values *= rows.x.shape[1]
        return chunks(len(rows.x), max(16, CHUNK_VALUES // (values + 32)))

    def _fitted(self, rows: CodedRows) -> tuple[np.ndarray, PairTangents | None]:
        """The targets and any tangents. No surface has a net force or torque, so those go."""
        (targets,), _, tangents = self.derivatives(rows)
        if isinstance(tangents, PairTangents):
            return without_rigid_motion(rows.x, np.asarray(targets)), tangents
        return np.asarray(targets), None

    def _reduced(self, rows: CodedRows) -> tuple[np.ndarray, np.ndarray]:
        """The same for a molecule, in a basis of the directions that change a distance."""
        assert rows.gradients is not None
        factors = self.encoding.tangents(rows.x)
        assert factors is not None
        tangents = np.asarray(factors.dense()) / self.scaling.x_scale
        rank = self.encoding.freedom(tangents.shape[1])
        basis = np.linalg.eigh(tangents @ tangents.swapaxes(1, 2))[1][..., -rank:]
        return rows.gradients / self.gradient_unit(rows) @ basis, basis.swapaxes(1, 2) @ tangents


def row_chunks(rows: CodedRows) -> Iterator[slice]:
    """The rows in chunks of a few megabytes."""
    values = rows.x.shape[1] + rows.y.shape[1]
    return chunks(len(rows.x), max(1024, CHUNK_VALUES // (values + 32)))
