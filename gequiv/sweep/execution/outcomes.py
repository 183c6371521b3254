"""What came of each run of a trained pack."""

import threading
from collections.abc import Callable
from dataclasses import astuple
from operator import itemgetter

import jax
import numpy as np

from gequiv import hosts
from gequiv.errors import Interrupted
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.checkpoints.outcomes import Outcome, Trained, outcomes_note, trained_arrays
from gequiv.store.checkpoints.state import DONE, TrainState, Weights, state_arrays
from gequiv.sweep.execution.augmentation import augmented_rows
from gequiv.sweep.execution.metrics import Evaluator, TrainedModel
from gequiv.sweep.execution.prepared_pack import PreparedPack, PreparedRun
from gequiv.sweep.planning.cases import Case
from gequiv.train.problem.job import Job
from gequiv.train.runtime.loop import BLOW_UP

RUNS_BETWEEN_STOPS = 16
"""A large pack takes long to evaluate, so a signal is heeded meanwhile."""


def finish_pack(
    pack: PreparedPack,
    states: TrainState,
    checkpoints: Checkpoints,
    evaluator_of: Callable[[Case], Evaluator],
    stop: threading.Event,
) -> dict[str, Outcome]:
    """Evaluate each run, and start to save the pack's last checkpoint. Gives the outcomes by id."""
    outcomes, trained = {}, []
    for number, (prepared, state) in enumerate(zip(pack.runs, states.unstacked(), strict=True)):
        if (number + 1) % RUNS_BETWEEN_STOPS == 0 and hosts.on_any(stop.is_set()):
            checkpoints.start_save(state_arrays(states), {"runs": [r.run.id for r in pack.runs]})
            raise Interrupted
        job = jax.tree.map(itemgetter(number), pack.jobs)
        evaluator = evaluator_of(pack.sweep.case(prepared.run))
        outcomes[prepared.run.id], calibration = _outcome(pack, prepared, state, job, evaluator)
        params, model_state = prepared.model.narrow.flattened(prepared.model.weights(state.result))
        scaling = astuple(prepared.preparation.scaling)
        trained.append(Trained(params, model_state, scaling, calibration))
    checkpoints.start_save(trained_arrays(trained), outcomes_note(outcomes))
    return outcomes


def _outcome(
    pack: PreparedPack, prepared: PreparedRun, state: TrainState, job: Job, evaluator: Evaluator
) -> tuple[Outcome, np.ndarray | None]:
    """With the run's calibration, if it has one."""
    records = np.column_stack([state.history_steps, state.history[:, :2]])
    history = records[state.history_steps > 0].tolist()
    if state.status != DONE:
        return Outcome("diverged", {}, history), None
    run, model, rows, preparation, gradient_weight = prepared
    sweep, images = pack.sweep, None
    if sweep.kinds[run.kind].augments:
        images = augmented_rows(len(rows.x), *sweep.symmetry(run).reps, sweep.rows(run))
    weights = jax.device_put(job.effective(state.result))
    trained = TrainedModel(pack.wide, weights, preparation)
    with np.errstate(over="ignore", invalid="ignore"):
        metrics, calibration = evaluator.measured(trained, rows, images, gradient_weight)
        parity = evaluator.parity(trained)
        norm = pack.wide.path_norm(weights, run.plus_one)
    norm = norm and norm * model.path_factor**0.5
    if np.isnan(metrics["train_mse"]) or (norm == np.inf and _has_blown_up(state.result)):
        return Outcome("diverged", {}, history), None
    charge = float(run.penalty) * norm * norm if run.penalty and norm else 0.0
    if pack.has_standing_terms:
        standing = pack.program.trainer.problem.standing_terms(weights)
        charge += float(np.square(np.asarray(standing, float)).sum())
    more = {
        "objective": metrics.pop("train_loss") + charge,
        "path_norm": norm,
        "parameters": model.narrow.parameter_count,
        "neurons": model.narrow.neurons,
    }
    metrics |= {name: value for name, value in more.items() if value is not None}
    return Outcome("done", metrics, history, parity), calibration


def _has_blown_up(weights: Weights) -> bool:
    """An infinite path norm does not show it: a deep net's overflows with ordinary weights."""
    return max(np.abs(leaf).max(initial=0) for leaf in jax.tree.leaves(weights.params)) > BLOW_UP
