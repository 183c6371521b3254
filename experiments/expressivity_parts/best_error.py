"""The least error that a GN, a GEN and a LEN of each width reach on Example 5.1.

A search gives the best net that it found, and no proof. The GEN's errors can be checked without
one: an invariant net of up to two neurons is zero or `c |u . x|`, and that is a LEN.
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
        y = target(x)
        options = {"weights": weights, "restarts": restarts}
        for width in WIDTHS:
            plain = gq.theory.search_len(x, y, NO_SYMMETRY, width, **options)[0]
            invariant = gq.theory.search_gen(x, y, KLEIN, width, **options)
            for kind, fit in [("GN", plain), ("GEN", invariant), ("LEN", invariant.best_len)]:
                verdict = gq.theory.classify_net(fit.net, KLEIN).kind
                if kind != "GN" and verdict not in (kind, "LEN"):
                    raise RuntimeError(f"The best {kind} of width {width} is only a {verdict}.")
                rows.append((inputs, kind, width, risk(fit.net, inputs, 72_000), verdict))
    table = pd.DataFrame(rows, columns=["inputs", "kind", "width", "mse", "classified_as"])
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
