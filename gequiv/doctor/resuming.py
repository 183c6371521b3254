"""Stop a small sweep part of the way, resume it, and compare it with an unbroken one."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gequiv.api import run_sweep
from gequiv.doctor.findings import Check, Outcome, verdict
from gequiv.store.directory import HISTORY, RESULTS
from gequiv.train.events import Event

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
    seen: list[Event] = []

    def stop(event: Event) -> None:
        raise _StopError

    with tempfile.TemporaryDirectory() as folder:
        calm, stopped = Path(folder, "calm"), Path(folder, "stopped")
        results = run_sweep(CONFIG, calm, report=False, progress=False)
        with suppress(_StopError):
            run_sweep(CONFIG, stopped, callbacks=[stop], report=False, progress=False)
        run_sweep(CONFIG, stopped, callbacks=[seen.append], report=False, progress=False)
        differing = [
            name
            for name in (RESULTS, HISTORY)
            if (calm / name).read_bytes() != (stopped / name).read_bytes()
        ]
    if not seen or not (results["status"] == "done").all():
        return "FAILED", "The runs did not finish, or left no work to resume."
    outcome = f"{' and '.join(differing)} differ" if differing else "the results are identical"
    return verdict(not differing), f"{len(results)} runs of {STEPS:,} steps; {outcome}"
