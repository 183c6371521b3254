"""Pack runs into a few compiled programs.

Runs share a program if they differ only in data, numbers, width and sample size. Padding a run
costs time at every step, and a program costs its compilation: buckets minimise the sum.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from gequiv.store.run_directory.manifest import Pack
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.costs import Hardware, RunCosts
from gequiv.sweep.planning.programs import ProgramSpec, family, widened
from gequiv.sweep.planning.sweep import Sweep
from gequiv.train.problem.sharing import MIN_SHARED_WORK
from gequiv.train.solvers.base import Cost

CPU_PACKS = 16
MIN_PACK_SECONDS = 1.0


def pack_seconds(sweep: Sweep, pack: Pack, hardware: Hardware) -> float:
    alike = _alike(sweep.trials[name] for name in pack.runs)
    return _seconds(sweep, _counted(alike), pack.width, pack.rows, hardware)


def solver_cost(sweep: Sweep, pack: Pack) -> Cost:
    return _costs(sweep, sweep.trials[pack.runs[0]], pack.width).of_solver(pack.rows)


def _alike(runs: Iterable[Run]) -> dict[Run, list[Run]]:
    """The runs that cost the same, under the first of them."""
    groups = defaultdict(list)
    for run in runs:
        groups[replace(run, seed=0, penalty=0.0, fold=None)].append(run)
    return {group[0]: group for group in groups.values()}


def _counted(alike: dict[Run, list[Run]]) -> Counter[Run]:
    return Counter({run: len(group) for run, group in alike.items()})


def _costs(sweep: Sweep, run: Run, width: int) -> RunCosts:
    return RunCosts(sweep, run, sweep.in_training(widened(run, width)))


def _passes(sweep: Sweep, pack: Pack, hardware: Hardware) -> tuple[int, int]:
    """How many of a run's rows a device takes in a step, and how many for a validation loss."""
    run, validation = sweep.trials[pack.runs[0]], sweep.dataset.validation
    rows = sweep.batch_size(run) or pack.rows
    held_out = 0 if validation is None else len(validation.x)
    is_lone = len(pack.runs) == 1
    is_shared = is_lone and rows * sweep.architecture(run).hidden_units >= MIN_SHARED_WORK
    parts = hardware.count if is_shared else 1
    return -(-rows // parts), -(-held_out // parts)


def _run_bytes(sweep: Sweep, pack: Pack, hardware: Hardware) -> tuple[int, int]:
    """What each of a pack's runs holds on a device, and what its step needs there besides."""
    spec = ProgramSpec.of(sweep, pack)
    rows, held_out = _passes(sweep, pack, hardware)
    costs = _costs(sweep, spec.tuned_run, pack.width)
    return costs.held_bytes(pack.rows + held_out), costs.scratch_bytes(rows, held_out, spec.tile)


def pack_bytes(sweep: Sweep, pack: Pack, hardware: Hardware) -> int:
    """On each device."""
    held, scratch = _run_bytes(sweep, pack, hardware)
    lanes = -(-pack.lanes // hardware.count)
    if hardware.profile.trains_runs_in_turn:
        return held * lanes + scratch
    costs = _costs(sweep, sweep.trials[pack.runs[0]], pack.width)
    unfused = max(costs.unfused_bytes(lanes * rows) for rows in _passes(sweep, pack, hardware))
    return held * lanes + max(scratch * lanes, unfused)


def make_packs(sweep: Sweep, runs: Iterable[Run], hardware: Hardware, first: int = 0) -> list[Pack]:
    """Packs for `runs`, numbered from `first`."""
    families = defaultdict(list)
    for run in runs:
        families[family(sweep, run)].append(run)
    buckets = [bucket for runs in families.values() for bucket in _split(sweep, runs, hardware)]
    costs = [pack_seconds(sweep, bucket, hardware) for bucket in buckets]
    # Many short packs keep a CPU's workers evenly loaded, and finish runs early.
    longest = max(MIN_PACK_SECONDS, sum(costs) / max(CPU_PACKS, 4 * hardware.workers))
    packs: list[Pack] = []
    for bucket, cost in zip(buckets, costs, strict=True):
        held, scratch = _run_bytes(sweep, bucket, hardware)
        on_a_device = min(
            hardware.memory // (held if hardware.profile.trains_runs_in_turn else held + scratch),
            hardware.profile.max_packed_runs,
            hardware.host_memory // (8 * held * hardware.count),  # every host builds the whole pack
        )
        count = -(-len(bucket.runs) // (max(1, on_a_device) * hardware.count))
        if hardware.profile.trains_runs_in_turn:
            count = max(count, min(round(cost / longest), len(bucket.runs) // hardware.count))
        lanes = -(-len(bucket.runs) // count)
        for part in range(count):
            name = f"pack-{first + len(packs):04d}"
            packs.append(replace(bucket, name=name, runs=bucket.runs[part::count], lanes=lanes))
    return packs


def _seconds(sweep: Sweep, runs: Counter[Run], width: int, rows: int, hardware: Hardware) -> float:
    costs = _costs(sweep, next(iter(runs)), width)
    total = 0.0
    for run, copies in runs.items():
        batch = sweep.batch_size(run)
        step = costs.step_seconds(batch or sweep.rows(run), batch or rows, hardware)
        total += copies * (run.steps * step + rows * sweep.symmetry(run).rep_in.dim * 2e-8)
    return total


def _split(sweep: Sweep, runs: list[Run], hardware: Hardware) -> list[Pack]:
    """One family's buckets by width, and within those by rows."""

    def shape(runs: Iterable[Run]) -> tuple[int, int]:
        return max(run.width for run in runs), max(map(sweep.rows, runs))

    def cost(runs: Counter[Run]) -> float:
        return hardware.profile.compile_seconds + _seconds(sweep, runs, *shape(runs), hardware)

    alike = _alike(runs)
    signature = sweep.signature(sweep.architecture(runs[0]), runs[0])
    return [
        Pack("", [run.id for first in bucket for run in alike[first]], *shape(bucket), 0, signature)
        for similar in _intervals(_counted(alike), lambda run: run.width, cost)
        for bucket in _intervals(similar, sweep.rows, cost)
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
    tails: list[Counter[Run]] = []
    for stop in range(1, len(levels) + 1):
        tails = [*map(Counter.copy, tails), Counter()]
        for tail in tails:
            dict.update(tail, levels[stop - 1])  # no run is in two levels
        options = [
            (total + cost(tail), [*head, tail])
            for (total, head), tail in zip(best, tails, strict=True)
        ]
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]
