"""The quick check that comes before training. It speaks only of plain contradictions."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from gequiv.groups import Rep
from gequiv.symmetry.check import (
    MAX_FEATURES,
    MIN_ROWS,
    SIGNIFICANT,
    SMALLEST_GAP,
    Verdict,
    disagreement,
    target_deviation,
)
from gequiv.symmetry.evidence import Fitted, Images, Mean, Trial
from gequiv.symmetry.ridge import RidgeProbe

FEWEST_ROWS, MOST_ROWS = 300, 2000
IMAGE_VALUES = 2**20  # over all generators
MAX_GENERATORS = 64
MAX_SUSPECTS = 3
PLAIN_GAP = 0.1  # of the targets' deviation
ERRORS_IN_A_GAP = 3  # so a smaller one is plain too, if the ridge fits closely
MINGLED = 0.3
GOOD_FIT = 0.6  # of their variance; a worse fit names the wrong signs


class _QuickTrial(Trial):
    searched_inputs = 16

    def fitted(self, x: np.ndarray, y: np.ndarray, units: np.ndarray, *, rough: bool) -> Fitted:
        return RidgeProbe.fit(x, y, units)


def screened_rows(rep_in: Rep, rep_out: Rep) -> int:
    """How many rows to give `contradictions`: fewer if they are wide, or have many images."""
    if max(rep_in.dim, rep_out.dim) > MAX_FEATURES:
        return 0
    width = rep_in.dim + rep_out.dim
    generators = min(rep_in.group.num_generators, MAX_GENERATORS)
    return int(np.clip(IMAGE_VALUES // ((width + 32) * max(generators, 4)), FEWEST_ROWS, MOST_ROWS))


def contradictions(
    x: np.ndarray, y: np.ndarray, rep_in: Rep, rep_out: Rep, task: str, names: Sequence[str]
) -> list[Verdict]:
    """A few generators that the rows plainly contradict, by the reasoning of `check_symmetry`.

    Ridge regression stands in for its networks. That is a worse judge, so it is asked for more.
    """
    trial = _QuickTrial(x, y, target_deviation(y, task))
    if trial.units.max() + 1 < MIN_ROWS:
        return []
    actions = list(zip(rep_in.generators.matrices, rep_out.generators.matrices, strict=True))
    most = min(MAX_GENERATORS, max(4, 2 * IMAGE_VALUES // (x.size + y.size)))
    numbers = np.unique(np.linspace(0, len(actions) - 1, most).round().astype(int)).tolist()
    verdicts: list[Verdict] = []
    # On a busy machine, threads that wait for each other make these small solves 50 times slower.
    with threadpool_limits(1, "blas"):
        gaps = {number: _suspicion(Images(trial, *actions[number])) for number in numbers}
        suspects = sorted(filter(gaps.get, numbers), key=lambda number: -gaps[number])
        for number in sorted(suspects[:MAX_SUSPECTS]):
            if contradiction := _contradiction(Images(trial, *actions[number])):
                images, gap = contradiction
                signed = task == "regression" and not verdicts and trial.signal.value > GOOD_FIT
                verdicts.append(Verdict(number, *disagreement(images, gap, "", names, signed)))
    return verdicts


def _mean(images: Images, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Mean:
    """With the wildest few values tamed: a ridge goes far astray on outlying rows."""
    reach = np.quantile(np.abs(values[rows]), 0.99)
    return images.trial.mean(values.clip(-reach, reach), rows)


def _is_plain(gap: Mean, images: Images) -> bool:
    error = _mean(images, images.trial.errors).root
    least = np.clip(ERRORS_IN_A_GAP * error, SMALLEST_GAP, PLAIN_GAP)
    return gap.bound(-SIGNIFICANT) > 0 and gap.root > least


def _suspicion(images: Images) -> float:
    """The gap over all rows, wherever their images lie, or 0 if there is no plain one."""
    gap = _mean(images, images.gaps)
    return gap.root if _is_plain(gap, images) else 0.0


def _contradiction(images: Images) -> tuple[Images, float] | None:
    """The images that contradict the rows, and the gap where the two overlap."""
    paired = images.partners >= 0
    if paired.sum() >= MIN_ROWS and _is_plain(_mean(images, images.paired_gaps, paired), images):
        return images, float(np.sqrt(images.mismatches.mean()))
    if len(images.strays()) <= images.trial.searched_inputs and (idle := images.idle_strays()):
        images = images.holding(idle)
    covered = images.covered
    if covered.sum() < max(MIN_ROWS, 0.05 * len(covered)):
        return None
    # Where rows and images mingle, half of the images pass for rows. Where they only touch, as
    # sorted rows do, few can, and the gap is a kink that the ridge has blurred.
    if (images.realness[covered] > 0.5).mean() < MINGLED:
        return None
    gap = _mean(images, images.gaps, covered)
    if not _is_plain(gap, images) or gap.root < 1 - covered.mean():
        return None
    if images.look_real:
        return images, gap.root
    conflict = _mean(images, images.conflicts, covered)
    is_real = conflict.bound(-2) > 0 and conflict.value > gap.value / 8
    return (images, gap.root) if is_real else None
