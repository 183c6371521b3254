"""What `gequiv check` reports: the plan, its cost, and whether the data bear out the symmetry."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from gequiv.sweep.costs import Hardware
from gequiv.sweep.packs import Shape
from gequiv.sweep.plan import make_packs, pack_bytes, pack_seconds
from gequiv.sweep.study import Study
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


def programs(study: Study, hardware: Hardware) -> list[PlannedProgram]:
    by_shape = defaultdict(list)
    for pack in make_packs(study, study.trials.values(), hardware):
        by_shape[Shape.of(study, pack)].append(pack)
    found = []
    for shape, packs in by_shape.items():
        seconds = hardware.compile_seconds + sum(pack_seconds(study, p, hardware) for p in packs)
        counts = sum(len(pack.runs) for pack in packs), len(packs)
        memory = pack_bytes(study, packs[0], hardware)
        found.append(
            PlannedProgram(str(shape), shape.implementation(study), *counts, memory, seconds)
        )
    return found


def verdicts(study: Study) -> list[Verdict]:
    """On the training and validation rows. Test rows stay unseen."""
    data = study.dataset
    if data.rep_in.is_trivial and data.rep_out.is_trivial:
        return []
    parts = [data.pool or data.training_rows(MAX_ROWS // 5, 0), *filter(None, [data.validation])]
    x, y = (np.concatenate(side) for side in zip(*parts, strict=True))
    outputs = [name for column in data.schema.target_columns for name in column.features]
    names = data.schema.features + outputs
    return check_symmetry(x, y, data.rep_in, data.rep_out, task=data.task, names=names)
