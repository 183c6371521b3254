"""Tune each program of a sweep, and save the choices as they are made."""

from pathlib import Path

import jax

from gequiv.errors import InputError
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.tuning import Entry, Tuning
from gequiv.store.version import FORMAT_VERSION
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.memory import require_room
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.tuning.search import Measurement, TuningSearch
from gequiv.sweep.versions import library_versions
from gequiv.train.runtime.progress import progress_bar


def tune_programs(sweep: Sweep, path: Path, progress: bool) -> list[Measurement]:
    """All that was measured. The file keeps its entries for other programs and devices."""
    if jax.process_count() > 1:
        raise InputError("Tune in one process. Its choices serve any number of such devices.")
    hardware = Hardware.here()
    starts = StartingWeights(sweep, None)
    require_room(sweep, sweep.trials.values(), hardware)
    earlier = Tuning.read(path).programs if path.exists() else []
    tuning = Tuning(format_version=FORMAT_VERSION, versions=library_versions(), programs=earlier)
    tuning.write(path)  # so that a path that cannot be written is met before the work is done
    packs = make_packs(sweep, sweep.trials.values(), hardware)
    firsts: dict[ProgramSpec, Pack] = {}
    for pack in packs:
        firsts.setdefault(ProgramSpec.of(sweep, pack), pack)
    measured: list[Measurement] = []
    with progress_bar(f"Tuning {len(firsts):,} program(s)", progress) as show:
        for number, (spec, pack) in enumerate(firsts.items(), 1):
            with jax.enable_x64(spec.run.dtype == "float64"):
                search = TuningSearch(sweep, pack, hardware, starts, f"{number}. {spec}")
                measured += search.run()
            tuning.record(Entry(key=spec.key(sweep), program=str(spec), choice=search.choice))
            tuning.write(path)
            show(number / len(firsts))
    return measured
