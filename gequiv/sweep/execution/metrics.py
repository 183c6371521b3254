"""A trained model's errors. It runs on the device; all sums are taken in float64 on the host."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy import special

from gequiv.data.dataset import Dataset, Rows
from gequiv.data.scaling import Scaling
from gequiv.models.architecture import Architecture
from gequiv.ops.equivariance import PROBE_ROWS, equivariance_error
from gequiv.store.results import target_column
from gequiv.store.state import Weights

CHUNK_VALUES = 2**21

Values = dict[str, np.ndarray]
Predict = Callable[[np.ndarray], np.ndarray]
"""From raw inputs to scaled outputs."""


class Evaluator:
    def __init__(self, dataset: Dataset) -> None:
        self._data = dataset

    @cached_property
    def _truth(self) -> np.ndarray | None:
        target, test = self._data.target, self._data.test
        if target is None or test is None:
            return None
        return np.concatenate([target(test.x[span]) for span in spans(test)])

    def metrics(
        self,
        architecture: Architecture,
        weights: Weights,
        scaling: Scaling,
        training: Rows,
        images: Rows | None,
    ) -> dict[str, float]:
        """Columns of the results, and the "train_loss": on the `images`, if a run has them."""
        data = self._data
        found: dict[str, float] = {}

        def predict(x: np.ndarray) -> np.ndarray:
            return architecture.outputs(weights, (x - scaling.x_shift) / scaling.x_scale)

        sets = {"train": training, "val": data.validation, "test": data.test}
        given = {name: rows for name, rows in sets.items() if rows is not None}
        for name, rows in given.items():
            means = self._means(predict, rows, scaling)
            found |= self._errors(name, means, scaling)
            if name == list(given)[-1]:
                found |= self._relative_errors(name, means, rows, scaling)
        if images:
            found["train_loss"] = _loss(self._means(predict, images, scaling))
        probe = (data.test or data.validation or training).x[:PROBE_ROWS]
        found["equivariance_error"] = equivariance_error(predict, data.rep_in, data.rep_out, probe)
        return {key: float(value) for key, value in found.items()}

    def _means(self, predict: Predict, rows: Rows, scaling: Scaling) -> Values:
        truth = self._truth if rows is self._data.test else None

        def of_rows(span: slice) -> Values:
            out, y, found = predict(rows.x[span]), rows.y[span], {}
            if self._data.task == "classification":
                found["loss"] = -(special.log_softmax(out, axis=1) * y).sum(axis=1)
                found["hit"] = out.argmax(axis=1) == y.argmax(axis=1)
                found["hit_by_class"] = found["hit"][:, None] * y
                out = special.softmax(out, axis=1)
            if truth is not None:
                found["excess"] = np.square(out * scaling.y_scale - (truth[span] - scaling.y_shift))
            y = (y - scaling.y_shift) / scaling.y_scale
            return found | {"y": y, "error": np.square(out - y)}

        return _weighted_means(of_rows, rows)

    def _errors(self, name: str, means: Values, scaling: Scaling) -> dict[str, float]:
        found = {f"{name}_mse": np.mean(means["error"] * scaling.y_scale**2)}
        if name != "test":
            found[f"{name}_loss"] = _loss(means)
        if "excess" in means:
            found["excess_risk"] = means["excess"].mean()
        if "hit" in means and name != "train":
            shares, present = means["y"], means["y"] > 0
            recalls = means["hit_by_class"][present] / shares[present]
            found[f"{name}_accuracy"] = means["hit"].mean()
            found[f"{name}_balanced_accuracy"] = recalls.mean()
            found[f"{name}_majority_rate"] = shares.max()
        return found

    def _relative_errors(
        self, name: str, means: Values, rows: Rows, scaling: Scaling
    ) -> dict[str, float]:
        """Errors in deviations of the targets that vary and, of several targets, each one's own."""

        def of_rows(span: slice) -> Values:
            y = (rows.y[span] - scaling.y_shift) / scaling.y_scale
            return {"variance": np.square(y - means["y"])}

        variances, found = _weighted_means(of_rows, rows)["variance"], {}
        varies = (np.ptp(rows.y, axis=0) > 0) & (variances > 0)
        ratios = means["error"] / np.where(varies, variances, np.nan)
        are_several = self._data.task == "regression" and len(ratios) > 1
        if varies.any() and (name == "test" or are_several):
            found[f"{name}_relative_rmse"] = ratios[varies].mean() ** 0.5
        for number, target in enumerate(self._data.schema.targets if are_several else ()):
            rmse = means["error"][number] ** 0.5 * scaling.y_scale[number]
            found[target_column(f"{name}_rmse", target)] = rmse
            found[target_column(f"{name}_relative_rmse", target)] = ratios[number] ** 0.5
        return found


def _loss(means: Values) -> float:
    """What a solver sees, without the penalty."""
    return means.get("loss", means["error"]).mean()


def spans(rows: Rows) -> Iterator[slice]:
    """The rows in chunks of a few megabytes."""
    size = max(1024, CHUNK_VALUES // (rows.x.shape[1] + rows.y.shape[1] + 32))
    return (slice(start, start + size) for start in range(0, len(rows.x), size))


def _weighted_means(of_rows: Callable[[slice], Values], rows: Rows) -> Values:
    """The means of named values for each row, which never exist for all rows at once."""
    totals: Values = {}
    weight = np.ones(len(rows.x)) if rows.weight is None else rows.weight / rows.weight.max()
    for span in spans(rows):
        for key, values in of_rows(span).items():
            totals[key] = totals.get(key, 0) + (values.T * weight[span]).T.sum(axis=0)
    return {key: total / weight.sum() for key, total in totals.items()}
