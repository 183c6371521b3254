"""The least error that a GN, a GEN and a LEN of each width reach on Example 5.1.

GN and LEN rows are searched. GENs are no linear family, so their rows are derived. Up to width 2,
an invariant net is even, so it is zero or c |u . x| on a line that the group keeps, which is a LEN.
From width 3, the best GN of width 3 is found to be a GEN, and extra neurons can be zero.
"""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

import gequiv as gq
from expressivity_parts.example import COLORS, KLEIN, NO_SYMMETRY, quadrature, risk, target

WIDTHS = range(1, 7)


def run(quick: bool) -> tuple[pd.DataFrame, Figure]:
    angles, restarts = (120, 12) if quick else (720, 64)
    rows = []
    for inputs in ("gaussian", "uniform"):
        x, weights = quadrature(inputs, angles)
        best = {
            (kind, width): gq.theory.search_len(
                x, target(x), rep, width, weights=weights, restarts=restarts
            )[0].net
            for kind, rep in [("GN", NO_SYMMETRY), ("LEN", KLEIN)]
            for width in WIDTHS
        }
        for kind in COLORS:
            for width in WIDTHS:
                source = (
                    (kind, width) if kind != "GEN" else ("LEN", width) if width < 3 else ("GN", 3)
                )
                found = gq.theory.classify_net(best[source], KLEIN).kind
                if kind != "GN" and found == "GN":
                    raise RuntimeError(f"The {kind} of width {width} is not invariant.")
                method = "searched" if kind != "GEN" else "derived from {} {}".format(*source)
                mse = risk(best[source], inputs, 72_000)
                rows.append((inputs, kind, width, mse, method))
    table = pd.DataFrame(rows, columns=["inputs", "kind", "width", "mse", "method"])
    return table, _draw(table)


def _draw(table: pd.DataFrame) -> Figure:
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True)
    titles = {"gaussian": "Gaussian inputs", "uniform": "Uniform inputs on the square"}
    styles = {"GN": ("o", 11, "-"), "GEN": ("s", 6, "--"), "LEN": ("x", 8, ":")}
    for axes, (inputs, title) in zip(panels, titles.items(), strict=True):
        for kind, (marker, size, line) in styles.items():
            rows = table[(table.inputs == inputs) & (table.kind == kind)]
            style = {"marker": marker, "ms": size, "ls": line, "mfc": "none", "mew": 1.6}
            axes.plot(rows.width, rows.mse, color=COLORS[kind], label=kind, **style)
        axes.set_yscale("symlog", linthresh=1e-3, linscale=0.6)
        axes.set(xlabel="Neurons", title=title, ylim=(-4e-4, 5))
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("Least mean squared error")
    panels[1].legend()
    return figure
