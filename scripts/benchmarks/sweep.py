"""`gequiv sweep` from a cold start, as a whole process, beside the textbook sweep."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import tomli_w

from benchmarks.timing import print_row, whole_process
from gequiv.report import read_results

CONFIG = {
    "data": {"target": "barron"},
    "symmetry": {"group": "C8"},
    "train": {"steps": 300},
    "sweep": {"width": [8, 16, 32, 64, 128], "samples": [64, 256, 1024], "seed": [*range(8)]},
}


def gequiv_sweep(config: dict, folder: Path, name: str) -> tuple[float, float, int]:
    """Seconds, peak megabytes and runs finished, with the compilation cache in `folder`."""
    (path := folder / "config.toml").write_text(tomli_w.dumps(config))
    command = [sys.executable, "-m", "gequiv", "sweep", str(path), "--out", str(folder / name)]
    seconds, megabytes, _ = whole_process(command, JAX_COMPILATION_CACHE_DIR=str(folder / "cache"))
    return seconds, megabytes, int((read_results(folder / name)["status"] == "done").sum())


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cold, warm = (gequiv_sweep(CONFIG, folder, name) for name in ("cold", "warm"))
        command = [sys.executable, "-m", "benchmarks.textbook", str(folder / "config.toml")]
        seconds, megabytes, _ = whole_process(command, JAX_ENABLE_COMPILATION_CACHE="false")
    print_row("side", "seconds", "peak MB", "x textbook", header=True)
    print_row("textbook, training alone", seconds, megabytes, 1.0)
    for label, (own, peak, runs) in (("cold", cold), ("compilation cached", warm)):
        print_row(f"gequiv, {label}: {runs} runs, test errors, report", own, peak, seconds / own)
