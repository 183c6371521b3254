"""`gequiv sweep` from a cold start, as a whole process, beside the textbook sweep."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import tomli_w

from benchmarks.timing import print_row, whole_process
from gequiv.report import read_results

ROUNDS = 3
CONFIG = {
    "data": {"target": "barron"},
    "symmetry": {"group": "C8"},
    "train": {"steps": 300},
    "sweep": {"width": [8, 16, 32, 64, 128], "samples": [64, 256, 1024], "seed": [*range(8)]},
}


def gequiv_sweep(config: dict, folder: Path, name: str) -> tuple[float, float, int]:
    """Seconds, peak megabytes and runs finished, with an empty compilation cache."""
    (path := folder / "config.toml").write_text(tomli_w.dumps(config))
    command = [sys.executable, "-m", "gequiv", "sweep", str(path), "--out", str(folder / name)]
    cache = str(folder / f"{name}-cache")
    seconds, megabytes, _ = whole_process(command, JAX_COMPILATION_CACHE_DIR=cache)
    return seconds, megabytes, int((read_results(folder / name)["status"] == "done").sum())


def one_round() -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bare = CONFIG | {"data": CONFIG["data"] | {"test_samples": 0, "validation_samples": 0}}
        same, full = gequiv_sweep(bare, folder, "bare"), gequiv_sweep(CONFIG, folder, "full")
        command = [sys.executable, "-m", "benchmarks.textbook", str(folder / "config.toml")]
        textbook = whole_process(command, JAX_ENABLE_COMPILATION_CACHE="false")
    if not same[2] == full[2] == 120:
        raise SystemExit("Some runs did not finish.")
    return {
        "textbook": textbook[:2],
        "gequiv: the same training, with checkpoints and a report": same[:2],
        "gequiv: also 1,000 validation and 10,000 test rows": full[:2],
    }


def run(options: Namespace) -> None:
    rounds = [one_round() for _ in range(ROUNDS)]
    print_row("side", "median seconds", "peak MB", "x textbook, each round", header=True)
    for side in rounds[0]:
        ratios = [f"{next(iter(own.values()))[0] / own[side][0]:.1f}" for own in rounds]
        print_row(side, *np.median([own[side] for own in rounds], axis=0), ", ".join(ratios))
