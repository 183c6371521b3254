"""How a run of the kind "auto" begins: with a list of candidates, or with earlier members."""

from dataclasses import replace

from gequiv.config.tables import SEARCHED, SWEEPABLE
from gequiv.datasets.dataset import FEW_ROWS
from gequiv.errors import InputError
from gequiv.models.finished.loading import read_run
from gequiv.models.runs import resolved, with_steps
from gequiv.store.files import location
from gequiv.store.run_directory.runs import Run
from gequiv.store.run_directory.searches import CandidateRecord, Search
from gequiv.sweep.planning.candidates import candidates, given
from gequiv.sweep.planning.sweep import Sweep

SCREENING_DIVISOR = 5
ENOUGH_VALIDATION_ROWS = 200
ENOUGH_JUDGED_ROWS = 600


def first_stage(sweep: Sweep, run: Run) -> Search:
    if run.init_from:
        return _with_earlier_members(sweep, run)
    nets = _trainable(sweep, run)
    return Search(
        stage="screening",
        steps=nets[0].steps,
        bound=[key for key in (*SEARCHED, "epochs") if getattr(run, key) is not None],
        folds=_judged_folds(sweep, run),
        candidates=[CandidateRecord(run=_brief(net)) for net in nets],
    )


def _brief(net: Run) -> Run:
    lengths = {key: getattr(net, key) for key in ("steps", "epochs", "warmup")}
    shorter = {key: count and -(-count // SCREENING_DIVISOR) for key, count in lengths.items()}
    brief = with_steps(replace(net, **shorter), net.samples)
    return brief if brief.steps < net.steps else net


def _trainable(sweep: Sweep, run: Run) -> list[Run]:
    """The candidates that a config could ask for. If there is none, a refusal says why."""
    refusals = []
    for is_thrifty in (True, False):  # short orbits cannot carry every kind of output
        kept = []
        for net in candidates(run, sweep.symmetry(run), sweep.kinds, is_thrifty):
            try:
                sweep.check(net)
                sweep.require_sound([net])
            except InputError as refusal:
                refusals.append(refusal)
            else:
                kept.append(net)
        if kept:
            return kept
    raise type(refusals[0])(f'kind = "auto" has no net to try. {refusals[0]}')


def _judged_folds(sweep: Sweep, run: Run) -> int:
    """None where the validation rows serve. Of many rows, only the first folds are left out."""
    data, validation = sweep.dataset, sweep.dataset.validation
    suffices = validation and (
        len(validation.x) >= ENOUGH_VALIDATION_ROWS or run.samples > FEW_ROWS
    )
    if suffices and not (data.pool and data.repeats_few_inputs(data.pool)):
        return 0
    folds = int(sweep.folds(run).max()) + 1
    if folds == 1:
        raise InputError(
            'kind = "auto" compares nets on rows that they did not train on, and the training rows '
            'are 1 sample, with its copies and images. Add rows, or set kind = "averaged".'
        )
    return min(folds, -(-ENOUGH_JUDGED_ROWS * folds // run.samples))


def _with_earlier_members(sweep: Sweep, run: Run) -> Search:
    """Each goes on from its own weights, with its own settings and share, but for those given."""
    source = read_run(location(str(run.init_from)), run.init_run, sweep.kinds)
    if source.run.kind not in ("auto", "averaged", "len"):
        raise InputError(
            f'init_from holds a net of the kind "{source.run.kind}". Set model.kind to that, or '
            "pick another run with init_run."
        )
    nets = {net.id: net for net in source.members} or {source.name: source.run}
    shares = source.weights.state[0].tolist() if source.members else [1.0]
    if not any(shares):
        raise InputError(
            "init_from found no net better than a constant, so there is nothing to go on with. "
            "Remove it, to search afresh."
        )
    members = []
    for (name, net), share in zip(nets.items(), shares, strict=True):
        point = {key: getattr(net, key) for key in SWEEPABLE} | {"orbits": None} | given(run)
        continued = resolved(point | {"init_run": name}, sweep.kinds)
        continued = replace(continued, orbits=continued.orbits or net.orbits)
        members.append(CandidateRecord(run=continued, share=share))
    return Search(stage="chosen", steps=members[0].run.steps, candidates=members)
