"""Section 6.3: does the 5-parameter LEN generalise better than the 9-parameter GN?

Both can compute the target exactly. Each is fitted by least squares to the same noisy Gaussian
samples, and scored by its expected squared distance from the target: the test error less the noise.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import chi2

import gequiv as gq
from expressivity_parts.example import COLORS, KLEIN, NO_SYMMETRY, TARGET_NET, risk, target

NOISE = 0.3
DIMENSIONS = {"GN": 6, "LEN": 3}  # parameters, less the scale of each orbit


def run(quick: bool) -> tuple[pd.DataFrame, Figure]:
    sizes, trials = ([16, 128], 6) if quick else ([8, 16, 32, 64, 128, 256, 512], 200)
    hidden = gq.theory.classify_net(gq.theory.to_len(TARGET_NET, KLEIN), KLEIN).hidden
    stabilizers = [hidden.stabilizer(orbit[0]) for orbit in hidden.orbits()]
    constrained = gq.theory.LENArchitecture(KLEIN, stabilizers, KLEIN.group.trivial())
    (free,) = gq.theory.len_architectures(NO_SYMMETRY, 3)
    rows = []
    for samples in sizes:
        errors = []
        for trial in range(trials):
            rng = np.random.RandomState([samples, trial])
            x = rng.randn(samples, 2)
            y = target(x) + NOISE * rng.randn(samples, 1)
            gn, len_ = (
                architecture.fit(x, y, seed=trial).net for architecture in (free, constrained)
            )
            nets = (gn, gq.theory.lift(gn, KLEIN), len_)
            errors.append([risk(net, "gaussian", 3600) for net in nets])
        rows += _summaries(samples, np.array(errors), [free, free, constrained])
    table = pd.DataFrame(rows)
    return table, _draw(table)


def _summaries(
    samples: int, errors: np.ndarray, architectures: list[gq.theory.LENArchitecture]
) -> list[dict[str, object]]:
    """Medians of (trials, models) errors, with 95 % intervals from resampling whole trials."""
    draws = np.random.RandomState(0).randint(len(errors), size=(2000, len(errors)))
    medians, resampled = np.median(errors, axis=0), np.median(errors[draws], axis=1)
    columns = {
        "model": ["GN", "GN, averaged", "LEN"],
        "parameters": [architecture.parameters for architecture in architectures],
        "mean": errors.mean(axis=0),
        "median": medians,
    }
    columns["low"], columns["high"] = np.percentile(resampled, [2.5, 97.5], axis=0)
    columns["over_len"] = medians / medians[-1]
    ratios = resampled / resampled[:, -1:]
    columns["over_len_low"], columns["over_len_high"] = np.percentile(ratios, [2.5, 97.5], axis=0)
    columns["len_wins"] = (errors[:, -1:] < errors).mean(axis=0)
    return pd.DataFrame({"samples": samples, **columns}).to_dict("records")


def _draw(table: pd.DataFrame) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8))
    colors = {"GN": COLORS["GN"], "GN, averaged": COLORS["GEN"], "LEN": COLORS["LEN"]}
    sizes = table.samples.unique()
    for model, rows in table.groupby("model"):
        style = {"color": colors[model], "marker": "o", "ms": 4, "label": model}
        band = {"color": colors[model], "alpha": 0.2, "lw": 0}
        left.plot(sizes, rows["median"], **style)
        left.fill_between(sizes, rows.low, rows.high, **band)
        if model != "LEN":
            right.plot(sizes, rows.over_len, **style)
            right.fill_between(sizes, rows.over_len_low, rows.over_len_high, **band)
    right.axhline(1, color=COLORS["LEN"], label="LEN")
    # With many samples, each error is a multiple of a chi-squared variable of its dimension.
    limit = chi2.median(DIMENSIONS["GN"]) / chi2.median(DIMENSIONS["LEN"])
    right.axhline(limit, color="gray", ls="--", lw=1, label="GN, as samples grow")
    left.set(yscale="log", ylabel="Median test error above the noise")
    right.set(ylabel="Median, as a multiple of the LEN's", ylim=(0, None))
    for axes in (left, right):
        axes.set(xscale="log", xlabel="Training samples")
        axes.set_xticks(sizes, [str(size) for size in sizes])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axes.grid(alpha=0.25)
        axes.legend()
    return figure
