"""Claim a run directory and record the plan there, on one host or several."""

import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path

import numpy as np

from gequiv import hosts
from gequiv.config.data import Dialect
from gequiv.config.reading import PATH_KEYS
from gequiv.config.section import hashable
from gequiv.errors import InputError
from gequiv.models.loading import RecordedSweep, read_recorded
from gequiv.models.own import require_same_model
from gequiv.models.runs import runs_of
from gequiv.store.directory import HISTORY, MANIFEST, RESULTS, require_free
from gequiv.store.files import locked
from gequiv.store.manifest import GroupRecord, Manifest, Pack
from gequiv.store.results import read_history, read_results
from gequiv.store.runs import Run
from gequiv.store.splits import Split
from gequiv.store.version import FORMAT_VERSION
from gequiv.sweep.execution.saved import SavedWork
from gequiv.sweep.planning.checks import checked_before_training, data_warnings
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.memory import require_room
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.planning.tuned import with_tuning
from gequiv.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@contextmanager
def claimed(directory: Path, sweep: Sweep) -> Iterator[tuple[Manifest, SavedWork]]:
    """Hold the directory, with the plan written there. All hosts leave it together.

    Packs that an earlier attempt planned are kept as they are. A refusal changes no file, and nor
    does a checkpoint that cannot be read.
    """
    with ExitStack() as stack:
        token, saved = 0, SavedWork(directory)
        try:
            if hosts.is_primary():
                require_free(directory)
                # Before the lock: another program's manifest.json gets no lock file.
                is_begun = (directory / MANIFEST).exists()
                packs = read_recorded(directory).manifest.packs if is_begun else []
                sweep.require_sound(_unplanned(sweep, packs))
                require_room(sweep, _unplanned(sweep, packs), Hardware.here())
                is_checked = sweep.config.train.check_symmetry and not is_begun
                found = checked_before_training(sweep) if is_checked else None
                stack.enter_context(locked(directory))
                earlier = _continued(directory, sweep) if (directory / MANIFEST).exists() else None
                saved.read(earlier.packs if earlier else [])
                _planned(directory, sweep, earlier, found).write(directory)
                if not Split.read(directory) and (split := sweep.dataset.split()):
                    split.write(directory)
                token = _token(directory)
        finally:
            token = hosts.gather(token)[0, 0]
        if not token:
            raise InputError("The first process could not use the run directory. See its message.")
        if hosts.on_any(_token(directory) != token):
            raise InputError(
                f"The hosts do not see the same {directory}. Give a directory that they all share "
                "(NFS, Lustre, Filestore)."
            )
        manifest = _continued(directory, sweep)
        saved.read(manifest.packs)
        yield manifest, saved
        hosts.barrier()


def library_versions() -> dict[str, str]:
    return {"gequiv": __version__} | {name: metadata.version(name) for name in LIBRARIES}


def _token(directory: Path) -> int:
    path = directory / MANIFEST
    return zlib.crc32(path.read_bytes()) >> 1 | 1 if path.is_file() else 0


def _unplanned(sweep: Sweep, packs: list[Pack]) -> list[Run]:
    planned = {name for pack in packs for name in pack.runs}
    return [trial for name, trial in sweep.trials.items() if name not in planned]


def _planned(
    directory: Path, sweep: Sweep, earlier: Manifest | None, found: list[str] | None
) -> Manifest:
    """`found` is what the check of a new sweep held against it."""
    hardware, packs = Hardware.here(), earlier.packs if earlier else []
    new = make_packs(sweep, _unplanned(sweep, packs), hardware, len(packs))
    manifest = _manifest(sweep, packs + with_tuning(sweep, new, hardware), hardware)
    if elsewhere := {pack.tuned.device for pack in packs if pack.tuned} - {hardware.kind}:
        warnings.warn(
            f"{directory} was tuned for {', '.join(sorted(elsewhere))}. On this device "
            f"({hardware.kind}) it goes on with the default routes and tiles.",
            stacklevel=5,
        )
    for program, name in earlier.implementations.items() if earlier else ():
        if name not in (now := manifest.implementations.get(program, name)):
            manifest.implementations[program] = f"{name}, then {now}"
    manifest.contradictions = earlier.contradictions if earlier else found
    if sweep.config.train.check_symmetry and manifest.contradictions is None:
        manifest.contradictions = data_warnings(sweep.dataset)
    if earlier:
        manifest.absent_metrics = earlier.absent_metrics
        manifest.data.exact_copies = earlier.data.exact_copies
        _mention_damage(directory)
    return manifest


def _mention_damage(directory: Path) -> None:
    """The tables are written again in any case."""
    name = RESULTS
    try:
        results, name = read_results(directory), HISTORY
        read_history(directory, results["run"][results["status"] == "done"])
    except InputError:
        note = f"{directory / name} is damaged or missing. Rewriting it from the checkpoints."
        warnings.warn(note, stacklevel=6)


def _manifest(sweep: Sweep, packs: list[Pack], hardware: Hardware) -> Manifest:
    data, specs = sweep.dataset, dict.fromkeys(ProgramSpec.of(sweep, pack) for pack in packs)
    routes = defaultdict(set)  # programs may differ in what their description leaves out
    for spec in specs:
        routes[str(spec)].add(spec.implementation(sweep))
    return Manifest(
        format_version=FORMAT_VERSION,
        versions=library_versions(),
        devices={
            "platform": hardware.platform,
            "kind": hardware.kind,
            "count": hardware.count,
            "hosts": hardware.hosts,
        },
        implementations={program: " or ".join(sorted(own)) for program, own in routes.items()},
        notes=sweep.notes,
        runs=len(sweep.runs),
        config=sweep.config.as_dict(),
        data=data.record(),
        group=GroupRecord.of(data.rep_in, data.rep_out),
        packs=packs,
    )


def _continued(directory: Path, sweep: Sweep) -> Manifest:
    """The directory's manifest, if the sweep continues or extends what that records."""
    earlier = read_recorded(directory)
    change = _changed_keys(earlier, sweep)
    if (
        not change
        and (change := _changed_data(earlier, sweep))
        and (doubt := earlier.manifest.data.doubt)
    ):
        found = " ".join([f"{change}.", *sweep.dataset.notes])
        raise InputError(f"{directory} holds other work: {found}{doubt}")
    if change := change or _changed_runs(earlier, sweep):
        raise InputError(
            f"{directory} holds other work: {change}. Undo that to resume it, or choose a new "
            "--out. Values may be added to a sweep's lists, but not changed or removed."
        )
    for pack in earlier.manifest.packs:
        if not {*pack.runs} <= sweep.trials.keys():
            raise InputError(f"{directory} holds runs that this config lacks. Choose a new --out.")
        run = sweep.trials[pack.runs[0]]
        require_same_model(pack.signature, sweep.architecture(run), run.kind, resuming=True)
    return earlier.manifest


def _changed_keys(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    old, new = earlier.config, sweep.config
    free = {*PATH_KEYS, *Dialect.model_fields, "samples"}
    before, after = (config.data.model_dump(exclude=free) for config in (old, new))
    for key, value in before.items():
        if after[key] != value:
            return f"data.{key} was {value!r} and is now {after[key]!r}"
    return None


def _changed_data(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    if earlier.schema.features != sweep.dataset.schema.features:
        return "the data's columns or categories have changed"
    if earlier.symmetry != sweep.symmetry:
        return "the symmetry has changed"
    if earlier.manifest.data.fingerprint != sweep.dataset.fingerprint:
        return "the data have changed (their fingerprint differs)"
    was, is_now = np.array(earlier.manifest.data.moments), sweep.dataset.moments
    if was.size and not np.allclose(was, is_now, rtol=0, atol=1e-5 * np.abs(was).max()):
        return "the data have changed (the target's values differ)"
    return None


def _changed_runs(earlier: RecordedSweep, sweep: Sweep) -> str | None:
    old, new = earlier.config, sweep.config
    samples = old.data.samples or sweep.dataset.available or 0
    kept = {run.id for run in sweep.runs}
    if all(run.id in kept for run in runs_of(old, samples, sweep.kinds)):
        return None  # which allows a default to be written out, and then added to
    then, now = old.grid(), new.grid()
    for grid in (then, now):  # a directory may move; `Starts` compares its weights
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
