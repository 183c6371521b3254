"""A trained model's errors. It runs on the device; all sums are taken in float64 on the host."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import scipy

from gequiv.datasets.rows import CodedRows
from gequiv.datasets.scaling import Scaling
from gequiv.datasets.splitting.orbits import first_rows
from gequiv.device.profile import profile
from gequiv.equivariance.measuring import PROBE_ROWS, recorded_error
from gequiv.models.architectures.base import Architecture
from gequiv.models.intervals import calibration
from gequiv.ops.distances import PairTangents
from gequiv.store.checkpoints.state import Weights
from gequiv.store.run_directory.results import target_column
from gequiv.sweep.execution.augmentation import AugmentedRows
from gequiv.sweep.execution.preparation import Preparation, row_chunks
from gequiv.sweep.planning.cases import Case
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.batch import Batch

PARITY_POINTS = 400
MAX_FORESEEN_VALUES = 2**17

Values = dict[str, np.ndarray]
Predict = Callable[[np.ndarray], np.ndarray]
"""From the model's unscaled inputs to its scaled outputs."""


class TrainedModel(NamedTuple):
    """A trained model, with the way in which it takes the data."""

    architecture: Architecture
    weights: Weights
    preparation: Preparation

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.architecture.outputs(self.weights, self._scaled(x))

    def gradient_errors(
        self, rows: CodedRows, move: Callable[[Batch], Batch] | None = None
    ) -> np.ndarray:
        """(rows, outputs, the file's inputs), in scaled units."""
        x = self._scaled(self.preparation.encoding.inputs(rows.x))
        batch = Batch(x, rows.y, derivatives=self.preparation.derivatives(rows))
        batch = jax.device_get(move(batch)) if move else batch
        assert batch.derivatives is not None
        (targets,), tangents = batch.derivatives.targets, batch.derivatives.tangents
        slopes = self.architecture.jacobians(self.weights, batch.x, rows.y.shape[1])
        if isinstance(tangents, PairTangents):
            slopes = np.asarray(tangents.along(slopes))
        return slopes - targets

    def gradient_errors_in_chunks(self, rows: CodedRows) -> np.ndarray:
        """The same, for rows whose derivatives may be too large to take at once."""
        chunks = self.preparation.gradient_chunks(rows)
        return np.concatenate([self.gradient_errors(rows.at(chunk)) for chunk in chunks])

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return (x - self.preparation.scaling.x_shift) / self.preparation.scaling.x_scale


class Evaluator:
    """Measures the trained models of one case on its data."""

    def __init__(self, sweep: Sweep, case: Case) -> None:
        has_users = any(sweep.kinds[kind].is_users for kind in sweep.config.grid()["kind"])
        self._compares_by_channel = has_users and bool(case.dataset.schema.layout.target_shape)
        self._data, self._reps = case.dataset, case.symmetry.reps

    @cached_property
    def _truth(self) -> np.ndarray | None:
        target, test = self._data.target, self._data.test
        if target is None or test is None:
            return None
        return np.concatenate([target(test.x[chunk]) for chunk in row_chunks(test)])

    @cached_property
    def _independent(self) -> np.ndarray | slice:
        """The test rows that calibrate. If whole orbits were held out, one stands for each."""
        data = self._data
        if data.test and data.config.test and data.config.split in ("orbit", "stretches"):
            return first_rows(data.orbits(data.test))
        return slice(None)

    def measured(
        self,
        model: TrainedModel,
        training: CodedRows,
        images: AugmentedRows | None,
        gradient_weight: float,
    ) -> tuple[dict[str, float], np.ndarray | None]:
        """Columns of the results, with the "train_loss": on the `images`, if a run has them.

        Also the calibration of a regression that has test rows.
        """
        data, scaling = self._data, model.preparation.scaling
        predict: Predict = model.predict
        columns: dict[str, float] = {}
        sets = {"train": training, "val": data.validation, "test": data.test}
        raw = {name: rows for name, rows in sets.items() if rows is not None}
        encoded = {name: model.preparation.encoded(rows) for name, rows in raw.items()}
        judged = list(encoded)[-1]  # the test rows, or else the best that there are
        probe = encoded[judged].x[:PROBE_ROWS]
        if not profile().has_cheap_calls:
            rep = self._reps[0]
            probes = [rep.act(probe, g) for g in range(rep.group.num_generators)]
            predict = _foreseen(predict, [*(rows.x for rows in encoded.values()), probe, *probes])
        residuals: list[np.ndarray] = []
        for name, rows in encoded.items():
            tested = (self._truth, residuals.append) if name == "test" else ()
            means = self._means(predict, rows, scaling, *tested)
            columns |= self._errors(name, means, scaling)
            if name == "val" and self._compares_by_channel:  # so all kinds share one unit
                unit = data.scaling(training, None, by_channel=True).y_scale
                columns["val_loss"] = np.mean(means["error"] * (scaling.y_scale / unit) ** 2)
            if name == judged:
                columns |= self._relative_errors(name, means, rows, scaling)
        if images:
            moved = images.of(encoded["train"], *self._reps)
            columns["train_loss"] = _loss(self._means(predict, moved, scaling))
        terms = {}
        for name, rows in raw.items():
            if rows.gradients is not None:
                terms[name], columns[f"{name}_gradient_rmse"] = self._gradient_means(model, rows)
        if gradient_weight:
            term = self._gradient_means(model, training, images)[0] if images else terms["train"]
            columns["train_loss"] += gradient_weight * term
        if "val" in terms:  # under one weight, so that runs with different ones can be compared
            columns["val_loss"] += model.preparation.balanced_weight(training) * terms["val"]
        columns["equivariance_error"] = recorded_error(predict, *self._reps, probe)
        if (part := model.architecture.plain_part(model.weights)) is not None:
            plain = model._replace(weights=part).predict
            columns["plain_share"] = _share(plain, predict, encoded[judged])
        table = None
        if residuals:
            table = calibration(np.concatenate(residuals)[self._independent], data.rep_out)
        return {key: float(value) for key, value in columns.items()}, table

    def parity(self, model: TrainedModel) -> dict[str, list[list[float]]]:
        """For a molecule or data with gradients: some true values, and their predictions.

        They are of the first target, and of one entry a row of its gradient, in the file's units.
        """
        data, preparation = self._data, model.preparation
        if data.pool is None or not (data.molecule or data.has_gradients):
            return {}
        rows = data.test or data.validation or data.pool
        rows = rows.at(np.unique(np.linspace(0, len(rows.x) - 1, PARITY_POINTS).astype(int)))
        out = model.predict(preparation.encoding.inputs(rows.x))
        y = out * preparation.scaling.y_scale + preparation.scaling.y_shift
        pairs = {"target": [rows.y[:, 0], y[:, 0]]}
        if rows.gradients is not None:
            errors = model.gradient_errors_in_chunks(rows)
            predicted = rows.gradients + errors * preparation.gradient_unit(rows)
            entries = np.arange(len(y)), 0, np.arange(len(y)) % rows.x.shape[1]
            pairs["gradient"] = [rows.gradients[entries], predicted[entries]]
        return {name: np.array(pair).tolist() for name, pair in pairs.items()}

    def _gradient_means(
        self, model: TrainedModel, rows: CodedRows, images: AugmentedRows | None = None
    ) -> tuple[float, float]:
        """The mean squared error in scaled units, and its root in the file's."""
        unit = model.preparation.gradient_unit(rows)
        rows = rows.at(images.numbers) if images else rows

        def of_rows(chunk: slice) -> Values:
            def move(batch: Batch) -> Batch:
                assert images is not None
                return batch.moved(images.elements[chunk], *self._reps)

            errors = model.gradient_errors(rows.at(chunk), move if images else None)
            both = {"scaled": errors, "raw": errors * unit}
            return {name: np.square(error).mean(axis=(1, 2)) for name, error in both.items()}

        means = _weighted_means(of_rows, rows, model.preparation.gradient_chunks(rows))
        return float(means["scaled"]), float(means["raw"] ** 0.5)

    def _means(
        self,
        predict: Predict,
        rows: CodedRows,
        scaling: Scaling,
        truth: np.ndarray | None = None,
        keep_residuals: Callable[[np.ndarray], None] | None = None,
    ) -> Values:
        def of_rows(chunk: slice) -> Values:
            out, y = predict(rows.x[chunk]), rows.y[chunk]
            values = {}
            if self._data.task == "classification":
                values["loss"] = -(scipy.special.log_softmax(out, axis=1) * y).sum(axis=1)
                values["hit"] = out.argmax(axis=1) == y.argmax(axis=1)
                values["hit_by_class"] = values["hit"][:, None] * y
                out = scipy.special.softmax(out, axis=1)
            if truth is not None:
                values["excess"] = np.square(
                    out * scaling.y_scale - (truth[chunk] - scaling.y_shift)
                )
            y = (y - scaling.y_shift) / scaling.y_scale
            if keep_residuals and self._data.task == "regression":
                keep_residuals(out - y)
            return values | {"y": y, "error": np.square(out - y)}

        return _weighted_means(of_rows, rows, row_chunks(rows))

    def _errors(self, name: str, means: Values, scaling: Scaling) -> dict[str, float]:
        columns = {f"{name}_mse": np.mean(means["error"] * scaling.y_scale**2)}
        if name != "test":
            columns[f"{name}_loss"] = _loss(means)
        if "excess" in means:
            columns["excess_risk"] = means["excess"].mean()
        if "hit" in means and name != "train":
            shares, present = means["y"], means["y"] > 0
            recalls = means["hit_by_class"][present] / shares[present]
            columns[f"{name}_accuracy"] = means["hit"].mean()
            columns[f"{name}_balanced_accuracy"] = recalls.mean()
            columns[f"{name}_majority_rate"] = shares.max()
        return columns

    def _relative_errors(
        self, name: str, means: Values, rows: CodedRows, scaling: Scaling
    ) -> dict[str, float]:
        """Errors in deviations of the targets that vary and, of several targets, each one's own."""

        def of_rows(chunk: slice) -> Values:
            y = (rows.y[chunk] - scaling.y_shift) / scaling.y_scale
            return {"variance": np.square(y - means["y"])}

        variances = _weighted_means(of_rows, rows, row_chunks(rows))["variance"]
        columns = {}
        varies = (np.ptp(rows.y, axis=0) > 0) & (variances > 0)
        ratios = means["error"] / np.where(varies, variances, np.nan)
        are_several = self._data.task == "regression" and len(ratios) > 1
        if varies.any() and (name == "test" or are_several):
            columns[f"{name}_relative_rmse"] = ratios[varies].mean() ** 0.5
        for number, target in enumerate(self._data.schema.targets if are_several else ()):
            rmse = means["error"][number] ** 0.5 * scaling.y_scale[number]
            columns[target_column(f"{name}_rmse", target)] = rmse
            columns[target_column(f"{name}_relative_rmse", target)] = ratios[number] ** 0.5
        return columns


def _foreseen(predict: Predict, inputs: list[np.ndarray]) -> Predict:
    """`predict`, with the answers to short `inputs` from one call. On a GPU, each call is slow."""
    if not (short := [x for x in inputs if x.size <= MAX_FORESEEN_VALUES]):
        return predict
    answers = np.split(predict(np.concatenate(short)), np.cumsum([len(x) for x in short]))

    def recalled(x: np.ndarray) -> np.ndarray:
        for asked, answer in zip(short, answers, strict=False):
            if np.array_equal(asked, x):
                return answer
        return predict(x)

    return recalled


def _share(part: Predict, whole: Predict, rows: CodedRows) -> float:
    """The root mean square of a part of the outputs, over the deviation of the whole of them."""

    def of_rows(chunk: slice) -> Values:
        out = whole(rows.x[chunk])
        return {"part": np.square(part(rows.x[chunk])), "mean": out, "square": np.square(out)}

    means = _weighted_means(of_rows, rows, row_chunks(rows))
    variance = (means["square"] - means["mean"] ** 2).sum()
    return (means["part"].sum() / variance) ** 0.5 if variance > 0 else 0.0


def _loss(means: Values) -> float:
    """What a solver sees, without the penalty."""
    return means.get("loss", means["error"]).mean()


def _weighted_means(
    of_rows: Callable[[slice], Values], rows: CodedRows, chunks: Iterable[slice]
) -> Values:
    """The means of named values for each row, which never exist for all rows at once."""
    totals: Values = {}
    weight = np.ones(len(rows.x)) if rows.weight is None else rows.weight / rows.weight.max()
    for chunk in chunks:
        for key, values in of_rows(chunk).items():
            totals[key] = totals.get(key, 0) + (values.T * weight[chunk]).T.sum(axis=0)
    return {key: total / weight.sum() for key, total in totals.items()}
