"""What `gequiv check` reports: the plan and its cost."""

from collections import defaultdict
from dataclasses import dataclass

from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.memory import require_room
from gequiv.sweep.planning.packs import make_packs, pack_bytes, pack_seconds
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.planning.tuned import with_tuning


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
    sweep.require_sound(sweep.trials.values())
    require_room(sweep, sweep.trials.values(), hardware)
    by_spec = defaultdict(list)
    for pack in with_tuning(sweep, make_packs(sweep, sweep.trials.values(), hardware), hardware):
        by_spec[ProgramSpec.of(sweep, pack)].append(pack)
    return [
        PlannedProgram(
            description=str(spec),
            implementation=spec.implementation(sweep),
            runs=sum(len(pack.runs) for pack in packs),
            packs=len(packs),
            memory=pack_bytes(sweep, packs[0], hardware),
            seconds=hardware.profile.compile_seconds
            + sum(pack_seconds(sweep, pack, hardware) for pack in packs),
        )
        for spec, packs in by_spec.items()
    ]
