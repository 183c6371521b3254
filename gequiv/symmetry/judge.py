"""The one rule by which rows and their images agree with a generator, or disagree."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gequiv.datasets.io.table import listed
from gequiv.symmetry.images import Images
from gequiv.symmetry.trial import MIN_ROWS, SIGNIFICANT, Mean

MAX_FEATURES = 2048
SMALLEST_GAP = 0.04  # of the targets' deviation
MINGLED = 0.3
"""Where rows and images mingle, half of the images pass for rows. Where they only touch, as sorted
rows do, fewer than this share can, and a gap is a kink that the surrogate has blurred."""

Outcome = Literal["agrees", "disagrees", "cannot tell"]


class Judgement(NamedTuple):
    outcome: Outcome
    text: str
    strength: float | None = None
    ceiling: float = np.inf
    """If it agrees, the largest gap that could have gone unnoticed."""
    coverage: float | None = None
    """The share of the images that lie among the data, where that was measured."""


def judge(images: Images, names: Sequence[str]) -> Judgement:
    """`names` has one for each input."""
    trial = images.trial
    if not images.moved:
        return _unknown("It leaves every row as it is.")
    paired = images.partners >= 0
    mismatch = float(np.sqrt(images.mismatches.mean())) if paired.any() else np.inf
    if images.are_rows and (count := (paired & trial.fresh).sum()):
        text = f"The images of {count:,} rows are in the data, with the expected targets."
        return Judgement("agrees", text, mismatch, mismatch)
    if trial.distinct < MIN_ROWS:
        return _unknown(f"There are {trial.distinct} different rows, and it takes {MIN_ROWS}.")
    if max(trial.x.shape[1], trial.y.shape[1]) > MAX_FEATURES:
        return _unknown(f"The check fits networks to at most {MAX_FEATURES:,} features.")
    if is_contradicted_by_pairs(images):
        return _disagreement(
            mismatch, f", on the {paired.sum():,} rows whose images are in the data"
        )
    if trial.signal.bound(-SIGNIFICANT) <= 0 and not is_clear(trial.mean(images.gaps)):
        return _unknown("A small network cannot predict the targets from these rows.")
    coverage = float(images.covered.mean())
    is_overlapping = (images.covered & trial.fresh).sum() >= MIN_ROWS // 2 and coverage >= 0.05
    finding = (_among_rows if is_overlapping else _outside)(images, names)
    return finding._replace(coverage=coverage)


def is_clear(gap: Mean) -> bool:
    return gap.bound(-SIGNIFICANT) > 0 and gap.root > SMALLEST_GAP


def is_contradicted_by_pairs(images: Images) -> bool:
    paired = images.partners >= 0
    return paired.sum() >= MIN_ROWS and is_clear(images.trial.mean(images.paired_gaps, paired))


def is_real(gap: Mean, images: Images) -> bool:
    """Whether a gap among real rows is the targets' doing, and not the surrogate's own fault."""
    if images.look_real:
        return True
    # Along the edge of the data, images are slightly outside, and a kink there makes a small gap.
    covered = images.covered
    if (
        gap.root < 0.3 * (1 - covered.mean())
        or (images.realness[1, covered] > 0.5).mean() < MINGLED
    ):
        return False
    conflict = images.trial.mean(images.conflicts, covered)
    return conflict.bound(-2) > 0 and conflict.value > max(gap.value / 8, SMALLEST_GAP**2)


def _among_rows(images: Images, names: Sequence[str]) -> Judgement:
    """The surrogate also does worse outside its data, so only images among real rows count."""
    trial, share = images.trial, images.covered.mean()
    where = "" if share > 0.95 else f", on the {share:.0%} of rows whose images lie among the data"
    if is_clear(gap := trial.mean(images.gaps, images.covered)):
        if is_real(gap, images):
            return _disagreement(gap.root, where)
        return _unknown(
            f"A network finds a gap of {gap.root:.2g} of the targets' deviation{where}, but that "
            "could come from the edge of the region that the data cover."
        )
    if share < 0.5:
        return _unknown(f"No gap shows{where}, but the others lie outside, and are untested.")
    fresh = trial.mean(images.gaps, images.covered & trial.fresh)
    bound = max(fresh.value, 0) + trial.caution * fresh.error
    ceiling = max(bound**0.5, SMALLEST_GAP)
    if fresh.bound(trial.caution) > trial.signal.value / 6:
        return _unknown(f"These rows are too few or too noisy to rule out a gap of {ceiling:.2g}.")
    if (
        trial.is_idle(images.moved)
        or fresh.bound(trial.caution) > trial.effect(images.moved).value / 2
    ):
        return _unknown(
            f"It moves only {_listed(names, images.moved)}, whose effect on the targets is too "
            "slight to show a wrong move, so it is untested."
        )
    text = f"A network finds no gap above {ceiling:.2g} of the targets' deviation{where}."
    if idle := [column for cycle in images.cycles if trial.is_idle(cycle) for column in cycle]:
        text += f" Its move of {_listed(names, idle)} hardly matters, and is untested."
    return Judgement("agrees", text, gap.root, bound**0.5)


def _outside(images: Images, names: Sequence[str]) -> Judgement:
    if idle := images.idle_strays():
        held = judge(images.holding(idle), names)
        if held.outcome == "disagrees":
            return held._replace(
                text=f"{held.text} It also takes {_listed(names, idle)} out of range; as they "
                "hardly affect the targets, they were held still."
            )
    which = f" (out of range: {_listed(names, strays)})" if (strays := images.strays()) else ""
    return _unknown(
        f"Its images lie largely outside the region that the data cover{which}. That is fine if "
        "only that region was sampled; if not, check what it moves and negates."
    )


def _listed(names: Sequence[str], columns: list[int]) -> str:
    return listed([names[column] for column in sorted(columns)], 4)


def _unknown(text: str) -> Judgement:
    return Judgement("cannot tell", text)


def _disagreement(gap: float, where: str) -> Judgement:
    return Judgement(
        "disagrees", f"The targets miss it by {gap:.2g} of their deviation{where}.", gap
    )
