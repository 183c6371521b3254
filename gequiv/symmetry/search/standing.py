"""What the judge's finding makes of a candidate that nobody declared: it is asked for more."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gequiv.datasets.splitting.orbits import row_orbits
from gequiv.groups import Group
from gequiv.groups.generators import Generators
from gequiv.symmetry.images import Images
from gequiv.symmetry.judge import EXACT, Finding, is_real, judge
from gequiv.symmetry.search.elements import Element, sides
from gequiv.symmetry.trial import MIN_ROWS, Mean, Trial

BROKEN = 2.5
"""A gap of so many standard errors shows that a symmetry is not exact, however small it is."""
NEAR = 0.2
"""A candidate's squared gap is at most this share of the effect of the columns that it moves."""
ROUGH = 0.05
"""The same share for a rough symmetry. A wrong move would give about 1."""
RESOLVED = 0.25
"""The same share for the gap that could have gone unnoticed in an exact one."""
COVERED = 0.95


class Standing(NamedTuple):
    kind: Literal["exact", "rough", "hint", "wrong"]
    finding: Finding
    gap: float


def relative_gap(images: Images) -> float:
    """The squared gap over all rows, as a share of the effect of the columns that move."""
    trial = images.trial
    if not images.moved or trial.is_idle(images.moved):
        return np.inf
    return trial.mean(images.gaps).value / trial.effect(images.moved).value


def standing(images: Images, names: Sequence[str]) -> Standing:
    trial, finding = images.trial, judge(images, names)
    if finding.coverage is None:
        return Standing("exact" if finding.outcome == "agrees" else "wrong", finding, 0.0)
    gap = trial.mean(images.gaps, images.covered if images.covered.any() else slice(None))
    effect = trial.effect(images.moved).value
    if finding.outcome == "disagrees" or (finding.coverage > 0.5 and is_broken(gap, images)):
        return Standing("rough" if gap.value < ROUGH * effect else "wrong", finding, gap.root)
    is_resolved = not trial.search or finding.ceiling**2 < RESOLVED * effect
    is_exact = finding.outcome == "agrees" and finding.coverage >= COVERED and is_resolved
    return Standing("exact" if is_exact else "hint", finding, gap.root)


def is_broken(gap: Mean, images: Images) -> bool:
    return gap.bound(-BROKEN) > 0 and gap.root > EXACT and is_real(gap, images)


def has_counterexample(trial: Trial, known: Sequence[Element], new: Element) -> bool:
    """Whether `new` relates two rows whose targets differ, where no noise could explain that.

    There is no noise if the `known` generators relate many rows, all with the expected targets.
    """

    def related(elements: Sequence[Element]) -> tuple[int, int]:
        """How many rows are images of an earlier one: by their inputs, and with their targets."""
        both = Generators.joined(elements or [Generators.identity(1, new.dim)])
        tables = trial.x, np.hstack([trial.x, trial.y])
        actions = sides(both, trial.x.shape[1])[0], both
        inputs, whole = (
            len(rows) - 1 - int(row_orbits(rows, Group(action).natural(), exact=True).max())
            for rows, action in zip(tables, actions, strict=True)
        )
        return inputs, whole

    inputs, whole = related(known)
    if inputs != whole or inputs < MIN_ROWS:
        return False
    inputs, whole = related([*known, new])
    return inputs > whole
