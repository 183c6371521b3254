"""Pack runs into a few compiled programs.

Runs share a program if they differ only in data, numbers, width and sample size. Padding a run
costs time at every step, and a program costs its compilation: buckets minimise the sum.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from gequiv.sweep.costs import Hardware, held_bytes, scratch_bytes, step_seconds
from gequiv.sweep.runs import Run
from gequiv.sweep.study import Study

MAX_LANES = {"cpu": 256, "accelerator": 4096}
CPU_PACKS = 16
MIN_PACK_SECONDS = 1.0


@dataclass
class Pack:
    """Runs that train together, padded to one width and number of rows. The manifest holds it."""

    name: str
    runs: list[str]
    width: int
    rows: int
    lanes: int
    """How many runs are on the devices at once."""


def widened(run: Run, width: int) -> Run:
    """The same kind of net at another width."""
    if not run.orbits:
        return replace(run, width=width)
    orbits = [o | {"count": o["count"] * width // run.width} for o in json.loads(run.orbits)]
    return replace(run, width=width, orbits=json.dumps(orbits))


def template(study: Study, run: Run, width: int) -> Run:
    """A run that keeps only the settings which are compiled in."""
    data: dict[str, Any] = dict.fromkeys(("samples", "steps", "seed", "penalty", "weight_decay"), 0)
    data |= dict.fromkeys(("learning_rate", "barron_norm", "init_from", "init_run"))
    patience = 1 if run.patience else None
    return replace(widened(run, width), batch_size=study.batch(run), patience=patience, **data)


def pack_seconds(study: Study, pack: Pack, hardware: Hardware) -> float:
    runs = Counter(replace(study.trials[name], seed=0, penalty=0.0) for name in pack.runs)
    return _seconds(study, runs, pack.width, pack.rows, hardware)


def _run_bytes(study: Study, pack: Pack) -> tuple[int, int]:
    """What each of a pack's runs holds, and what its step needs besides."""
    run, validation = study.trials[pack.runs[0]], study.dataset.validation
    net = study.net(widened(run, pack.width))
    rows = pack.rows + (0 if validation is None else len(validation[0]))
    return held_bytes(run, net, rows), scratch_bytes(run, net, study.batch(run) or pack.rows)


def pack_bytes(study: Study, pack: Pack, hardware: Hardware) -> int:
    """On each device."""
    (held, scratch), lanes = _run_bytes(study, pack), -(-pack.lanes // hardware.count)
    return held * lanes + scratch * (1 if hardware.is_cpu else lanes)


def make_packs(study: Study, runs: Iterable[Run], hardware: Hardware, first: int = 0) -> list[Pack]:
    """Packs for `runs`, numbered from `first`."""
    families = defaultdict(list)
    for run in runs:
        shares = [orbit["count"] / run.width for orbit in json.loads(run.orbits or "[]")]
        families[template(study, run, 0), *shares].append(run)
    buckets = [bucket for family in families.values() for bucket in _split(study, family, hardware)]
    costs = [pack_seconds(study, bucket, hardware) for bucket in buckets]
    # Many short packs keep a CPU's workers evenly loaded, and finish runs early.
    longest = max(MIN_PACK_SECONDS, sum(costs) / max(CPU_PACKS, 4 * hardware.workers))
    packs: list[Pack] = []
    for bucket, cost in zip(buckets, costs, strict=True):
        held, scratch = _run_bytes(study, bucket)
        on_a_device = min(
            hardware.memory // (held if hardware.is_cpu else held + scratch),
            MAX_LANES["cpu" if hardware.is_cpu else "accelerator"],
            hardware.host_memory // (8 * held * hardware.count),  # every host builds the whole pack
        )
        count = -(-len(bucket.runs) // (max(1, on_a_device) * hardware.count))
        if hardware.is_cpu:
            count = max(count, min(round(cost / longest), len(bucket.runs) // hardware.count))
        lanes = -(-len(bucket.runs) // count)
        for part in range(count):
            name = f"pack-{first + len(packs):04d}"
            packs.append(replace(bucket, name=name, runs=bucket.runs[part::count], lanes=lanes))
    return packs


def _seconds(study: Study, runs: Counter[Run], width: int, rows: int, hardware: Hardware) -> float:
    net, total = study.net(widened(next(iter(runs)), width)), 0.0
    for run, copies in runs.items():
        batch = study.batch(run)
        step = step_seconds(run, net, batch or study.rows(run), batch or rows, hardware)
        total += copies * (run.steps * step + rows * net.rep_in.dim * 2e-8)
    return total


def _split(study: Study, family: list[Run], hardware: Hardware) -> list[Pack]:
    """Buckets by width, and within those by rows."""

    def shape(runs: Iterable[Run]) -> tuple[int, int]:
        return max(run.width for run in runs), max(map(study.rows, runs))

    def cost(runs: Counter[Run]) -> float:
        return hardware.compile_seconds + _seconds(study, runs, *shape(runs), hardware)

    def essence(run: Run) -> Run:
        return replace(run, seed=0, penalty=0.0)

    members = defaultdict(list)
    for run in family:
        members[essence(run)].append(run.id)
    counted = Counter({run: len(ids) for run, ids in members.items()})
    return [
        Pack("", [name for run in bucket for name in members[run]], *shape(bucket), 0)
        for similar in _intervals(counted, lambda run: run.width, cost)
        for bucket in _intervals(similar, study.rows, cost)
    ]


def _intervals(
    runs: Counter[Run], size: Callable[[Run], int], cost: Callable[[Counter[Run]], float]
) -> list[Counter[Run]]:
    """The cheapest split into intervals of `size`. Sizes within 20 % are not told apart."""
    levels: list[Counter[Run]] = []
    floor = 0
    for run in sorted(runs, key=size):
        if size(run) > 1.2 * floor:
            levels.append(Counter())
            floor = size(run)
        levels[-1][run] = runs[run]
    best: list[tuple[float, list[Counter[Run]]]] = [(0.0, [])]
    for stop in range(1, len(levels) + 1):
        tails = [sum(levels[start:stop], Counter[Run]()) for start in range(stop)]
        options = [
            (total + cost(t), [*head, t]) for (total, head), t in zip(best, tails, strict=True)
        ]
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]
