"""What a study shows: gains over the plain net, samples saved, and slopes."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gequiv.report.seeds import MAX_DECADES, SeedEstimate, extremes, is_wide, jackknife, seed_mean
from gequiv.report.slopes import least_squares, slope_of_logs
from gequiv.report.study.runs import RunGrid, Study
from gequiv.report.wording import ABSENT, exponent, interval, number, power, whole


class Gain(NamedTuple):
    """The plain net's error over a kind's, as a base-10 logarithm.

    `by_seed` holds the least and the greatest of the seeds' ratios. `bound` is "at least" or
    "at most" if one of the errors was zero. `stalled` counts the seeds that rest on a stalled run.
    """

    variant: str
    kind: str
    width: float
    samples: float
    ratio: SeedEstimate
    by_seed: tuple[float, float]
    bound: str
    interpolated: bool
    stalled: int

    @property
    def place(self) -> tuple[str, str, float, float]:
        return self.variant, self.kind, self.width, self.samples

    @property
    def seeds(self) -> int:
        return self.ratio.seeds

    @property
    def disagree(self) -> bool:
        return is_wide(self.ratio)

    @property
    def includes_one(self) -> bool:
        """Whether the interval that `text` gives does."""
        _, low, high, _ = self.ratio
        return not self.bound and low is not None and high is not None and low <= 0 <= high

    def text(self, unit: str = "") -> str:
        if self.disagree:
            return " to ".join(power(log) + unit for log in self.by_seed)
        if self.bound:
            return f"{self.bound} {power(self.ratio.value)}{unit}"
        return ("about " if self.interpolated else "") + interval(self.ratio, unit=unit)


class Saving(NamedTuple):
    """The samples, as a base-10 logarithm, with which a kind matches the plain net's `samples`.

    `bound` is "at most" or "more than" if the match cannot be placed within `span`, the least and
    the greatest of the sizes measured. `enough` is the size from which the plain net itself does
    as well, which is below `samples` if its curve has gone flat. `by_seed` and `stalled` are as
    in a `Gain`; a seed's own match is infinite if it lies outside `span`.
    """

    variant: str
    kind: str
    width: float
    samples: float
    needed: SeedEstimate
    span: tuple[float, float]
    bound: str
    enough: float
    by_seed: tuple[float, float]
    stalled: int

    @property
    def seeds(self) -> int:
        return self.needed.seeds

    @property
    def disagree(self) -> bool:
        """With no interval, the seeds' own matches decide."""
        if self.needed.low is not None:
            return is_wide(self.needed)
        straddles_span = self.by_seed == (-np.inf, np.inf)
        return straddles_span or np.ptp(np.clip(self.by_seed, *self.span)) > MAX_DECADES

    def text(self) -> str:
        scatter = " to ".join(dict.fromkeys(map(self._show, self.by_seed)))
        if self.disagree:
            return scatter
        (least, most), value = self.by_seed, self.needed.value
        text = f"{self.bound or 'about'} {interval(self.needed, self._show)}"
        differ = {"at most": most > value, "more than": least < value, "": least < most}[self.bound]
        return f"{text} (by seed, {scatter})" if differ and self.needed.low is None else text

    def _show(self, log: float) -> str:
        inside = float(np.clip(log, *self.span))
        return ("< " if log < inside else "> " if log > inside else "") + whole(inside)

    def factor(self) -> str:
        if self.disagree:
            return ABSENT
        word = {"at most": "at least", "more than": "less than", "": "about"}[self.bound]
        return f"{word} {number(self.samples / 10**self.needed.value)}"


class Slope(NamedTuple):
    """A curve's slope over `sizes` points, and between its last two, at the `held` other size.

    The points cover `decades`. `by_seed` and `stalled` are as in a `Gain`.
    """

    variant: str
    kind: str
    held: float
    fit: SeedEstimate
    last: float
    sizes: int
    decades: float
    by_seed: tuple[float, float]
    stalled: int

    @property
    def disagree(self) -> bool:
        """On the factor by which the error changes from the first point to the last."""
        return is_wide(self.fit, self.decades)

    def text(self) -> str:
        if self.disagree:
            return " to ".join(map(exponent, self.by_seed))
        return interval(self.fit, exponent)


def _pairs(study: Study) -> Iterator[tuple[str, str, RunGrid, RunGrid]]:
    for variant, grids in study.grids.items():
        for kind, grid in grids.items():
            if kind != "plain" and "plain" in grids:
                yield variant, kind, grids["plain"], grid


def gains(study: Study, equal: str) -> list[Gain]:
    """The gains at `equal` "width" or "neurons", by rising sample size and then width."""
    rows = []
    for variant, kind, plain, grid in _pairs(study):
        between = np.zeros_like(plain.zero)
        if equal == "neurons":
            plain, between = _at_neurons(plain, grid.neurons)
        ratios, stalled = plain.error - grid.error, plain.stalled | grid.stalled
        for j, i in np.argwhere(~np.isnan(ratios).all(axis=0).T):
            paired = (~np.isnan(ratios[:, i, j]), i, j)
            above, below = plain.zero[paired].any(), grid.zero[paired].any()
            if above and below:
                continue
            gain = Gain(
                variant,
                kind,
                study.widths[i],
                study.samples[j],
                ratio=jackknife(lambda means: means[:, 0], ratios[paired][:, None]),
                by_seed=extremes(ratios[paired]),
                bound="at most" if above else "at least" if below else "",
                interpolated=between[paired].any(),
                stalled=stalled[paired].sum(),
            )
            rows.append(gain)
    return rows


def _at_neurons(plain: RunGrid, neurons: np.ndarray) -> tuple[RunGrid, np.ndarray]:
    """The plain nets at these neuron counts, and where that takes interpolation.

    The error is NaN outside the counts that were trained. It has the marks of both its neighbours.
    """
    error = np.full(neurons.shape, np.nan)
    zero, stalled, between = np.zeros((3, *neurons.shape), bool)
    known = ~np.isnan(plain.error + plain.neurons)
    for seed, j in np.argwhere(known.any(axis=1)):
        line = seed, known[seed, :, j], j
        order = np.argsort(plain.neurons[line], kind="stable")
        counts, wanted = plain.neurons[line][order], neurons[seed, :, j]
        inside = (counts[0] <= wanted) & (wanted <= counts[-1])
        error[seed, inside, j] = np.interp(wanted[inside], counts, plain.error[line][order])
        for marks, trained in ((zero, plain.zero), (stalled, plain.stalled)):
            marks[seed, :, j] = np.interp(wanted, counts, trained[line][order]) > 0
        between[seed, :, j] = ~np.isin(wanted, counts)
    return plain._replace(error=error, zero=zero, stalled=stalled), between


def savings(study: Study) -> list[Saving]:
    """The samples saved at equal width, by rising sample size of the plain net and then width."""
    if study.measure.rows == "training":
        return []
    rows = []
    for variant, kind, plain, _ in _pairs(study):
        has_target = ~np.isnan(seed_mean(plain.error)) & ~plain.zero.any(axis=0)
        for j, i in np.argwhere(has_target.T):
            if saving := _saving(study, variant, kind, i, j):
                rows.append(saving)
    return rows


def _saving(study: Study, variant: str, kind: str, i: int, j: int) -> Saving | None:
    """Against the plain net of the i-th width and j-th sample size."""
    plain, grid = study.grids[variant]["plain"], study.grids[variant][kind]
    targets, curve = seed_mean(plain.error[:, i]), seed_mean(grid.error[:, i])
    measured = np.flatnonzero(~np.isnan(curve))
    if len(measured) < 2:
        return None
    sizes = np.log10(study.samples)
    reached = measured[_first_reached(curve[measured], targets[j]) :]
    both = np.column_stack([grid.error[:, i, measured], plain.error[:, i, j]])
    seeds = int((~np.isnan(both)).any(axis=1).sum())
    if not len(reached):
        needed, bound = SeedEstimate(sizes[measured[-1]], None, None, seeds), "more than"
    elif reached[0] == measured[0] or grid.zero[:, i, reached[0]].any():
        if reached[0] >= j:
            return None  # the bound allows any saving, or none
        needed, bound = SeedEstimate(sizes[reached[0]], None, None, seeds), "at most"
    else:
        needed, bound = jackknife(partial(_crossings, sizes[measured]), both), ""
    plain_sizes = np.flatnonzero(~np.isnan(targets[: j + 1]))
    neighbours = measured[abs(measured - sizes.searchsorted(needed.value) + 0.5) < 1]
    return Saving(
        variant,
        kind,
        study.widths[i],
        study.samples[j],
        needed,
        span=extremes(sizes[measured]),
        bound=bound,
        enough=study.samples[plain_sizes[_first_reached(targets[plain_sizes], targets[j])]],
        by_seed=extremes(_crossings(sizes[measured], both[~np.isnan(both[:, -1])], np.inf)),
        stalled=(grid.stalled[:, i, neighbours].any(axis=1) | plain.stalled[:, i, j]).sum(),
    )


def _first_reached(curve: np.ndarray, target: float) -> int:
    """The index from which the curve stays at or below the target."""
    return int(np.flatnonzero(curve > target).max(initial=-1)) + 1


def _crossings(sizes: np.ndarray, means: np.ndarray, outside: float = np.nan) -> np.ndarray:
    """Where each row's curve falls to the target in its last column; ±`outside` past the sizes."""
    crossings = np.full(len(means), np.nan)
    for index, row in enumerate(means):
        known = ~np.isnan(row[:-1])
        x, y = sizes[known], row[:-1][known]
        if 0 < (k := _first_reached(y, row[-1])) < len(y):
            crossings[index] = np.interp(row[-1], y[[k, k - 1]], x[[k, k - 1]])
        elif known[-1 if k else 0]:
            crossings[index] = outside if k else -outside
    return crossings


def slopes(study: Study, against: str) -> list[Slope]:
    """The slopes `against` "width", "parameters" or "samples", by rising value of the held size."""
    rows = []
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
            stalls = grid.stalled.any(axis=2 if against == "samples" else 1).sum(axis=0)
            for held, (x, y), stalled in zip(others, curves, stalls, strict=True):
                used = np.flatnonzero(~np.isnan(x + seed_mean(y)))
                if len(used) < 2 or not (fit := slope_of_logs(x[used], y[:, used])):
                    continue
                end = used[np.argsort(x[used])[-2:]]
                last = slope_of_logs(x[end], y[:, end])
                slope = Slope(
                    variant,
                    kind,
                    held,
                    fit,
                    last=last.value if last else np.nan,
                    sizes=len(used),
                    decades=np.ptp(x[used]),
                    by_seed=extremes(least_squares(x, y)),
                    stalled=stalled,
                )
                rows.append(slope)
    return rows
