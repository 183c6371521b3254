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

BROKEN = 3.0
"""A gap of so many standard errors shows that a symmetry is not exact, however small it is."""
NEAR = 0.2
"""A candidate's squared gap is at most this share of the effect of the columns that it moves."""
ROUGH = 0.05
"""The same share for a rough symmetry. A wrong move would give about 1."""
RESOLVED = 0.25
"""The same share for the gap that could have gone unnoticed in an exact one."""
COVERED = 0.95
_LEFT_OUT = "Yet it could be a coincidence, or it does not fit with the rest of what was found."


class Standing(NamedTuple):
    kind: Literal["exact", "rough", "hint", "wrong"]
    finding: Finding
    gap: float
    text: str
    """What to say of it, if it is not in the group."""


def relative_gap(images: Images) -> float:
    """The squared gap over all rows, as a share of the effect of the columns that move."""
    trial = images.trial
    if not images.moved or trial.is_idle(images.moved):
        return np.inf
    return trial.mean(images.gaps).value / trial.effect(images.moved).value


def standing(images: Images, names: Sequence[str], known_gap: float = 0.0) -> Standing:
    """`known_gap` is one that a test of a whole group has shown."""
    trial, finding = images.trial, judge(images, names)
    if finding.coverage is None:
        return Standing(
            "exact" if finding.outcome == "agrees" else "wrong", finding, 0.0, _LEFT_OUT
        )
    gap = trial.mean(images.gaps, images.covered if images.covered.any() else slice(None))
    effect, size = trial.effect(images.moved).value, max(gap.root, known_gap)
    is_among_rows = finding.coverage > 0.5
    if known_gap or finding.outcome == "disagrees" or (is_among_rows and is_broken(gap, images)):
        text = f"The targets miss it by {size:.2g} of their deviation."
        return Standing("rough" if size**2 < ROUGH * effect else "wrong", finding, size, text)
    if finding.outcome != "agrees":
        return Standing("hint", finding, size, finding.text)
    if finding.coverage < COVERED:
        return Standing("hint", finding, size, f"{finding.text} The other images lie outside.")
    if trial.search and finding.ceiling**2 > RESOLVED * effect:
        text = f"{finding.text} That is coarse, beside the effect of the columns that it moves."
        return Standing("hint", finding, size, text)
    return Standing("exact", finding, size, f"{finding.text} {_LEFT_OUT}")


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
