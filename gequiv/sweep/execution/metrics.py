"""A trained model's errors. It runs on the device; all sums are taken in float64 on the host."""

from functools import cached_property, partial

import numpy as np
from scipy import special

from gequiv.data.dataset import Dataset, Rows
from gequiv.data.scaling import Scaling
from gequiv.models.architecture import Architecture
from gequiv.ops.equivariance import PROBE_ROWS, equivariance_error
from gequiv.store.state import Weights


class Evaluator:
    def __init__(self, dataset: Dataset) -> None:
        self._data = dataset

    @cached_property
    def _truth(self) -> np.ndarray | None:
        data = self._data
        return None if data.target is None or data.test is None else data.target(data.test.x)

    def metrics(
        self, architecture: Architecture, weights: Weights, scaling: Scaling, training: Rows
    ) -> dict[str, float]:
        data = self._data
        found: dict[str, float] = {}

        def predict(x: np.ndarray) -> np.ndarray:
            return architecture.outputs(weights, (x - scaling.x_shift) / scaling.x_scale)

        for name, rows in (("train", training), ("val", data.validation), ("test", data.test)):
            if rows is not None:
                found |= self._errors(name, predict(rows.x), rows, scaling)
        probe = (data.test or data.validation or training).x[:PROBE_ROWS]
        found["equivariance_error"] = equivariance_error(predict, data.rep_in, data.rep_out, probe)
        return found

    def _errors(self, name: str, out: np.ndarray, rows: Rows, scaling: Scaling) -> dict[str, float]:
        found, y, mean = {}, rows.y, partial(np.average, axis=0, weights=rows.weight)
        if self._data.task == "classification":
            loss = -mean((special.log_softmax(out, axis=1) * y).sum(axis=1))
            found[f"{name}_accuracy"] = mean(out.argmax(axis=1) == y.argmax(axis=1))
            out = special.softmax(out, axis=1)
        y = (y - scaling.y_shift) / scaling.y_scale
        errors = mean(np.square(out - y))
        found[f"{name}_mse"] = np.mean(errors * scaling.y_scale**2)
        if name == "val":
            found["val_loss"] = loss if self._data.task == "classification" else errors.mean()
        if name == "test" and (varies := np.ptp(y, axis=0) > 0).any():
            variances = mean(np.square(y - mean(y)))
            found["test_relative_rmse"] = np.mean(errors[varies] / variances[varies]) ** 0.5
        if name == "test" and self._truth is not None:
            gaps = out * scaling.y_scale - (self._truth - scaling.y_shift)
            found["excess_risk"] = np.square(gaps).mean()
        return {key: float(value) for key, value in found.items()}
