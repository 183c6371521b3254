"""What a study shows: gains over the plain net, samples saved, and slopes."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gequiv.report.seeds import Estimate, jackknife, seed_mean
from gequiv.report.slopes import slope_of_logs
from gequiv.report.study import Grid, Study
from gequiv.report.wording import interval, number, power, whole


class Gain(NamedTuple):
    """The plain net's error over a kind's, as a base-10 logarithm.

    `span` holds the least and the greatest of the seeds' ratios. `bound` is "at least" or "at most"
    if one of the two errors was zero.
    """

    variant: str
    kind: str
    width: float
    samples: float
    ratio: Estimate
    span: tuple[float, float]
    bound: str
    interpolated: bool

    def text(self, unit: str = "") -> str:
        if self.bound:
            return f"{self.bound} {power(self.ratio.value)}{unit}"
        return ("about " if self.interpolated else "") + interval(self.ratio, unit=unit)


class Saving(NamedTuple):
    """The samples, as a base-10 logarithm, with which a kind matches the plain net's `samples`.

    `bound` is "at most" or "more than" if the match cannot be placed within `span`, the least and
    the greatest of the sizes measured. `enough` is the size from which the plain net itself does
    as well, which is below `samples` if its curve has gone flat.
    """

    variant: str
    kind: str
    width: float
    samples: float
    needed: Estimate
    span: tuple[float, float]
    bound: str
    enough: float

    def text(self) -> str:
        def show(log: float) -> str:
            inside = float(np.clip(log, *self.span))
            return ("< " if log < inside else "> " if log > inside else "") + whole(inside)

        return f"{self.bound or 'about'} {interval(self.needed, show)}"

    def factor(self) -> str:
        word = {"at most": "at least", "more than": "less than", "": "about"}[self.bound]
        return f"{word} {number(self.samples / 10**self.needed.value)}"


class Slope(NamedTuple):
    """A curve's slope over `sizes` points, and between its last two, at the `held` other size."""

    variant: str
    kind: str
    held: float
    fit: Estimate
    last: float
    sizes: int


def _pairs(study: Study) -> Iterator[tuple[str, str, Grid, Grid]]:
    for variant, grids in study.grids.items():
        for kind, grid in grids.items():
            if kind != "plain" and "plain" in grids:
                yield variant, kind, grids["plain"], grid


def gains(study: Study, equal: str) -> list[Gain]:
    """The gains at `equal` "width" or "neurons", by rising sample size and then width."""
    found = []
    for variant, kind, plain, grid in _pairs(study):
        error, zero, between = plain.error, plain.zero, np.zeros_like(plain.zero)
        if equal == "neurons":
            error, zero, between = _at_neurons(plain, grid.neurons)
        ratios = error - grid.error
        for j, i in np.argwhere(~np.isnan(ratios).all(axis=0).T):
            paired = (~np.isnan(ratios[:, i, j]), i, j)
            above, below = zero[paired].any(), grid.zero[paired].any()
            if above and below:
                continue
            ratio = jackknife(lambda means: means[:, 0], ratios[paired][:, None])
            bound = "at most" if above else "at least" if below else ""
            size = study.widths[i], study.samples[j]
            span = ratios[paired].min(), ratios[paired].max()
            found.append(Gain(variant, kind, *size, ratio, span, bound, between[paired].any()))
    return found


def _at_neurons(plain: Grid, neurons: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each seed's plain error at these neuron counts; if it rests on a zero; if it is interpolated.

    The error is NaN outside the counts that were trained.
    """
    error = np.full(neurons.shape, np.nan)
    zero, between = np.zeros((2, *neurons.shape), bool)
    known = ~np.isnan(plain.error + plain.neurons)
    for seed, j in np.argwhere(known.any(axis=1)):
        line = seed, known[seed, :, j], j
        order = np.argsort(plain.neurons[line], kind="stable")
        counts, wanted = plain.neurons[line][order], neurons[seed, :, j]
        inside = (counts[0] <= wanted) & (wanted <= counts[-1])
        error[seed, inside, j] = np.interp(wanted[inside], counts, plain.error[line][order])
        zero[seed, :, j] = np.interp(wanted, counts, plain.zero[line][order]) > 0
        between[seed, :, j] = ~np.isin(wanted, counts)
    return error, zero, between


def savings(study: Study) -> list[Saving]:
    """The samples saved at equal width, by rising sample size of the plain net and then width."""
    if study.measure.rows == "training":
        return []
    found, sizes = [], np.log10(study.samples)
    for variant, kind, plain, grid in _pairs(study):
        targets, curves = seed_mean(plain.error), seed_mean(grid.error)
        for j, i in np.argwhere((~np.isnan(targets) & ~plain.zero.any(axis=0)).T):
            measured = np.flatnonzero(~np.isnan(curves[i]))
            if len(measured) < 2:
                continue
            reached = measured[_first_reached(curves[i, measured], targets[i, j]) :]
            if not len(reached):
                needed, bound = Estimate(sizes[measured[-1]], None, None, 0), "more than"
            elif reached[0] == measured[0] or grid.zero[:, i, reached[0]].any():
                needed, bound = Estimate(sizes[reached[0]], None, None, 0), "at most"
                if reached[0] >= j:
                    continue  # the bound allows any saving, or none
            else:
                both = np.column_stack([grid.error[:, i], plain.error[:, i, j]])
                needed, bound = jackknife(partial(_crossings, sizes), both), ""
            size, span = (study.widths[i], study.samples[j]), sizes[measured[[0, -1]]]
            own = np.flatnonzero(~np.isnan(targets[i, : j + 1]))
            enough = study.samples[own[_first_reached(targets[i, own], targets[i, j])]]
            found.append(Saving(variant, kind, *size, needed, (span[0], span[1]), bound, enough))
    return found


def _first_reached(curve: np.ndarray, target: float) -> int:
    """The index from which the curve stays at or below the target."""
    return int(np.flatnonzero(curve > target).max(initial=-1)) + 1


def _crossings(sizes: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Where each row's curve falls to the target in its last column; NaN outside the sizes."""
    found = np.full(len(means), np.nan)
    for index, row in enumerate(means):
        known = ~np.isnan(row[:-1])
        x, y = sizes[known], row[:-1][known]
        if 0 < (k := _first_reached(y, row[-1])) < len(y):
            found[index] = np.interp(row[-1], y[[k, k - 1]], x[[k, k - 1]])
    return found


def slopes(study: Study, against: str) -> list[Slope]:
    """The slopes `against` "width", "parameters" or "samples", by rising value of the held size."""
    found = []
    for variant, grids in study.grids.items():
        for kind, grid in grids.items():
            # A size at which any seed scored zero is dropped whole: the others alone are too high.
            errors = np.where(grid.zero.any(axis=0), np.nan, grid.error)
            if against == "samples":
                curves = [(np.log10(study.samples), y) for y in errors.transpose(1, 0, 2)]
            else:
                sizes = np.log10(study.widths)[:, None] + np.zeros(len(study.samples))
                sizes = seed_mean(grid.parameters) if against == "parameters" else sizes
                curves = list(zip(sizes.T, errors.transpose(2, 0, 1), strict=True))
            others = study.widths if against == "samples" else study.samples
            for held, (x, y) in zip(others, curves, strict=True):
                used = np.flatnonzero(~np.isnan(x + seed_mean(y)))
                if len(used) > 1 and (fit := slope_of_logs(x[used], y[:, used])):
                    end = used[np.argsort(x[used])[-2:]]
                    last = slope_of_logs(x[end], y[:, end])
                    step = last.value if last else np.nan
                    found.append(Slope(variant, kind, held, fit, step, len(used)))
    return found
