"""The manual's figures on data: `python -m tests.datasets.measure check|suspects|load|screen`."""

import contextlib
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from gequiv.config.data import DataConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.data import check_symmetry
from gequiv.datasets.dataset import load_dataset
from tests.symmetry import gaits, scenarios


def check():
    """Count the verdicts on made-up data."""
    for family, rows in itertools.product(["RIGHT", "LOPSIDED", "WRONG"], [50, 300, 2000]):
        outcomes = Counter()
        cases = itertools.product(getattr(scenarios, family).items(), [0, 0.3, 1])
        for seed, ((name, scenario), noise) in enumerate(cases):
            (verdict,) = check_symmetry(*scenarios.draw(scenario, rows, noise, [rows, seed]))
            outcomes[verdict.outcome] += 1
            if verdict.outcome == ("agrees" if family == "WRONG" else "disagrees"):
                print(f"  mistaken: {name}, noise {noise}. {verdict}")
        print(family.lower(), rows, "rows:", dict(outcomes), flush=True)


def suspects():
    """Count the targets that are named on made-up gaits, with right signs and with some wrong."""
    counts = Counter()
    for seed in range(40):
        x, y = gaits.recording(1500, seed)
        wrong = {seed % 3, 3, 4} if seed % 2 else {seed % 3}
        for flipped in (set(), wrong):
            (verdict,) = check_symmetry(x, y, gaits.STATE, gaits.targets(list(flipped)))
            counts.update(wrong=len(flipped), right=y.shape[1] - len(flipped))
            counts.update(
                "named and " + ("wrong" if i in flipped else "right") for i in verdict.suspects
            )
            counts[verdict.outcome] += 1
        (verdict,) = check_symmetry(x, energies := gaits.energies(x), gaits.STATE)
        counts.update({"energies": energies.shape[1], "named energies": len(verdict.suspects)})
    print(dict(counts))


def load(path=None):
    """Read CSV files of 13 columns and split them by orbit, each in a process of its own."""
    if path is not None:
        start = time.process_time()
        symmetry = SymmetryConfig(group="S4")
        dataset = load_dataset(DataConfig(path=path, targets=["c12"]), symmetry)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{dataset.available:,} to train, {time.process_time() - start:.1f} s, {peak:.0f} MB")
        return
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 250_000, 1_000_000):
            path = Path(folder, "rows.csv")
            for start in range(0, rows, 50_000):
                values = np.random.default_rng(start).normal(size=(min(rows, 50_000), 13))
                frame = pd.DataFrame(values).add_prefix("c")
                frame.to_csv(path, index=False, header=not start, mode="a" if start else "w")
            print(f"{rows:,} rows, {path.stat().st_size / 1e6:.0f} MB:", end=" ", flush=True)
            subprocess.run(
                [sys.executable, "-m", "tests.datasets.measure", "load", path], check=True
            )


def screen(config):
    """The share of a whole `train` of a config that the quick check of its symmetry takes."""
    from gequiv.cli import main
    from gequiv.sweep.planning import checks

    def timed(*arguments, check=checks.contradictions):
        start = time.process_time()
        verdicts = check(*arguments)
        spent.append(time.process_time() - start)
        return verdicts

    spent = []
    checks.contradictions = timed
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(SystemExit):
        main(["train", config, "--out", folder])
    print(f"The check took {sum(spent):.2f} of {time.process_time():.1f} CPU seconds.")


if __name__ == "__main__":
    parts = {"check": check, "suspects": suspects, "load": load, "screen": screen}
    parts[sys.argv[1]](*sys.argv[2:])
