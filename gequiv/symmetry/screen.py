"""The quick check that comes before training. It speaks only of plain contradictions."""

from collections.abc import Sequence

import numpy as np

from gequiv.groups import Rep
from gequiv.symmetry.check import Verdict, explained
from gequiv.symmetry.images import Images
from gequiv.symmetry.judge import (
    MAX_FEATURES,
    SMALLEST_GAP,
    is_clear,
    is_contradicted_by_pairs,
    judge,
)
from gequiv.symmetry.surrogate.fitting import one_thread
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.trial import MIN_ROWS, Trial

FEWEST_ROWS, MOST_ROWS = 300, 2000
IMAGE_VALUES = 2**20  # over all generators
MAX_GENERATORS = 64
MAX_SUSPECTS = 3
QUICK = NetRecipe(steps=250, width=48)
PLAIN_GAP = 0.1  # of the targets' deviation
ERRORS_IN_A_GAP = 3  # so a smaller one is plain too, if the surrogate fits closely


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
    """A few generators that the rows plainly contradict.

    The surrogate is trained only briefly, so a gap must be larger than `check_symmetry` asks.
    """
    trial = Trial.of(x, y, task, [QUICK])
    if trial.distinct < MIN_ROWS:
        return []
    actions = list(zip(rep_in.generators.matrices, rep_out.generators.matrices, strict=True))
    most = min(MAX_GENERATORS, max(4, 2 * IMAGE_VALUES // (x.size + y.size)))
    numbers = np.unique(np.linspace(0, len(actions) - 1, most).round().astype(int)).tolist()
    verdicts = []
    with one_thread():
        plain = np.clip(ERRORS_IN_A_GAP * trial.mean(trial.errors).root, SMALLEST_GAP, PLAIN_GAP)
        gaps = {number: _suspicion(Images(trial, *actions[number])) for number in numbers}
        suspects = sorted((n for n in numbers if gaps[n] > plain), key=lambda n: -gaps[n])
        for number in sorted(suspects[:MAX_SUSPECTS]):
            finding = judge(images := Images(trial, *actions[number]), names)
            if finding.outcome == "disagrees" and (finding.strength or 0) > plain:
                verdicts.append(explained(number, finding, images, names, task))
    return verdicts


def _suspicion(images: Images) -> float:
    """The gap over all rows, wherever their images lie, or 0 if there is no clear one."""
    if is_contradicted_by_pairs(images):
        return float(np.sqrt(images.mismatches.mean()))
    gap = images.trial.mean(images.gaps)
    return gap.root if is_clear(gap) else 0.0
