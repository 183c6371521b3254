"""One side of the suite `levenberg`. It uses only the public calls of the gequiv it imports."""

import json
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import gequiv as gq

ROOT = Path(__file__).resolve().parents[2]


def _trained(seed: int, **train: int) -> tuple[float, int, pd.Series]:
    """The seconds, the steps taken and the results."""
    config = tomllib.loads((ROOT / "experiments/atoms.toml").read_text())
    config["train"] |= {"seed": seed, **train}
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        results = gq.run_sweep(config, folder, report=False)
        seconds = time.perf_counter() - began
        return seconds, pd.read_csv(f"{folder}/history.csv")["step"].max(), results.iloc[0]


def _measure(seed: int) -> list[float]:
    """The time of a run of one step is taken off, once the compilation cache is warm."""
    overhead = np.median([_trained(seed, steps=1)[0] for _ in range(4)][1:])
    seconds, steps, results = _trained(seed)
    return [1e3 * (seconds - overhead) / (steps - 1), results.train_mse, results.test_mse]


if __name__ == "__main__":
    print(json.dumps([gq.__file__, *_measure(int(sys.argv[1]))]))
