"""A config with its data, and its runs checked against them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache

import jax
import numpy as np

from gequiv.datasets.dataset import Dataset
from gequiv.datasets.io.table import ARRAY_COLUMN, listed
from gequiv.datasets.limits import check_shape
from gequiv.errors import InputError, LimitError
from gequiv.groups.rebuilding import DegenerateError, rebuilding
from gequiv.models.architectures.base import Architecture, DataSymmetry
from gequiv.models.kinds import KINDS, KindTable
from gequiv.models.runs import runs_of
from gequiv.signature.probes import ROWS
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run, case_key, stored_dtype
from gequiv.store.run_directory.searches import Search
from gequiv.sweep.planning.cases import Case, Cases
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.problem import Problem, make_problem
from gequiv.train.problem.sharing import Sharing
from gequiv.train.settings import AUTO_PENALTIES, check_device
from gequiv.train.solver_choice import chosen_solver
from gequiv.train.solvers import solver_for
from gequiv.train.solvers.base import Demand

MAX_AUGMENTED_ENTRIES = 2**28
MAX_REDUCED_ATOMS = 22
PROBED_ROWS = 4096  # of a synthetic source, to meet its faults before anything is written
SCALING_ROWS, STORED_VALUES = 256, 4096


class Sweep:
    """Making one checks every run that it would train, but for those that it will `adopt`."""

    def __init__(self, cases: Cases, kinds: KindTable, solvers: Mapping[str, str]) -> None:
        config, dataset = cases.config, cases.first.dataset
        as_given = {"noise": config.data.noise} if "noise" in config.sweep else {}
        data = dataset.config.model_copy(update=as_given | {"options": config.data.options})
        self.config = config.model_copy(update={"data": data, "molecule": dataset.molecule})
        self.cases, self.kinds = cases, kinds
        self.dataset = dataset
        """That of the first case. Others are synthetic too, and differ only in their targets."""
        self._is_scale_chosen = config.data.scale is not None
        self.loss = "cross_entropy" if dataset.task == "classification" else "mse"
        self._refusals: dict[Run, DegenerateError] = {}
        self.in_training = lru_cache(maxsize=32)(self._architecture)
        """A run's model as its steps compute it."""
        self._folds = lru_cache(maxsize=16)(_folds)
        self._suited_solver = lru_cache(maxsize=None)(self._estimated_solver)
        self.solvers = dict(solvers)
        """As in the manifest."""
        self.searches: dict[str, Search] = {}
        samples = dataset.config.samples or dataset.available or 0
        self.runs = runs_of(self.config, samples, kinds, self._solver, cases.target_per_group)
        """One for each row of results.csv."""
        self._check_rows()
        self.candidates = {
            run: [replace(run, penalty=penalty) for penalty in self._penalties(run)]
            for run in self.runs
        }
        """What may fill each run's row: itself, or with a rule for its penalty, each value."""
        self.trials: dict[str, Run] = {}
        """All that is trained, by id."""
        self._add(t for trials in self.candidates.values() for t in trials if t.kind != "auto")

    def adopt(self, searches: Mapping[str, Search]) -> None:
        """Take these stages of its runs of the kind "auto", and check what they train."""
        self.searches |= searches
        self._add(trial for search in searches.values() for trial in search.trials)

    def case(self, run: Run) -> Case:
        return self.cases.at(case_key(run))

    def data(self, run: Run) -> Dataset:
        return self.case(run).dataset

    def symmetry(self, run: Run) -> DataSymmetry:
        return self.case(run).symmetry

    def _add(self, trials: Iterable[Run]) -> None:
        added = {trial.id: trial for trial in trials if trial.id not in self.trials}
        self.trials |= added
        for trial in {_checked_part(trial): trial for trial in added.values()}.values():
            self.check(trial)

    def _solver(self, run: Run) -> str:
        if run.id not in self.solvers:
            self.solvers[run.id] = self._suited_solver(_checked_part(run))
        return self.solvers[run.id]

    def _estimated_solver(self, run: Run) -> str:
        self.check(run)
        rows = self.rows(run)
        return chosen_solver(self.demand(run, self.architecture(run), rows), rows)

    def folds(self, run: Run) -> np.ndarray:
        """(samples,): the fold of each of its training rows."""
        return self._folds(self.data(run), run.samples, run.seed)

    @property
    def notes(self) -> list[str]:
        if not any(run.penalty == "theory" for run in self.runs):
            return []
        from gequiv.theory.barron.bounds import THEORY_PENALTY_WARNING

        return [THEORY_PENALTY_WARNING]

    def architecture(self, run: Run) -> Architecture:
        """A run's model as it is drawn, measured and stored, which is never in bfloat16."""
        dtype = stored_dtype(run.dtype)
        return self.in_training(run if dtype == run.dtype else replace(run, dtype=dtype))

    def _architecture(self, run: Run) -> Architecture:
        build = self.kinds[run.kind].build
        try:
            return build(run, self.symmetry(run))
        except DegenerateError as refusal:
            self._refusals[_checked_part(run)] = refusal
        with rebuilding():
            return build(run, self.symmetry(run))

    def require_sound(self, runs: Iterable[Run]) -> None:
        """Refuse new runs that would go wrong. Those that a directory holds still resume."""
        runs = list(runs)
        user_kinds = [run.kind for run in runs if run.kind not in KINDS and not run.init_from]
        if user_kinds and not self._is_scale_chosen and (names := _whole_inputs(self.dataset)):
            raise InputError(
                f"The inputs in {listed(names, 4)} are all whole numbers, and the model "
                f"{user_kinds[0]!r} would get them standardised. If they are token ids, set "
                'data.scale = "none". If they are quantities, set data.scale = "standard".'
            )
        for run in runs if self._refusals else ():
            if refusal := self._refusals.get(_checked_part(run)):
                raise refusal

    def signature(self, architecture: Architecture, run: Run) -> Json | None:
        """That of a user's own model, with the rows that it was probed on."""
        if not architecture.is_probed:
            return None
        return architecture.signature(self._probe_rows(run)).to_json()

    def _probe_rows(self, run: Run) -> np.ndarray:
        """A few training rows, scaled much as a run's are. Wide ones are fewer, being stored."""
        data = self.data(run)
        rows = data.training_rows(min(SCALING_ROWS, data.available or SCALING_ROWS), 0)
        x = data.encoding(run.range).inputs(rows.x)
        scaling = data.scaling(rows, run.range, by_channel=True)
        count = max(2, min(ROWS, STORED_VALUES // x.shape[1]))
        return (x[np.arange(count) % len(x)] - scaling.x_shift) / scaling.x_scale

    def batch_size(self, run: Run) -> int | None:
        """The minibatch's size, or None if that would be no smaller than the full batch."""
        return run.batch_size if (run.batch_size or np.inf) < self._all_rows(run) else None

    def rows(self, run: Run) -> int:
        """The rows that the device holds. A minibatch is augmented as it is drawn."""
        return self._all_rows(run) if self.batch_size(run) is None else run.samples

    def reduces_forces(self, run: Run) -> bool:
        """Whether a molecule's forces are fitted in a basis that leaves out its rigid motions.

        That spares a solver of least squares six residuals a row, but holds a number for each
        direction and pair. Other runs hold one for each pair.
        """
        is_small = 0 < len(self.dataset.schema.elements) <= MAX_REDUCED_ATOMS
        return is_small and not solver_for(run.optimizer).is_tunable

    def directions(self, run: Run) -> int:
        """Along how many a row's derivatives are fitted."""
        data = self.dataset
        if not data.has_gradients or run.gradient_weight == 0:
            return 0
        inputs = len(data.schema.inputs)
        return data.encoding().freedom(inputs) if self.reduces_forces(run) else inputs

    def row_values(self, run: Run) -> int:
        """How many numbers the device holds for a row."""
        inputs, outputs = self.symmetry(run).rep_in.dim, self.symmetry(run).rep_out.dim
        directions, tangents = self.directions(run), 0
        if directions and self.dataset.molecule:
            tangents = directions * inputs if self.reduces_forces(run) else directions + inputs
        return inputs + outputs + directions * outputs + tangents

    def problem(self, run: Run, penalised: bool, sharing: Sharing | None = None) -> Problem:
        architecture, dtype = self.in_training(run), stored_dtype(run.dtype)
        inputs, outputs = self.symmetry(run).rep_in.dim, self.symmetry(run).rep_out.dim
        batch = Batch(np.zeros((2, inputs), dtype), np.zeros((2, outputs), dtype))
        if directions := self.directions(run):
            targets = np.zeros((2, outputs, directions), dtype)
            batch = batch._replace(derivatives=Derivatives.weighted([targets], 1, dtype))
        with jax.enable_x64(run.dtype == "float64"):
            return make_problem(
                architecture.model,
                architecture.shapes,
                [batch],
                loss=self.loss,
                plus_one=run.plus_one,
                penalised=penalised,
                sharing=sharing,
            )

    def _all_rows(self, run: Run) -> int:
        group = self.symmetry(run).rep_in.group
        return run.samples * (group.listing.order if self.kinds[run.kind].augments else 1)

    def _penalties(self, run: Run) -> tuple[float | str, ...]:
        if run.penalty != "theory":
            return AUTO_PENALTIES if run.penalty == "auto" else (run.penalty,)
        from gequiv.theory.barron.bounds import theory_penalty  # slow to import, and rarely needed

        target, norm = self.data(run).target, run.barron_norm
        if target and target.activation == run.activation and self.dataset.config.scale == "none":
            norm = norm or target.barron_norm
        if norm is None:
            raise InputError(
                f"The theory's penalty needs the target's Barron norm for {run.activation}, in "
                "scaled units. Set train.barron_norm."
            )
        is_simple = run.depth == 1 and self.loss == "mse" and self.symmetry(run).rep_out.dim == 1
        if not is_simple or self.directions(run):
            raise InputError(
                'penalty = "theory" is for regression of one target with depth = 1, and without '
                'gradients. Use "auto".'
            )
        exact = theory_penalty(
            run.activation, norm, self.symmetry(run).rep_in.dim, run.samples, run.width
        )
        return (float(f"{exact:.6g}"),)  # the same on every machine, since it names the trial

    def demand(self, run: Run, architecture: Architecture, rows: int) -> Demand:
        """Of a step on this many rows. A penalty counts as one more row for each unit."""
        freedom = self.dataset.encoding().freedom(len(self.dataset.schema.inputs))
        rows *= 1 + min(self.directions(run), freedom)
        residuals = (rows + (run.width if run.penalty else 0)) * self.symmetry(run).rep_out.dim
        network, parameters = architecture.model.network, architecture.parameter_count
        return Demand(self.loss, network, parameters, residuals)

    def _check_rows(self) -> None:
        data, runs = self.dataset, self.runs
        most = max(run.samples for run in runs)
        if data.available is None:
            for source in dict.fromkeys(map(self.data, runs)):
                check_shape(most, source.rep_in.dim, "The sample")
                source.training_rows(min(most, PROBED_ROWS), 0)
        elif most > data.available:
            data.training_rows(most, 0)  # which says why it cannot
        if data.validation is None and any(run.penalty == "auto" or run.patience for run in runs):
            key = "validation" if data.target is None else "validation_samples"
            raise InputError(f'penalty = "auto" and patience need validation rows. Set data.{key}.')

    def check(self, run: Run) -> None:
        """Refuse one net that cannot be trained."""
        kind = self.kinds[run.kind]
        solver = solver_for(run.optimizer)
        check_device(solver, run.optimizer, run.dtype == "float64")
        needs_elements = kind.lists_group and not run.orbits
        if needs_elements and not self.symmetry(run).rep_in.group.is_listable:
            raise LimitError(
                f'kind = "{run.kind}" needs the group\'s elements listed, and there are too many. '
                'Use kind = "len" with short orbits, such as orbits = [{ feature = '
                f'"{self.symmetry(run).features[0]}", count = 16 }}], or declare a subgroup.'
            )
        held = self.row_values(run) - self.symmetry(run).rep_out.dim
        if kind.augments and self.rows(run) * held > MAX_AUGMENTED_ENTRIES:
            raise LimitError(
                f"A full batch of {self.rows(run):,} augmented rows is too large. Set batch_size, "
                'or use kind = "averaged".'
            )
        architecture = self.architecture(run)
        solver.check(self.demand(run, architecture, self.rows(run)))
        # Tracing takes time, and only a user's model or a named implementation can fail at it.
        if architecture.is_probed:
            architecture.check(self._probe_rows(run))
            if self.in_training(run).shapes != architecture.shapes:
                raise InputError(
                    f"The model {run.kind!r} has other arrays in bfloat16 than in float32, in "
                    "which they are held. Use run.dtype only as the dtype of its layers."
                )
        if architecture.is_probed or run.implementation != "auto":
            self.problem(run, bool(run.penalty))


def _folds(data: Dataset, samples: int, seed: int) -> np.ndarray:
    return data.folds(data.training_rows(samples, seed))


def _whole_inputs(data: Dataset) -> list[str]:
    """The arrays of inputs that hold only whole numbers, or all numeric inputs if they all do."""
    if data.pool is None or data.molecule:
        return []
    numeric = {column.name for column in data.schema.input_columns if column.categories is None}
    features = zip(data.schema.features, data.pool.x.T, strict=True)
    is_whole = {name: not (values % 1).any() for name, values in features if name in numeric}
    if all(is_whole.values()):
        return list(dict.fromkeys(name.partition("[")[0] for name in is_whole))
    arrays = {match[1] for name in is_whole if (match := ARRAY_COLUMN.fullmatch(name))}
    return sorted(arrays - {name.rpartition("[")[0] for name in is_whole if not is_whole[name]})


def _checked_part(run: Run) -> Run:
    """Equal for runs that pass or fail their checks together."""
    return replace(run, seed=0, fold=None, penalty=float(bool(run.penalty)))
