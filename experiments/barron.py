"""The experiments on the Barron paper that train nothing. The others are barron_*.toml.

Writes CSV tables and PNG figures, and prints the summaries.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from barron_parts import approximation, complexity, factors, overlaps
from barron_parts.common import FULL, QUICK

PARTS = {
    "overlaps": overlaps.run,
    "factors": factors.run,
    "approximation": approximation.run,
    "complexity": complexity.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it all runs")
    parser.add_argument("--out", type=Path, default="runs/barron", metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=PARTS, help="run these parts alone")
    options = parser.parse_args()
    out = options.out
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {out}: {error.strerror}")
    plt.switch_backend("agg")
    plt.rcParams.update(
        {"figure.constrained_layout.use": True, "legend.frameon": False, "font.size": 9}
    )
    for part in options.only or PARTS:
        for name, result in PARTS[part](QUICK if options.quick else FULL):
            save(name, result, out)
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
