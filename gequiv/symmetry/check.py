"""Test a declared symmetry against data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.io.table import element_names, listed
from gequiv.datasets.scaling import checked_rows, column_scaling, require_task
from gequiv.errors import InputError
from gequiv.groups.group import Rep, require_real
from gequiv.memory import require_bytes
from gequiv.symmetry.evidence import Images, Mean, Trial
from gequiv.symmetry.suspects import suspects

MIN_ROWS = 24
MAX_ROWS = 15_000
MAX_VALUES = 2**26
MAX_FEATURES = 2048
WORKING_COPIES = 6  # of the rows
SIGNIFICANT = 3.0  # standard errors
SMALLEST_GAP = 0.04  # of the targets' deviation
EXACT = 1e-3

Outcome = Literal["agrees", "disagrees", "cannot tell"]
Finding = tuple[Outcome, float | None, str]


@dataclass(frozen=True)
class Verdict:
    """What the data say about one generator of a symmetry.

    `check_symmetry` returns one for each generator. Test its `outcome` in code, or print it to get
    one line with the evidence.

    Attributes:
        generator: The generator's number, counted from 0.
        outcome: "agrees" if no gap was found where a large one would have been, "disagrees" if the
            targets contradict the generator, or "cannot tell". The last means that the rows are too
            few or too noisy, or that their images lie outside the data.
        strength: The estimated root mean square of `y(g.x) - g.y(x)`, in standard deviations of
            the targets. It is 0 for an exact symmetry, 2 for a wrong sign, and None if the data
            cannot tell.
        text: The evidence, and the likely fix if one was found.
        suspects: The columns of `y`, counted from 0, whose declared sign the data speak against,
            even where they cannot tell otherwise. The text names them, and weighs the evidence.

    Example:
        >>> import gequiv as gq
        >>> swap = gq.groups.symmetric(2).natural()
        >>> x, y = [[1, 2], [2, 1], [0, 3], [3, 0]], [5, 5, 9, 9]
        >>> (verdict,) = gq.data.check_symmetry(x, y, swap)
        >>> verdict.outcome, verdict.strength
        ('agrees', 0.0)
        >>> print(verdict)
        Generator 0: agrees. The images of 4 rows are in the data, with the expected targets.
    """

    generator: int
    outcome: Outcome
    strength: float | None
    text: str
    suspects: tuple[int, ...] = ()

    def __str__(self) -> str:
        return f"Generator {self.generator}: {self.outcome}. {self.text}"


def check_symmetry(
    x: ArrayLike,
    y: ArrayLike,
    rep_in: Rep,
    rep_out: Rep | None = None,
    *,
    task: str = "regression",
    names: Sequence[str] | None = None,
) -> list[Verdict]:
    """Test whether the data obey `y(g.x) = g.y(x)`, for each generator g of a symmetry.

    Use it before training, since a net that obeys a wrong symmetry still trains, only worse. It
    fits small networks to at most 15,000 of the rows, which takes seconds. The inputs need not be
    symmetrically distributed: a generator disagrees only where the rows and their images overlap.
    The same data give the same verdicts.

    Args:
        x: Finite inputs, of shape (rows, rep_in.dim).
        y: Finite targets, of shape (rows, rep_out.dim), or (rows,) for one. Classes are one-hot.
        rep_in: The declared action on the inputs, which must be real.
        rep_out: The declared action on the targets. By default they are invariant.
        task: "regression" (the default) or "classification".
        names: A name for each feature of `x` and then of `y`, for the verdicts' text. The default
            is `x[0]`, `x[1]` and so on.

    Returns:
        A list with a `Verdict` for each generator, in their order.

    Example:
        A sum does not change when its terms are swapped, but it does when one is negated.

        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(300, 2))
        >>> swap_and_flip = gq.Rep.from_permutations([[1, 0], [0, 1]], signs=[[1, 1], [-1, 1]])
        >>> verdicts = gq.data.check_symmetry(x, x.sum(axis=1), swap_and_flip)
        >>> [verdict.outcome for verdict in verdicts]
        ['agrees', 'disagrees']
    """
    require_task(task)
    require_real(rep_in, rep_in if rep_out is None else rep_out)
    if rep_out is None:
        rep_out = rep_in.group.trivial(np.shape(y)[1] if np.ndim(y) == 2 else 1)
    x, y = checked_rows(x, y, rep_in, rep_out)
    default = element_names("x", rep_in.dim) + element_names("y", rep_out.dim)
    labels = default if names is None else list(names)
    if len(labels) != len(default):
        raise InputError(f"names must have {len(default)} entries: the inputs, then the targets.")
    if task == "classification" and not (np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()):
        raise InputError("For classification, y must be one-hot: numpy.eye(classes)[labels].")
    rows = some_rows(len(x), checked_row_count(rep_in, rep_out))
    size = WORKING_COPIES * len(rows) * (x[0].nbytes + y[0].nbytes)
    require_bytes(size, f"Checking {len(rows):,} rows", "Give it fewer rows.")
    trial = Trial(x[rows], y[rows], target_deviation(y, task))
    pairs = zip(rep_in.generators.matrices, rep_out.generators.matrices, strict=True)
    signed = task == "regression"
    return [
        _verdict(number, Images(trial, *pair), labels, signed) for number, pair in enumerate(pairs)
    ]


def checked_row_count(rep_in: Rep, rep_out: Rep) -> int:
    """The most rows that the check looks at."""
    return min(MAX_ROWS, MAX_VALUES // (rep_in.dim + rep_out.dim))


def some_rows(total: int, most: int) -> np.ndarray:
    """The numbers of a fixed random sample of rows, in order."""
    return np.sort(np.random.RandomState(0).permutation(total)[:most])


def target_deviation(y: np.ndarray, task: str) -> np.ndarray:
    """(outputs,): the units in which gaps are measured. Classes share one."""
    if task == "classification":
        return np.full(y.shape[1], np.sqrt(y.var(axis=0).mean()) or 1.0)
    return column_scaling(y)[1]


def _verdict(number: int, images: Images, names: list[str], signed: bool) -> Verdict:
    outcome, strength, text = _judge(images, names, signed)
    trial = images.trial
    inputs = images.x.shape[1]
    is_fitted = trial.units.max() + 1 >= MIN_ROWS and max(inputs, trial.y.shape[1]) <= MAX_FEATURES
    if outcome == "agrees" or not signed or not is_fitted:
        return Verdict(number, outcome, strength, text)
    if outcome == "disagrees" and (flips := images.sign_repair):
        flipped_targets = tuple(feature - inputs for feature in flips if feature >= inputs)
        return Verdict(number, outcome, strength, text, flipped_targets)
    if not (opposed := suspects(images)):
        return Verdict(number, outcome, strength, text)
    labels = [
        f"{names[inputs + column]} ({mean.value:.2f} +- {mean.error:.2f})"
        for column, mean in opposed
    ]
    text += (
        f" The sign looks wrong on {listed(labels, 8)}: a fit to the rows, carried over to their "
        "images, has that correlation with the images' targets, where a right sign gives a "
        "positive one. This is a hint and no proof, since it extrapolates, and a wrong sign on an "
        "input that they depend on looks the same."
    )
    return Verdict(number, outcome, strength, text, tuple(column for column, _ in opposed))


def _judge(images: Images, names: list[str], signed: bool) -> Finding:
    trial = images.trial
    moved = int((images.x != trial.x).any(axis=1).sum())
    if not moved:
        return _unknown("It leaves every row as it is.")
    paired = images.partners >= 0
    mismatch = float(np.sqrt(images.mismatches.mean())) if paired.any() else np.inf
    if 2 * paired.sum() >= moved and mismatch < EXACT:
        text = f"The images of {paired.sum():,} rows are in the data, with the expected targets."
        return "agrees", mismatch, text
    if (count := trial.units.max() + 1) < MIN_ROWS:
        return _unknown(f"There are {count} different rows, and the check needs {MIN_ROWS}.")
    if max(trial.x.shape[1], trial.y.shape[1]) > MAX_FEATURES:
        return _unknown(f"The check fits networks to at most {MAX_FEATURES:,} features.")
    if paired.sum() >= MIN_ROWS and _is_clear(trial.mean(images.paired_gaps, paired)):
        where = f", on the {paired.sum():,} rows whose images are in the data"
        return disagreement(images, mismatch, where, names, signed)
    gap = trial.mean(images.gaps)
    if _is_absent(gap, trial):
        return _agreement(gap, "")
    if trial.signal.bound(-SIGNIFICANT) <= 0 and not _is_clear(gap):
        return _unknown("A small network cannot predict the targets from these rows.")
    return _judge_overlap(images, names, signed)


def _judge_overlap(images: Images, names: list[str], signed: bool) -> Finding:
    """Images are predicted badly, or may be. That counts only where they lie among real rows."""
    trial, covered = images.trial, images.covered
    if covered.sum() >= max(MIN_ROWS, 0.05 * len(covered)):
        gap = trial.mean(images.gaps, covered)
        where = f", on the {covered.mean():.0%} of rows whose images lie among the data"
        where = "" if covered.mean() > 0.95 else where
        if _contradicts(images):
            return disagreement(images, gap.root, where, names, signed)
        if _is_absent(gap, trial):
            return _agreement(gap, where)
        if not _is_clear(gap):
            size = _ceiling(gap)
            return _unknown(f"These rows are too few or too noisy to rule out a gap of {size:.2g}.")
        return _unknown(
            f"A network finds a gap of {gap.root:.2g} of the targets' deviation{where}, but that "
            "could come from the edge of the region that the data cover."
        )
    if idle := images.idle_strays():
        held = images.holding(idle)
        if held.covered.sum() >= MIN_ROWS and _contradicts(held):
            columns = listed([names[column] for column in idle], 4)
            outcome, strength, text = disagreement(
                held, trial.mean(held.gaps, held.covered).root, "", names, signed=False
            )
            aside = f"It also takes {columns} out of range; as they hardly affect the targets"
            return outcome, strength, f"{text} {aside}, they were held still."
    strays = [names[column] for column in images.strays()]
    which = f" (out of range: {listed(strays, 4)})" if strays else ""
    return _unknown(
        f"Its images lie largely outside the region that the data cover{which}. That is fine if "
        "only that region was sampled; if not, check what it moves and negates."
    )


def _ceiling(gap: Mean) -> float:
    """The largest gap that could have gone unnoticed."""
    return max(gap.bound(SIGNIFICANT), SMALLEST_GAP**2) ** 0.5


def _is_clear(gap: Mean) -> bool:
    return gap.bound(-SIGNIFICANT) > 0 and gap.root > SMALLEST_GAP


def _is_absent(gap: Mean, trial: Trial) -> bool:
    """No clear gap, and a network good enough to have shown one."""
    learnt = trial.signal.bound(-SIGNIFICANT) > 0
    return learnt and not _is_clear(gap) and gap.bound(SIGNIFICANT) < trial.signal.value / 6


def _contradicts(images: Images) -> bool:
    """Whether the gap is clear among real rows, and is not the network's own fault."""
    gap = images.trial.mean(images.gaps, images.covered)
    # Along the edge of the data, images are slightly outside, and a kink there makes a small gap.
    if not _is_clear(gap) or gap.root < 0.3 * (1 - images.covered.mean()):
        return False
    if images.look_real:
        return True
    conflict = images.trial.mean(images.conflicts, images.covered)
    return conflict.bound(-2) > 0 and conflict.value > max(gap.value / 8, SMALLEST_GAP**2)


def _unknown(text: str) -> Finding:
    return "cannot tell", None, text


def _agreement(gap: Mean, where: str) -> Finding:
    text = f"A network finds no gap above {_ceiling(gap):.2g} of the targets' deviation{where}."
    return "agrees", gap.root, text


def disagreement(
    images: Images, size: float, where: str, names: Sequence[str], signed: bool
) -> Finding:
    """A gap of this size in words. If the targets are `signed`, other signs are tried."""
    text = f"The targets miss it by {size:.2g} of their deviation{where}."
    if signed and (flips := images.sign_repair):
        flipped = listed([names[column] for column in flips])
        text += f" It would fit with the opposite sign on {flipped}."
    return "disagrees", size, text
