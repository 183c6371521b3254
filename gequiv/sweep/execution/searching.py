"""Take a run of the kind "auto" from each trained stage to the next, and then to its result."""

import math
from collections.abc import Mapping
from dataclasses import astuple, replace
from functools import cached_property, partial

import numpy as np

from gequiv.datasets.scaling import Scaling
from gequiv.models.architectures.weighted_sum import SumArchitecture
from gequiv.models.intervals import calibration
from gequiv.store.checkpoints.outcomes import Outcome, Trained, outcomes_note, trained_arrays
from gequiv.store.run_directory.runs import Run
from gequiv.store.run_directory.searches import CandidateRecord, Search
from gequiv.sweep.execution.judging import Judge, constant_outputs
from gequiv.sweep.execution.metrics import Evaluator, TrainedModel
from gequiv.sweep.execution.preparation import Preparation
from gequiv.sweep.execution.run_directory import SavedPack
from gequiv.sweep.planning.sweep import Sweep

FINALISTS = 4
HOPELESS = 10
"""A candidate with this many times the best one's loss is no finalist."""


class Searcher:
    """It needs every trial of the run's present stage to be in a finished pack of `saved`."""

    def __init__(self, sweep: Sweep, run: Run, saved: Mapping[str, SavedPack]) -> None:
        self._sweep, self._run, self._result = sweep, run, saved[run.id]
        self._search = sweep.searches[run.id]
        self._data = sweep.data(run)
        self._rows = self._data.training_rows(run.samples, run.seed)
        self._outcomes: dict[str, Outcome] = {}
        self._models: dict[str, TrainedModel] = {}
        trials = {trial.id: trial for trial in self._search.trials}
        for pack in (pack for pack in saved.values() if trials.keys() & pack.outcomes):
            self._outcomes |= pack.outcomes
            for name, trained in pack.trained().items():
                if name in trials and pack.outcomes[name].status == "done":
                    self._models[name] = self._model(trials[name], trained)

    def next_stage(self) -> Search:
        """With every candidate's loss, and then the finalists or the members' shares."""
        answers, judged = {}, []
        for candidate in self._search.candidates:
            record = CandidateRecord(run=candidate.run)
            answer = self._answer(candidate)
            if answer is not None and math.isfinite(loss := self._judge.loss(answer)):
                record.loss, answers[record.run] = loss, answer
            judged.append(record)
        ranked = sorted((c for c in judged if c.run in answers), key=lambda c: c.loss or 0)
        search = self._search.model_copy(update={"candidates": judged})
        if search.stage == "screening":
            search.stage = "finals"
            search.candidates += self._finalists(ranked)
            return search
        search.stage = "chosen"
        # A length that the config sets binds every member. Otherwise a brief run may be the best.
        is_bound = self._run.steps or self._run.epochs
        if eligible := [c for c in ranked if not is_bound or c.run.steps == search.steps]:
            shares = self._judge.shares([answers[c.run] for c in eligible])
            for candidate, share in zip(eligible, shares.tolist(), strict=True):
                candidate.share = share if share or candidate is eligible[0] else None
            search.constant_loss = self._judge.loss(self._judge.constant)
        return search

    def _finalists(self, ranked: list[CandidateRecord]) -> list[CandidateRecord]:
        """The best of the brief runs, with the full steps."""
        steps, limit = self._search.steps, HOPELESS * min((c.loss or 0 for c in ranked), default=0)
        best = [c.run for c in ranked[:FINALISTS] if (c.loss or 0) <= limit]
        full = partial(replace, steps=steps, epochs=self._run.epochs)
        return [
            CandidateRecord(run=full(run, warmup=run.warmup and self._run.warmup))
            for run in best
            if run.steps < steps
        ]

    def finish(self) -> None:
        """Measure the weighted sum of the members, and save it as a finished pack of one run."""
        members = [member for member in self._search.members if member.run.id in self._models]
        if members:
            outcome, trained = self._outcome(members)
        else:
            outcome, trained = Outcome("diverged", {}, []), None
        outcomes = {self._run.id: outcome}
        note = outcomes_note(outcomes) | {"members": [member.run.id for member in members]}
        self._result.checkpoints.save(trained_arrays([trained]) if trained else {}, note)
        self._result.outcomes.update(outcomes)

    def _outcome(self, members: list[CandidateRecord]) -> tuple[Outcome, Trained]:
        data, search = self._data, self._search
        models = [self._models[member.run.id] for member in members]
        shares = np.array([member.share for member in members])
        if shares.any():  # a member may diverge only once it has all the rows
            shares *= sum(member.share or 0 for member in search.members) / shares.sum()
        preparation = models[0].preparation
        rest = 1 - shares.sum()
        architecture = SumArchitecture([model.architecture for model in models])
        shift = rest * constant_outputs(data, self._rows, preparation)
        weights = architecture.joined([model.weights for model in models], shares, shift)
        model = TrainedModel(architecture, weights, preparation)
        evaluator = Evaluator(self._sweep, self._sweep.case(self._run))
        metrics, table = evaluator.measured(model, self._rows, None, 0)
        del metrics["train_loss"]
        metrics |= {
            "parameters": architecture.parameter_count,
            "neurons": architecture.hidden_units,
        }
        if (norm := architecture.path_norm(weights, self._run.plus_one)) is not None:
            metrics["path_norm"] = norm
        if search.folds:
            answers = [share * self._answer(m) for m, share in zip(members, shares, strict=True)]
            answer = sum(answers) + rest * self._judge.constant
            metrics.setdefault("val_loss", self._judge.loss(answer))
            if table is None and data.task == "regression":
                table = calibration(self._judge.residuals(answer), data.rep_out)
        history = self._outcomes[members[0].run.id].history
        trained = Trained(*architecture.flattened(weights), astuple(preparation.scaling), table)
        return Outcome("done", metrics, history, evaluator.parity(model)), trained

    def _model(self, trial: Run, trained: Trained) -> TrainedModel:
        architecture = self._sweep.architecture(trial)
        encoding = self._data.encoding(trial.range)
        weights = architecture.unflattened(trained.params, trained.state)
        return TrainedModel(architecture, weights, Preparation(encoding, Scaling(*trained.scaling)))

    @cached_property
    def _judge(self) -> Judge:
        data = self._data
        parts = [data.validation] if data.validation else []
        if count := self._search.folds:
            folds = self._sweep.folds(self._run)
            parts = [self._rows.at(folds == fold) for fold in range(count)]
        return Judge(data, self._rows, parts, next(iter(self._models.values())).preparation)

    def _answer(self, candidate: CandidateRecord) -> np.ndarray | None:
        """None if it diverged."""
        names = [trial.id for trial in self._search.judged_by(candidate)]
        if not self._models.keys() >= {*names}:
            return None
        return self._judge.answer([self._models[name] for name in names])
