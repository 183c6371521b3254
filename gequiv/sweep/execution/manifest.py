"""The manifest of a sweep: the packs that its directory has, and new ones for its other runs.

A run rounds differently in another pack, and training amplifies that, so no pack is planned twice.
"""

import warnings
from collections import defaultdict

from gequiv.store.files import Location
from gequiv.store.run_directory.manifest import GroupRecord, Manifest, Pack
from gequiv.store.run_directory.results import case_columns
from gequiv.store.run_directory.runs import Run, case_key
from gequiv.store.version import FORMAT_VERSION
from gequiv.sweep.planning.checks import data_warnings
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.planning.tuned import with_tuning
from gequiv.sweep.versions import library_versions


def unplanned_runs(sweep: Sweep, packs: list[Pack]) -> list[Run]:
    planned = {name for pack in packs for name in pack.runs}
    return [trial for name, trial in sweep.trials.items() if name not in planned]


def planned_manifest(
    directory: Location, sweep: Sweep, earlier: Manifest | None, contradictions: list[str] | None
) -> Manifest:
    """`contradictions` are what the check of a new sweep held against it, if it was made."""
    hardware, data = Hardware.here(), sweep.dataset
    kept = earlier.packs if earlier else []
    added = make_packs(sweep, unplanned_runs(sweep, kept), hardware, len(kept))
    packs = kept + with_tuning(sweep, added, hardware)
    if elsewhere := {pack.tuned.device for pack in kept if pack.tuned} - {hardware.kind}:
        warnings.warn(
            f"{directory} was tuned for {', '.join(sorted(elsewhere))}. On this device "
            f"({hardware.kind}) it goes on with the default implementations and tiles.",
            stacklevel=6,
        )
    record = data.record()
    if earlier:
        record = record.model_copy(update={"exact_copies": earlier.data.exact_copies})
        contradictions = earlier.contradictions
    if contradictions is None and sweep.config.train.check_symmetry:
        contradictions = data_warnings(data)
    keys = dict.fromkeys(map(case_key, sweep.runs if case_columns(sweep.config.sweep) else ()))
    return Manifest(
        format_version=FORMAT_VERSION,
        versions=library_versions(),
        devices={
            "platform": hardware.platform,
            "kind": hardware.kind,
            "count": hardware.count,
            "hosts": hardware.hosts,
        },
        implementations=_implementations(sweep, packs, earlier.implementations if earlier else {}),
        notes=sweep.notes,
        contradictions=contradictions,
        runs=len(sweep.runs),
        absent_metrics=earlier.absent_metrics if earlier else [],
        config=sweep.config.as_dict(),
        data=record,
        group=GroupRecord.of(data.rep_in, data.rep_out),
        cases={str(key): sweep.cases.at(key).record() for key in keys},
        target_per_group=sweep.cases.target_per_group,
        packs=packs,
        solvers=sweep.solvers,
        searches=sweep.searches,
    )


def _implementations(sweep: Sweep, packs: list[Pack], earlier: dict[str, str]) -> dict[str, str]:
    """By each program's description, and after any other that an `earlier` attempt took."""
    chosen = defaultdict(set)  # programs may differ in what their description leaves out
    for spec in dict.fromkeys(ProgramSpec.of(sweep, pack) for pack in packs):
        chosen[str(spec)].add(spec.implementation(sweep))
    described = {}
    for program, names in chosen.items():
        now = " or ".join(sorted(names))
        before = earlier.get(program, now)
        described[program] = now if before in now else f"{before}, then {now}"
    return described
