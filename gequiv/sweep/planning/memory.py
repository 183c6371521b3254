"""Refuse a run that cannot fit in memory, before anything is allocated or written."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

import jax

from gequiv.memory import require_bytes
from gequiv.store.run_directory.runs import Run
from gequiv.sweep.planning.costs import Hardware, RunCosts
from gequiv.sweep.planning.sweep import Sweep

_SHAPE = attrgetter("kind", "depth", "orbits", "optimizer", "dtype", "implementation", "batch_size")
_SMALLER_NET = "Lower its width or depth"
_FEWER_ROWS = "Lower data.samples"
_SMALLER_STEP = "Lower its width or batch_size, or give it shorter orbits"


def require_room(sweep: Sweep, runs: Iterable[Run], hardware: Hardware) -> None:
    """Raise a `LimitError` with the size needed, if one of `runs` would not fit even alone."""
    for run in _largest(runs):
        parts = run_bytes(sweep, run, hardware)
        architecture = sweep.architecture(run)
        what = (
            f'A run of kind "{run.kind}", width {run.width:,} and depth {run.depth}, with '
            f"{architecture.parameter_count:,} weights and {sweep.rows(run):,} rows,"
        )
        require_bytes(sum(parts.values()), what, f"{max(parts, key=parts.__getitem__)}.")


def run_bytes(sweep: Sweep, run: Run, hardware: Hardware) -> dict[str, int]:
    """The peak of main memory that a lone run adds, in parts, each under the way to lower it."""
    costs = RunCosts(sweep, run, sweep.architecture(run))
    rows = sweep.rows(run)
    with jax.enable_x64(run.dtype == "float64"):
        step = (
            costs.peak_step_bytes(sweep.batch_size(run) or rows)
            if hardware.profile.uses_host_memory
            else 0
        )
    return {
        _SMALLER_NET: costs.peak_weight_bytes(),
        _FEWER_ROWS: costs.peak_row_bytes(rows),
        _SMALLER_STEP: step,
    }


def _largest(runs: Iterable[Run]) -> list[Run]:
    """Of runs that differ only in size and in numbers, the widest with the most rows."""
    alike = defaultdict(list)
    for run in runs:
        alike[_SHAPE(run)].append(run)
    return [max(similar, key=attrgetter("width", "samples")) for similar in alike.values()]
