"""Reproduce the claims of the paper on the expressive power of equivariant ReLU nets.

Writes a CSV table and a PNG figure for each part, and prints the tables.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from expressivity_parts import best_error, compensation, example, generalization

PARTS = {
    "example": example.run,
    "best_error": best_error.run,
    "compensation": compensation.run,
    "generalization": generalization.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer starts and trials")
    parser.add_argument("--out", type=Path, default=Path("runs/expressivity"), metavar="DIR")
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {options.out}: {error.strerror}")
    plt.switch_backend("agg")
    plt.rcParams.update({"figure.constrained_layout.use": True, "legend.frameon": False})
    for name, run in PARTS.items():
        table, figure = run(options.quick)
        table.to_csv(options.out / f"{name}.csv", index=False)
        figure.savefig(options.out / f"expressivity_{name}.png", dpi=90)
        plt.close(figure)
        text = table.to_string(index=False, float_format="{:.6g}".format)
        print(f"{name}\n{text}\n", flush=True)
    print(f"Tables and figures are in {options.out}")


if __name__ == "__main__":
    main()
