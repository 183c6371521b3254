"""Test a declared symmetry against data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gequiv.datasets.io.table import element_names, listed
from gequiv.datasets.scaling import checked_rows, require_task
from gequiv.errors import InputError
from gequiv.groups.group import Rep, require_real
from gequiv.memory import require_bytes
from gequiv.symmetry.images import Images
from gequiv.symmetry.judge import MAX_FEATURES, Judgement, Outcome, judge
from gequiv.symmetry.nearest import nearby
from gequiv.symmetry.surrogate.fitting import one_thread
from gequiv.symmetry.surrogate.network import NetRecipe
from gequiv.symmetry.suspects import suspects
from gequiv.symmetry.trial import MIN_ROWS, Trial, some_rows

MAX_ROWS = 15_000
MAX_VALUES = 2**26
WORKING_COPIES = 6  # of the rows
DETAILED_ROWS = 4000


@dataclass(frozen=True)
class Verdict:
    """What the data say about one generator of a symmetry.

    `check_symmetry` returns one for each generator. Test its `outcome` in code, or print it to get
    one line with the evidence.

    Attributes:
        generator: The generator's number, counted from 0.
        outcome: "agrees" if no gap was found where a large one would have been, "disagrees" if the
            targets contradict the generator, or "cannot tell". The last means that the rows are too
            few or too noisy, that their images lie outside the data, or that the moved columns
            hardly matter. A gap that is confined to rare rows may pass for an agreement.
        strength: The estimated root mean square of `y(g.x) - g.y(x)`, in standard deviations of
            the targets. It is 0 for an exact symmetry, 2 for a wrong sign, and None if the data
            cannot tell. It is too low for targets that a small network learns only in part.
        text: The evidence, and the likely fix if one was found.
        suspects: The columns of `y`, counted from 0, whose declared sign the data speak against,
            even where they cannot tell otherwise. The text names them, and weighs the evidence.
            They are only a hint, and an empty tuple proves nothing. Keep a recording in its order.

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
    trial = Trial.of(x[rows], y[rows], task, [careful_recipe(len(rows))])
    pairs = zip(rep_in.generators.matrices, rep_out.generators.matrices, strict=True)
    verdicts = []
    with one_thread():
        for number, pair in enumerate(pairs):
            images = Images(trial, *pair)
            verdicts.append(explained(number, judge(images, labels), images, labels, task))
    return verdicts


def careful_recipe(rows: int) -> NetRecipe:
    steps = min(3000, 500 + rows // 4)
    return (
        NetRecipe(steps, lasso=2e-4, detailed=True) if rows >= DETAILED_ROWS else NetRecipe(steps)
    )


def checked_row_count(rep_in: Rep, rep_out: Rep) -> int:
    """The most rows that the check looks at."""
    return min(MAX_ROWS, MAX_VALUES // (rep_in.dim + rep_out.dim))


def explained(
    number: int, finding: Judgement, images: Images, names: Sequence[str], task: str
) -> Verdict:
    """With the nearest generator that agrees, or else with the targets whose sign looks wrong."""
    verdict = Verdict(number, finding.outcome, finding.strength, finding.text)
    trial, inputs = images.trial, images.x.shape[1]
    is_fitted = trial.distinct >= MIN_ROWS and max(inputs, trial.y.shape[1]) <= MAX_FEATURES
    if finding.outcome == "agrees" or not is_fitted:
        return verdict
    for other in nearby(images) if finding.outcome == "disagrees" else ():
        if judge(other, names).outcome == "agrees":
            text, flips = _repair(images, other, names)
            targets = tuple(feature - inputs for feature in flips if feature >= inputs)
            return replace(verdict, text=f"{verdict.text} {text}", suspects=targets)
    if task != "regression" or not (opposed := suspects(images)):
        return verdict
    labels = [
        f"{names[inputs + column]} ({mean.value:.2f} +- {mean.error:.2f})"
        for column, mean in opposed
    ]
    text = (
        f"{verdict.text} The sign looks wrong on {listed(labels, 8)}: a fit to the rows, carried "
        "over to their images, has that correlation with the images' targets, where a right sign "
        "gives a positive one. This is a hint and no proof, since it extrapolates, and a wrong "
        "sign on an input that they depend on looks the same."
    )
    return replace(verdict, text=text, suspects=tuple(column for column, _ in opposed))


def _repair(declared: Images, other: Images, names: Sequence[str]) -> tuple[str, list[int]]:
    """How `other` differs, and the features, inputs and then targets, that only change sign."""
    old, new = (sparse.block_diag([g.g_in, g.g_out], format="csr") for g in (declared, other))
    is_same, is_opposite = (abs(new - sign * old).sum(axis=1) < 1e-9 for sign in (1, -1))
    flips = np.flatnonzero(is_opposite).tolist()
    repairs = (
        [f"with the opposite sign on {listed([names[i] for i in flips], 12)}"] if flips else []
    )
    for row in np.flatnonzero(~is_same & ~is_opposite).tolist():
        entries = new[[row]].tocoo()
        sources = zip(entries.data, entries.col, strict=True)
        value = " + ".join(_term(weight, names[source]) for weight, source in sources if weight)
        stays = value == repr(names[row])
        repairs.append(
            f"if {names[row]!r} " + ("stayed" if stays else f"took the value of {value}")
        )
    return f"It would fit {', and '.join(repairs)}.", flips


def _term(weight: float, name: str) -> str:
    return {1.0: "", -1.0: "-"}.get(weight, f"{weight:.3g} * ") + repr(name)
