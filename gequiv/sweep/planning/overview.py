"""What `gequiv check` reports: the plan, its cost, and whether the data bear out the symmetry."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs, pack_bytes, pack_seconds
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.symmetry.check import MAX_ROWS, Verdict, check_symmetry


@dataclass(frozen=True)
class PlannedProgram:
    description: str
    implementation: str
    runs: int
    packs: int
    memory: int
    """Bytes of its largest pack, on each device."""
    seconds: float
    """A rough estimate, compilation included."""


def programs(sweep: Sweep, hardware: Hardware) -> list[PlannedProgram]:
    by_spec = defaultdict(list)
    for pack in make_packs(sweep, sweep.trials.values(), hardware):
        by_spec[ProgramSpec.of(sweep, pack)].append(pack)
    found = []
    for spec, packs in by_spec.items():
        seconds = hardware.compile_seconds + sum(pack_seconds(sweep, p, hardware) for p in packs)
        counts = sum(len(pack.runs) for pack in packs), len(packs)
        memory = pack_bytes(sweep, packs[0], hardware)
        found.append(
            PlannedProgram(str(spec), spec.implementation(sweep), *counts, memory, seconds)
        )
    return found


def verdicts(sweep: Sweep) -> list[Verdict]:
    """On the training and validation rows. Test rows stay unseen."""
    data = sweep.dataset
    if data.rep_in.is_trivial and data.rep_out.is_trivial:
        return []
    parts = [data.pool or data.training_rows(MAX_ROWS // 5, 0), *filter(None, [data.validation])]
    x, y = np.vstack([rows.x for rows in parts]), np.vstack([rows.y for rows in parts])
    outputs = [name for column in data.schema.target_columns for name in column.features]
    names = data.schema.features + outputs
    return check_symmetry(x, y, data.rep_in, data.rep_out, task=data.task, names=names)
