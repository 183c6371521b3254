"""Whether a sweep continues or extends the work in a run directory, and if not, what differs."""

from pathlib import Path

import numpy as np

from gequiv.config.data import Dialect
from gequiv.config.reading import PATH_KEYS
from gequiv.config.section import hashable
from gequiv.errors import InputError
from gequiv.models.finished.loading import RecordedSweep, read_recorded
from gequiv.store.files import Location
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.results import case_columns
from gequiv.store.run_directory.runs import case_key
from gequiv.sweep.planning.sweep import Sweep


def continued_manifest(directory: Location, sweep: Sweep) -> Manifest:
    """The directory's manifest, if the sweep continues or extends what that records.

    The sweep takes over its searches, as far as they have come.
    """
    earlier = read_recorded(directory)
    change = _changed_keys(earlier, sweep)
    if not change:
        change = _changed_data(earlier, sweep)
        if change and (doubt := earlier.manifest.data.doubt):
            reasons = " ".join([f"{change}.", *sweep.dataset.notes])
            raise InputError(f"{directory} holds other work: {reasons}{doubt}")
    if change := change or _changed_runs(earlier, sweep):
        raise InputError(
            f"{directory} holds other work: {change}. Undo that to resume it, or choose a new "
            "--out. Values may be added to a sweep's lists, but not changed or removed."
        )
    sweep.adopt(earlier.manifest.searches)
    for pack in earlier.manifest.packs:
        if not {*pack.runs} <= sweep.trials.keys():
            raise InputError(f"{directory} holds runs that this config lacks. Choose a new --out.")
        run = sweep.trials[pack.runs[0]]
        sweep.architecture(run).require_same(pack.signature, run.kind, resuming=True)
    return earlier.manifest


def _changed_keys(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    old, new = earlier.config, sweep.config
    if keys := {*case_columns(old.sweep)} ^ {*case_columns(new.sweep)}:
        return f"it has {'no ' if min(keys) in new.sweep else ''}sweep.{min(keys)}"
    free = {*PATH_KEYS, *Dialect.model_fields, "samples"}
    before, after = (config.data.model_dump(exclude=free) for config in (old, new))
    for key, value in before.items():
        if after[key] != value:
            return f"data.{key} was {value!r} and is now {after[key]!r}"
    return None


def _changed_data(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    """In a case that both have. One that the sweep lacks shows among its runs."""
    recorded = earlier.manifest.cases
    keys = [key for key in dict.fromkeys(map(case_key, sweep.runs)) if str(key) in recorded]
    pairs = [(earlier.case(key), sweep.cases.at(key)) for key in keys]
    for then, now in pairs if recorded else [(earlier.first, sweep.cases.first)]:
        if then.schema.features != now.dataset.schema.features:
            return "the data's columns or categories have changed"
        if then.symmetry != now.symmetry:
            return "the symmetry has changed"
        if then.data.fingerprint != now.dataset.fingerprint:
            return "the data have changed (their fingerprint differs)"
        was, is_now = np.array(then.data.moments), now.dataset.moments
        if was.size and not np.allclose(was, is_now, rtol=0, atol=1e-5 * np.abs(was).max()):
            return "the data have changed (the target's values differ)"
    return None


def _changed_runs(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    old, new = earlier.config, sweep.config
    kept = {run.id for run in sweep.runs}
    if all(run.id in kept for run in earlier.runs(sweep.kinds)):
        return None  # which allows a default to be written out, and then added to
    then, now = old.grid(), new.grid()
    now = {key: [None] for key in then} | now  # an option may be swept no longer
    for grid in (then, now):  # a directory may move; `StartingWeights` compares its weights
        grid["init_from"] = [path and Path(path).name for path in grid["init_from"]]
    lost = [key for key in then if not {*map(hashable, then[key])} <= {*map(hashable, now[key])}]
    if lost:
        key = min(lost, key=lambda key: then[key] == [None])
        return f"{key} was {_shown(then[key])} and is now {_shown(now[key])}"
    return "it has runs that this config lacks"


def _shown(values: list) -> str:
    if len(values) == 1:
        return "not set" if values[0] is None else repr(values[0])
    return repr(values) if len(values) <= 20 else f"{len(values):,} values from {values[0]!r}"
