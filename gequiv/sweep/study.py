"""A config with its data loaded and its runs checked. Nothing here writes a file."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from gequiv.config.tables import Config
from gequiv.data.dataset import Dataset, load_dataset
from gequiv.errors import InputError, LimitError
from gequiv.sweep.nets import Net, Spaces, net_of, parameter_count
from gequiv.sweep.runs import Run, runs_of
from gequiv.train.levenberg import require_small
from gequiv.train.objective import AUTO_PENALTIES

MAX_AUGMENTED_ENTRIES = 2**28


@dataclass(frozen=True, eq=False)
class Study:
    config: Config
    dataset: Dataset
    runs: list[Run]
    """One for each row of results.csv."""

    @classmethod
    def of(cls, config: Config, source: Any = None) -> "Study":
        dataset = load_dataset(config.data, config.symmetry, source)
        config = config.model_copy(update={"data": dataset.config})
        study = cls(config, dataset, runs_of(config, config.data.samples or dataset.available or 0))
        study._check()
        return study

    @cached_property
    def spaces(self) -> Spaces:
        data = self.dataset
        return Spaces(data.rep_in, data.rep_out, tuple(data.schema.features))

    @property
    def loss(self) -> str:
        return "cross_entropy" if self.dataset.task == "classification" else "mse"

    @cached_property
    def candidates(self) -> dict[Run, list[Run]]:
        """What is trained for each run: itself, or with a rule for its penalty, each value."""
        return {run: [replace(run, penalty=p) for p in self._penalties(run)] for run in self.runs}

    @cached_property
    def trials(self) -> dict[str, Run]:
        """All candidates, by id."""
        return {trial.id: trial for trials in self.candidates.values() for trial in trials}

    @property
    def notes(self) -> list[str]:
        if not any(run.penalty == "theory" for run in self.runs):
            return []
        from gequiv.theory.barron.bounds import THEORY_PENALTY_WARNING

        return [THEORY_PENALTY_WARNING]

    def net(self, run: Run) -> Net:
        return net_of(run, self.spaces)

    def batch(self, run: Run) -> int | None:
        """The minibatch's size, or None if that would be no smaller than the full batch."""
        return run.batch_size if (run.batch_size or np.inf) < self._all_rows(run) else None

    def rows(self, run: Run) -> int:
        """The rows that the device holds. A minibatch is augmented as it is drawn."""
        return self._all_rows(run) if self.batch(run) is None else run.samples

    def _all_rows(self, run: Run) -> int:
        group = self.spaces.rep_in.group
        return run.samples * (group.listing.order if run.kind == "augmented" else 1)

    def _penalties(self, run: Run) -> tuple[Any, ...]:
        if run.penalty != "theory":
            return AUTO_PENALTIES if run.penalty == "auto" else (run.penalty,)
        from gequiv.theory.barron.bounds import theory_penalty

        target, norm = self.dataset.target, run.barron_norm
        if target and target.activation == run.activation and self.dataset.config.scale == "none":
            norm = norm or target.barron_norm
        if norm is None:
            raise InputError(
                f"The theory's penalty needs the target's Barron norm for {run.activation}, in "
                "scaled units. Set train.barron_norm."
            )
        if run.depth > 1 or self.loss != "mse" or self.spaces.rep_out.dim > 1:
            raise InputError(
                'penalty = "theory" is for regression of one target with depth = 1. Use "auto".'
            )
        exact = theory_penalty(run.activation, norm, self.spaces.rep_in.dim, run.samples, run.width)
        return (float(f"{exact:.6g}"),)  # the same on every machine, since it names the trial

    def _check(self) -> None:
        data, runs = self.dataset, self.runs
        data.training_rows(max(run.samples for run in runs), 0)
        if data.validation is None and any(r.penalty == "auto" or r.patience for r in runs):
            key = "validation" if data.target is None else "validation_samples"
            raise InputError(f'penalty = "auto" and patience need validation rows. Set data.{key}.')
        for run in dict.fromkeys(replace(run, seed=0, penalty=0.0) for run in runs):
            self._check_size(run)
        self.candidates  # noqa: B018  (refuses a penalty rule that does not apply)

    def _check_size(self, run: Run) -> None:
        group = self.spaces.rep_in.group
        is_regular = run.kind == "averaged" or (run.kind == "len" and not run.orbits)
        if (is_regular or run.kind == "augmented") and not group.is_listable:
            raise LimitError(
                f'kind = "{run.kind}" needs the group\'s elements listed, and there are too many. '
                'Use kind = "len" with short orbits, such as orbits = [{ feature = '
                f'"{self.spaces.features[0]}", count = 16 }}], or declare a subgroup.'
            )
        net = self.net(run)
        if run.optimizer == "lm":
            require_small(parameter_count(net))
        if run.kind == "augmented" and self.rows(run) * net.rep_in.dim > MAX_AUGMENTED_ENTRIES:
            raise LimitError(
                f"A full batch of {self.rows(run):,} augmented rows is too large. Set batch_size, "
                'or use kind = "averaged".'
            )
        if run.implementation != "auto":  # a route that cannot run says so when it is traced
            with jax.enable_x64(run.dtype == "float64"):
                row = jax.ShapeDtypeStruct((net.rep_in.dim,), run.dtype)
                jax.eval_shape(net.apply, jax.eval_shape(net.init, jax.random.key(0)), row)
