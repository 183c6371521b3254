"""What the judge's finding makes of a candidate that nobody declared: it is asked for more."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gequiv.symmetry.images import EXACT, Images
from gequiv.symmetry.judge import Judgement, is_real, judge
from gequiv.symmetry.trial import MIN_ROWS

BROKEN = 3.0
"""A gap of so many standard errors shows that a symmetry is not exact, however small it is."""
NEAR = 0.2
"""A candidate's squared gap is at most this share of the effect of the columns that it moves."""
ROUGH = 0.05
"""The same share for a rough symmetry. A wrong move would give about 1."""
RESOLVED = 0.25
"""The same share for the gap that could have gone unnoticed in an exact one."""
COVERED = 0.95
"""The share of an exact one's images that lie among the data."""
FEW = 0.1
"""If fewer than this share of the images that are rows miss their targets, that is no noise."""
_LEFT_OUT = "Yet it could be a coincidence, or it does not fit with the rest of what was found."
_Kind = Literal["exact", "rough", "hint", "wrong"]


class Standing(NamedTuple):
    kind: _Kind
    finding: Judgement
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
    if finding.coverage is None:  # settled by the rows whose images are rows too
        kind: _Kind = "exact" if finding.outcome == "agrees" else "wrong"
        return Standing(kind, finding, 0.0, f"{finding.text} {_LEFT_OUT}")
    if len(misses := images.mismatches) >= MIN_ROWS and 0 < (misses > EXACT**2).mean() < FEW:
        known_gap = max(known_gap, misses.mean() ** 0.5)
    gap = trial.mean(images.gaps, images.covered if images.covered.any() else slice(None))
    effect, size = trial.effect(images.moved).value, max(gap.root, known_gap)
    is_seen = finding.coverage > 0.5 and gap.bound(-BROKEN) > 0 and gap.root > EXACT
    if known_gap or finding.outcome == "disagrees" or (is_seen and is_real(gap, images)):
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
