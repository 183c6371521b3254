"""Stop a small sweep, resume it in a new process, and compare it with an unbroken one."""

import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import jax

from gequiv.api.sweeping import run_sweep
from gequiv.doctor.findings import Check, Outcome, verdict
from gequiv.store.run_directory.paths import HISTORY, RESULTS
from gequiv.train.records.events import Event

STEPS = 1000
CONFIG = {
    "data": {"target": "barron", "samples": 256, "test_samples": 100, "options": {"dim": 40}},
    "symmetry": {"group": "C40"},  # large enough for its weights to be shared by gathers
    "model": {"kind": "len", "activation": "silu"},
    "train": {"steps": STEPS, "batch_size": 32, "penalty": 1e-6},
    "sweep": {"width": [3, 4], "seed": [0, 1]},
}


class _StopError(Exception):
    pass


def checks() -> Iterator[Check]:
    yield "stop and resume a sweep", _stop_and_resume


def _stop_and_resume() -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        calm, stopped = Path(folder, "calm"), Path(folder, "stopped")
        _in_a_new_process(_begin, calm, stopped)
        runs = _in_a_new_process(_resume, stopped)
        differing = [
            name
            for name in (RESULTS, HISTORY)
            if (calm / name).read_bytes() != (stopped / name).read_bytes()
        ]
    if not runs:
        return "FAILED", "The runs did not finish, or left no work to resume."
    outcome = f"{' and '.join(differing)} differ" if differing else "the results are identical"
    return verdict(not differing), f"{runs} runs of {STEPS:,} steps; {outcome}"


def _in_a_new_process(work: Callable[..., int | None], *folders: Path) -> int | None:
    """Each process may choose other GPU kernels, unless it finds them in a cache."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _without_a_cache) as pool:
        return pool.submit(work, *folders).result()


def _without_a_cache() -> None:
    jax.config.update("jax_enable_compilation_cache", False)


def _begin(calm: Path, stopped: Path) -> None:
    def stop(event: Event) -> None:
        raise _StopError

    run_sweep(CONFIG, calm, report=False, progress=False)
    with suppress(_StopError):
        run_sweep(CONFIG, stopped, callbacks=[stop], report=False, progress=False)


def _resume(stopped: Path) -> int:
    """The number of runs, or 0 unless some were trained here and all are done."""
    seen: list[Event] = []
    results = run_sweep(CONFIG, stopped, callbacks=[seen.append], report=False, progress=False)
    return len(results) if seen and (results["status"] == "done").all() else 0
