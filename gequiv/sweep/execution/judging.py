"""How well the candidates of a search, and weighted sums of them, answer held-out rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from gequiv.datasets.dataset import Dataset
from gequiv.datasets.rows import CodedRows
from gequiv.datasets.splitting.orbits import first_rows
from gequiv.groups.bases.averages import group_mean
from gequiv.sweep.execution.metrics import TrainedModel
from gequiv.sweep.execution.preparation import Preparation
from gequiv.symmetry.trial import some_rows

MAX_JUDGED_VALUES = 2**20
PICKS = 12
CHANCE_GAIN = 9.0
"""Of the distinct rows times the logarithm of a ratio of losses. A fit to noise seldom gains three
standard errors, which is this."""


def constant_outputs(data: Dataset, rows: CodedRows, preparation: Preparation) -> np.ndarray:
    """(outputs,), scaled: the best answer to `rows` that ignores the inputs, and is invariant."""
    mean = group_mean(data.rep_out, np.average(rows.y, axis=0, weights=rows.weight))
    if data.task == "classification":
        return np.log(mean + 0.5 / len(rows.y))
    return (mean - preparation.scaling.y_shift) / preparation.scaling.y_scale


class Judge:
    """Holds the parts of the held-out rows, each of which has a model that did not train on it.

    An *answer* has a row for each of those rows: the scaled outputs, and then the errors of any
    gradients. So the answer of a weighted mean of models is that mean of their answers.
    """

    def __init__(
        self,
        data: Dataset,
        training: CodedRows,
        parts: Sequence[CodedRows],
        preparation: Preparation,
    ) -> None:
        first, scaling = parts[0], preparation.scaling
        values = first.y.shape[1] + (0 if first.gradients is None else first.gradients[0].size)
        most = max(256, MAX_JUDGED_VALUES // (values * len(parts)))
        self._parts = [part.at(some_rows(len(part.x), most)) for part in parts]
        arrays = zip(*self._parts, strict=True)
        rows = CodedRows._make(None if a[0] is None else np.concatenate(a) for a in arrays)
        self._y, self._weight = (rows.y - scaling.y_shift) / scaling.y_scale, rows.weight
        units = np.arange(len(rows.x)) if data.repeats_few_inputs(training) else data.orbits(rows)
        self._independent = first_rows(units)
        self._classifies = data.task == "classification"
        self._gradient_weight = preparation.balanced_weight(training)
        constant = np.broadcast_to(constant_outputs(data, training, preparation), rows.y.shape)
        self.constant = constant
        """The answer of the model that ignores its inputs."""
        if rows.gradients is not None:
            errors = -rows.gradients / preparation.gradient_unit(rows)
            self.constant = np.hstack([constant, errors.reshape(len(errors), -1)])

    def answer(self, models: Sequence[TrainedModel]) -> np.ndarray:
        """Of one model for each part."""
        return np.concatenate(list(map(_answer, models, self._parts)))

    def residuals(self, answer: np.ndarray) -> np.ndarray:
        """(orbits, outputs), scaled: of one row of each set of copies and images."""
        return (answer[:, : self._y.shape[1]] - self._y)[self._independent]

    def loss(self, answer: np.ndarray) -> float:
        """As a run's `val_loss`."""
        outputs, errors = np.hsplit(answer, [self._y.shape[1]])
        if self._classifies:
            losses = -(scipy.special.log_softmax(outputs, axis=1) * self._y).sum(axis=1)
        else:
            losses = np.square(outputs - self._y).mean(axis=1)
        if errors.size:
            losses += self._gradient_weight * np.square(errors).mean(axis=1)
        return float(np.average(losses, weights=self._weight))

    def shares(self, answers: Sequence[np.ndarray]) -> np.ndarray:
        """(answers,): their factors in the best mean that is found. The constant has the rest.

        It has all, unless the mean beats it by more than chance would.
        """
        counts, loss = _greedy_counts([*answers, self.constant], self.loss)
        if loss * math.exp(CHANCE_GAIN / len(self._independent)) >= self.loss(self.constant):
            return np.zeros(len(answers))
        return counts[:-1] / counts.sum()


def _answer(model: TrainedModel, rows: CodedRows) -> np.ndarray:
    outputs = model.predict(model.preparation.encoding.inputs(rows.x))
    if rows.gradients is None:
        return outputs
    errors = model.gradient_errors_in_chunks(rows)
    return np.hstack([outputs, errors.reshape(len(errors), -1)])


def _greedy_counts(
    answers: Sequence[np.ndarray], loss: Callable[[np.ndarray], float]
) -> tuple[np.ndarray, float]:
    """Add the answer that helps the mean most, again and again. Gives the best mean on the way."""
    counts, total = np.zeros(len(answers)), np.zeros_like(answers[0])
    means = []
    for size in range(1, PICKS + 1):
        losses = [loss((total + answer) / size) for answer in answers]
        pick = int(np.argmin(losses))
        total += answers[pick]
        counts[pick] += 1
        means.append((counts.copy(), losses[pick]))
    return min(means, key=lambda mean: mean[1])
