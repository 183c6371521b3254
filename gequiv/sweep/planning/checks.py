"""Whether a sweep's data bear out its symmetry and its gradients. Test rows stay unseen."""

from functools import partial

import jax
import numpy as np

from gequiv.datasets.dataset import Dataset
from gequiv.equivariance.measuring import PROBE_ROWS, recorded_error
from gequiv.errors import InputError
from gequiv.models.kinds import KINDS
from gequiv.store.run_directory.manifest import CONTRADICTED
from gequiv.store.run_directory.results import EQUIVARIANT, MAX_EQUIVARIANCE_ERROR
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.sweep import Sweep
from gequiv.symmetry import gradients
from gequiv.symmetry.check import MAX_ROWS, Verdict, check_symmetry, checked_row_count
from gequiv.symmetry.screen import contradictions, screened_rows
from gequiv.symmetry.search import finding
from gequiv.symmetry.search.found import FoundSymmetry
from gequiv.symmetry.trial import some_rows

_CONSEQUENCE = "The best run is therefore chosen by the validation loss alone."


def verdicts(data: Dataset) -> list[Verdict]:
    """The full check of every generator, which takes seconds."""
    if data.rep_in.is_trivial and data.rep_out.is_trivial:
        return []
    most = checked_row_count(data.rep_in, data.rep_out)
    x, y = _sample(data, most, drawn=min(most, MAX_ROWS // 5))
    return check_symmetry(x, y, data.rep_in, data.rep_out, task=data.task, names=_names(data))


def found_symmetry(data: Dataset) -> FoundSymmetry:
    return finding.search_rows(*_sample(data, finding.MAX_ROWS, drawn=MAX_ROWS // 3), data.schema)


def gradient_verdict(data: Dataset) -> gradients.GradientVerdict | None:
    """Whether the targets bear out the sign and the size of the gradients, if there are any."""
    if data.pool is None or data.pool.gradients is None:
        return None
    rows = data.pool.at(some_rows(len(data.pool.x), gradients.MAX_ROWS))
    return gradients.check_gradients(rows, data.encoding(), data.molecule)


def checked_before_training(sweep: Sweep) -> list[str]:
    """The `data_warnings` of a new sweep, which is refused if none of its runs could be right."""
    if wrong := _gradient_warnings(sweep.dataset):
        raise InputError(f"{wrong[0]} If you mean it, set train.check_symmetry = false.")
    contradicted = _contradicted(sweep.dataset)
    one_of_each_kind = {(run.kind, run.group): run for run in sweep.runs}.values()
    if contradicted and all(_relies_on_symmetry(sweep, run) for run in one_of_each_kind):
        raise InputError(
            f"{' '.join(contradicted)} Correct the declaration, and test it with `gequiv check`. A "
            'symmetry that holds only roughly suits kind = "residual". If you mean it, set '
            "train.check_symmetry = false."
        )
    return [f"{text} {_CONSEQUENCE}" for text in contradicted]


def data_warnings(data: Dataset) -> list[str]:
    """What the quick checks hold against the config."""
    return _gradient_warnings(data) + [f"{text} {_CONSEQUENCE}" for text in _contradicted(data)]


def _gradient_warnings(data: Dataset) -> list[str]:
    verdict = gradient_verdict(data)
    if verdict is None or verdict.outcome != "disagrees":
        return []
    return [f"The targets contradict the {verdict.subject}, so no net can fit both. {verdict.text}"]


def _contradicted(data: Dataset) -> list[str]:
    most = screened_rows(data.rep_in, data.rep_out)
    is_built_in = data.config.target is not None  # which refuses a symmetry that it lacks
    if not most or is_built_in or (data.rep_in.is_trivial and data.rep_out.is_trivial):
        return []
    rows = _sample(data, most, drawn=most // 4)
    return [
        f"{CONTRADICTED} {verdict.generator} of the declared symmetry, so a net that obeys it "
        f"cannot fit them. {verdict.text}"
        for verdict in contradictions(*rows, data.rep_in, data.rep_out, data.task, _names(data))
    ]


def _relies_on_symmetry(sweep: Sweep, run: Run) -> bool:
    """A user's own model does if it is equivariant before training."""
    if run.group and sweep.symmetry(run).reps != (sweep.data(run).rep_in, sweep.data(run).rep_out):
        return False  # a subgroup may hold where the whole group does not
    if run.kind in KINDS:
        return run.kind in EQUIVARIANT or KINDS[run.kind].augments
    architecture, data = sweep.architecture(run), sweep.data(run)
    with jax.enable_x64(run.dtype == "float64"):
        function = partial(architecture.outputs, architecture.first_weights(run.seed))
        x = np.random.RandomState(0).normal(size=(PROBE_ROWS, data.rep_in.dim))
        return recorded_error(function, data.rep_in, data.rep_out, x) < MAX_EQUIVARIANCE_ERROR


def _sample(data: Dataset, most: int, drawn: int) -> tuple[np.ndarray, np.ndarray]:
    """Some training and validation rows. A synthetic source gives `drawn` of the first kind."""
    parts = [data.pool or data.training_rows(drawn, 0), *filter(None, [data.validation])]
    first = len(parts[0].x)
    chosen = some_rows(sum(len(rows.x) for rows in parts), most)
    of_each_part = chosen[chosen < first], chosen[chosen >= first] - first
    parts = [rows.at(numbers) for rows, numbers in zip(parts, of_each_part, strict=False)]
    x, y = np.vstack([rows.x for rows in parts]), np.vstack([rows.y for rows in parts])
    return data.encoding().inputs(x), y


def _names(data: Dataset) -> list[str]:
    return data.schema.features + data.schema.outputs
