"""Measure the rates in the paper on learning group-invariant Barron functions.

Writes CSV tables and PNG figures, and prints the summaries. Run again on the same folder, the
sweeps continue where they stopped.
"""

import argparse
import time
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from barron_parts import approximation, complexity, factors, learning, overlaps, trained
from barron_parts.common import PRESETS

import gequiv as gq

PARTS = {
    "overlaps": overlaps.run,
    "factors": factors.run,
    "approximation": approximation.run,
    "complexity": complexity.run,
    "trained": trained.run,
    "learning": learning.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group()
    for name, text in (("quick", "a check that it all runs"), ("large", "for an accelerator")):
        size.add_argument(f"--{name}", dest="preset", action="store_const", const=name, help=text)
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/barron/PRESET")
    parser.add_argument("--only", nargs="+", choices=PARTS, help="run these parts alone")
    options = parser.parse_args()
    preset = options.preset or "full"
    out = options.out or Path("runs/barron") / preset
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {out}: {error.strerror}")
    plt.switch_backend("agg")
    plt.rcParams.update(
        {"figure.constrained_layout.use": True, "legend.frameon": False, "font.size": 9}
    )
    for part in options.only or PARTS:
        started = time.monotonic()
        try:
            for name, result in PARTS[part](PRESETS[preset], out / "sweeps"):
                save(name, result, out)
        except gq.InputError as error:
            parser.error(str(error))
        print(f"({part} took {time.monotonic() - started:.0f} s)\n", flush=True)
    print(f"Tables and figures are in {out}")


def save(name: str, result: pd.DataFrame | plt.Figure, out: Path) -> None:
    if isinstance(result, plt.Figure):
        result.savefig(out / f"barron_{name}.png", dpi=90)
        plt.close(result)
        return
    result.to_csv(out / f"{name}.csv", index=False)
    if not name.endswith("_points"):
        print(f"{name}\n{result.to_string(index=False, float_format='{:.4g}'.format)}\n")


if __name__ == "__main__":
    main()
