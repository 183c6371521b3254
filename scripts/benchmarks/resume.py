"""Kill sweeps and resume them in new processes, which must write what unbroken ones do."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.timing import print_row
from gequiv.report import read_results
from gequiv.store.run_directory.paths import HISTORY, REPORT, RESULTS

ROOT = Path(__file__).parents[2]
DEMO = str(ROOT / "gequiv" / "cli" / "demo.toml")
ADAM = "train.optimizer=adam", "train.steps=2000", "train.batch_size=64", "sweep.seed=[0, 1]"
DEEP = "model.depth=2", 'sweep.kind=["averaged", "len"]', "sweep.width=[4, 8]"
SWEEPS = {
    "the demo, under the exchange": ([DEMO], 0.03),
    "deep nets, under Adam": ([DEMO, *(f"--set={key}" for key in ADAM + DEEP)], 0.05),
}
"""The arguments, and the most test relative RMSE that the best run on validation may have."""
EXPERIMENTS = {"grid_stability": 0.18, "grid_stability_deep": 0.15, "bolt": 0.055}
FATAL_CHECKPOINT = "checkpoints/*/00000002/gequiv-checkpoint"


def start(arguments: list[str], out: Path) -> subprocess.Popen:
    """With no compilation cache, so that each process chooses its kernels afresh."""
    command = [sys.executable, "-m", "gequiv", "sweep", *arguments, "--out", str(out)]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with out.with_suffix(".log").open("a") as log:
        return subprocess.Popen(command, env=environment, stdout=log, stderr=log)


def finish(process: subprocess.Popen, out: Path) -> None:
    if process.wait() or not (out / REPORT).exists():
        raise SystemExit(f"A sweep failed:\n{out.with_suffix('.log').read_text()}")


def compare(arguments: list[str], most_error: float) -> tuple[bool, list]:
    """Whether the tables are the same and the runs have learnt, and the cells of a row."""
    with tempfile.TemporaryDirectory() as folder:
        calm, killed = Path(folder, "calm"), Path(folder, "killed")
        with start(arguments, calm) as unbroken:
            doomed = start([*arguments, "--set=train.checkpoint_every=0"], killed)
            while doomed.poll() is None and not any(killed.glob(FATAL_CHECKPOINT)):
                time.sleep(0.005)
            doomed.kill()
            if doomed.wait() != -signal.SIGKILL:
                finish(doomed, killed)
            left = int((read_results(killed)["status"] == "unfinished").sum())
            finish(start(arguments, killed), killed)
            finish(unbroken, calm)
        tables = RESULTS, HISTORY
        is_same = all(
            (calm / table).read_bytes() == (killed / table).read_bytes() for table in tables
        )
        results = read_results(killed)
    if not left:
        raise SystemExit("A sweep ended before it could be killed, so nothing was resumed.")
    by_choice = results.sort_values("val_loss").groupby("kind")["test_relative_rmse"].first()
    errors = ", ".join(f"{kind} {error:.3f}" for kind, error in by_choice.items())
    has_learnt = by_choice.min() <= most_error
    errors += "" if has_learnt else f": ABOVE {most_error}"
    cells = [len(results), left, "identical" if is_same else "DIFFERENT", errors]
    return is_same and has_learnt, cells


def run(options: Namespace) -> None:
    sweeps = dict(SWEEPS)
    if Path(os.environ.get("GEQUIV_DATA", "missing")).is_dir():
        for name, most_error in EXPERIMENTS.items():
            sweeps[name] = [str(ROOT / "experiments" / f"{name}.toml")], most_error
    else:
        print("GEQUIV_DATA names no folder, so the experiments on public data are left out.\n")
    columns = "runs", "unfinished when killed", "tables", "test relative RMSE, best on validation"
    print_row("sweep", *columns, header=True)
    verdicts = []
    with ThreadPoolExecutor(max(1, (os.cpu_count() or 1) // 3)) as pool:
        found = pool.map(lambda sweep: compare(*sweep), sweeps.values())
        for name, (passed, cells) in zip(sweeps, found, strict=True):
            print_row(name, *cells)
            verdicts.append(passed)
    if not all(verdicts):
        raise SystemExit("A resumed sweep differs from an unbroken one, or has not learnt.")
