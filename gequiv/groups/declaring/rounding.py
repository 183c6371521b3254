"""From matrices as people type them to the exact finite group that they meant."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import scipy

from gequiv.errors import InputError, LimitError
from gequiv.groups.enumerating.listing import MAX_MATRIX_ORDER, Listing
from gequiv.groups.enumerating.search import (
    FEW_GENERATORS,
    MatrixElements,
    Span,
    span_by_all,
    span_by_few,
)
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import MAX_ENTRIES

ROUNDING_ADVICE = (
    "If rounding is the cause, give more digits (0.866025 for 0.87), or compute the entries in "
    "float64."
)

COMPUTED_ERROR = 1e-5
"""What any entry may be off by, even in float64: a few steps of float32, or a relaxed geometry."""
FIRST_CHECKED = 8


@dataclass(frozen=True)
class Accuracy:
    """How far given entries may be from the true ones."""

    entry: float
    whole: float
    """How close to a whole number an entry must be to be taken for it."""
    chance: float = 0.01
    """An angle counts as k/n of a turn only if it misses by less than `chance / n^2`."""

    @classmethod
    def of(cls, matrices: np.ndarray) -> "Accuracy":
        single = matrices.astype(np.float32)
        is_single = np.array_equal(single, matrices)
        for digits in range(3, 7 if is_single else 11):
            rounded = np.round(matrices, digits)
            if np.array_equal(rounded.astype(np.float32) if is_single else rounded, matrices):
                entry = min(2e-3, 20 * 10.0**-digits)
                break
        else:
            entry = 1e-5 if is_single else 1e-9
        return cls(entry, min(entry / 20, 5e-7))

    @property
    def product(self) -> float:
        """The distance below which two long products count as the same element."""
        return max(1e-7, 15 * self.entry)


def accuracies(matrices: np.ndarray) -> Iterator[Accuracy]:
    """The accuracy that the digits show, then one that allows for errors of computation.

    The first that fits decides the exact entries, and so the fingerprint: add new ones last.
    """
    yield Accuracy.of(matrices)
    if rounded := [matrix for matrix in matrices if (matrix * 4 % 1).any()]:
        entry = max(COMPUTED_ERROR, *(_shown_error(matrix) for matrix in rounded))
        yield Accuracy(entry, COMPUTED_ERROR, chance=min(0.01, 20 * entry))


def _shown_error(matrix: np.ndarray) -> float:
    """What one matrix's digits show. It may be typed, or in float16, among computed ones."""
    if not ((short := matrix.round(12)) * 4 % 1).any():
        return 0.0
    is_half = np.abs(matrix).max() < 100 and np.array_equal(matrix.astype(np.float16), matrix)
    return 2e-3 if is_half else Accuracy.of(short).entry


def matrix_order(matrix: np.ndarray, tolerance: float, chance: float) -> int | None:
    """The order of a nearly periodic matrix, or None if it has no convincing one."""
    values = np.linalg.eigvals(matrix)
    if np.abs(np.abs(values) - 1).max() > tolerance:
        return None
    order = 1
    for angle in np.unique(np.abs(np.angle(values)).round(13)):
        turn = Fraction(angle / (2 * math.pi))
        for bound in (12, 60, 360, 2520, MAX_MATRIX_ORDER):
            guess = turn.limit_denominator(bound)
            miss = 2 * math.pi * abs(turn - guess)
            # Any angle lies within about 1/n^2 of an n-th of a turn: one radian has "order" 710.
            # Only a far closer fit is evidence, or a close one to a whole number of degrees.
            is_round = 360 % guess.denominator == 0 and miss <= COMPUTED_ERROR / 4
            if miss <= tolerance and (is_round or miss * guess.denominator**2 <= chance):
                order = math.lcm(order, guess.denominator)
                break
        else:
            return None
    gap = np.abs(np.linalg.matrix_power(matrix, order) - np.eye(len(matrix))).max()
    return order if gap <= min(0.1, 10 * order * tolerance) else None


def exact_group(matrices: np.ndarray) -> Generators:
    """Generators of a finite group within rounding of `matrices`, or an error."""
    if (generators := _as_signed_permutations(matrices)) is not None:
        return generators
    errors: list[InputError] = []
    for accuracy in accuracies(matrices):
        try:
            generators = _finite_group(clean(matrices, accuracy), accuracy)
        except InputError as error:
            errors.append(error)
            continue
        # A lone turn by a tiny angle is not noise about the identity.
        if not (errors and generators.are_identities().all()):
            return generators
    raise errors[-1]


def _as_signed_permutations(matrices: np.ndarray) -> Generators | None:
    entries = matrices != 0
    is_monomial = all((entries.sum(axis=axis) == 1).all() for axis in (1, 2))
    if is_monomial and (generators := Generators.from_dense(matrices)).is_signed_permutation:
        return generators
    return None


def _finite_group(matrices: np.ndarray, accuracy: Accuracy) -> Generators:
    if (generators := _as_signed_permutations(matrices)) is not None:
        return generators
    letters = range(len(matrices))
    _require_periodic(matrices, letters[:FIRST_CHECKED], letters[:FIRST_CHECKED], accuracy)
    # All the generators are slower, but their products are shorter, so rounding builds up less.
    searches = [span_by_few, span_by_all] if len(matrices) > FEW_GENERATORS else [span_by_few]
    for search in searches:
        if search is span_by_all:
            _require_periodic(matrices, letters, letters[:2], accuracy)
        try:
            span = search(MatrixElements(matrices, accuracy.product))
        except LimitError:
            continue
        if search is span_by_few and span.letters[-1] >= FIRST_CHECKED:
            _require_periodic(matrices, span.letters, span.letters, accuracy)
        if (exact := exact_representation(matrices, span, accuracy)) is not None:
            return Generators.from_dense(exact)
    raise InputError(
        f"The matrices generate an infinite group, or one of more than {MAX_MATRIX_ORDER:,} "
        f"elements. Check each generator. {ROUNDING_ADVICE} If the group is finite and that "
        "large, Python's Rep.from_matrices takes check=False."
    )


def _require_periodic(
    matrices: np.ndarray, letters: Sequence[int], partners: Sequence[int], accuracy: Accuracy
) -> None:
    """Refuse a letter, or an earlier partner times it, that has no finite order."""
    pairs = [(partner, letter) for partner in partners for letter in letters if partner < letter]
    words: list[Word] = [*zip(letters), *pairs]
    for word in words:
        matrix = matrices[word[0]] if len(word) == 1 else matrices[word[0]] @ matrices[word[1]]
        if matrix_order(matrix, len(word) * accuracy.entry, accuracy.chance) is None:
            raise InputError(
                f"Generator {' times generator '.join(map(str, word))} never returns to the "
                "identity, so the group is infinite. Use reflections, and rotations by whole "
                f"fractions of a turn, with no stretch or shear. {ROUNDING_ADVICE}"
            )


def clean(matrices: np.ndarray, accuracy: Accuracy) -> np.ndarray:
    """Remove noise such as cos(pi / 2) = 6e-17 around whole numbers."""
    whole = np.round(matrices)
    return np.where(np.abs(matrices - whole) <= accuracy.whole, whole, matrices)


def defects(matrices: np.ndarray, span: Span) -> tuple[np.ndarray, np.ndarray]:
    """By how much each edge of the Cayley graph fails to hold, and each generator its word.

    The shapes are (letters, order) and (generators,).
    """
    with np.errstate(over="ignore", invalid="ignore"):
        chosen = matrices[span.letters]
        images = span.listing.matrix_images(chosen)
        edges = [
            np.abs(matrix @ images - images[to]).max(axis=(1, 2))
            for matrix, to in zip(chosen, span.listing.left, strict=True)
        ]
        words = np.abs(matrices - images[span.numbers]).max(axis=(1, 2))
    return np.nan_to_num(edges, nan=np.inf), np.nan_to_num(words, nan=np.inf)


def _defect(matrices: np.ndarray, span: Span) -> float:
    return max(part.max() for part in defects(matrices, span))


def exact_representation(matrices: np.ndarray, span: Span, accuracy: Accuracy) -> np.ndarray | None:
    """The representation of a listed group within rounding of `matrices`, if there is one."""
    result = matrices.copy()
    for part in Generators([np.abs(matrices).max(axis=0)]).components():
        window = np.ix_(np.arange(len(matrices)), part, part)
        typed = matrices[window]
        scale = max(1.0, np.abs(typed).max()) ** 2
        noise = scale * (1e-13 + 1e-15 * span.listing.order)
        orthogonal_gap = np.abs(typed @ typed.transpose(0, 2, 1) - np.eye(len(part))).max()
        orthogonal = orthogonal_gap <= 2 * accuracy.entry
        if _defect(typed, span) <= noise and (not orthogonal or orthogonal_gap <= noise):
            continue
        # Every generator is evidence of the exact entries, and is heard if that is affordable.
        heard = span.widened if typed.size * span.listing.order <= MAX_ENTRIES else span
        if _defect(typed, heard) > 3 * accuracy.product * scale:
            return None
        averaged = _average(typed[heard.letters], heard.listing, orthogonal)
        exact = _align(heard.listing.matrix_images(averaged)[heard.numbers], typed, orthogonal)
        if np.abs(exact - typed).max() > accuracy.entry * scale:
            return None
        if _defect(exact, span) > 100 * noise:
            return None
        result[window] = exact
    return result


def _average(matrices: np.ndarray, listing: Listing, orthogonal: bool) -> np.ndarray:
    """Iterate rho(s) <- mean_h rho(sh) rho(h)^-1, which squares the defect each time."""
    dim = matrices.shape[1]
    for _ in range(5):
        images = listing.matrix_images(matrices)
        inverses = np.linalg.inv(images).reshape(-1, dim) / listing.order
        columns = images.transpose(0, 2, 1).copy()
        matrices = np.array([columns[to].reshape(-1, dim).T @ inverses for to in listing.left])
    if orthogonal:
        images = listing.matrix_images(matrices)
        values, vectors = np.linalg.eigh((images.transpose(0, 2, 1) @ images).mean(axis=0))
        root = (vectors * np.sqrt(values)) @ vectors.T
        matrices = root @ matrices @ np.linalg.inv(root)
    return matrices


def _align(exact: np.ndarray, typed: np.ndarray, orthogonal: bool) -> np.ndarray:
    """Change basis slightly, so that entries typed without rounding (0, 0.5, 1) come back."""
    dim = typed.shape[1]
    if dim > 24 or typed.size * dim**2 > MAX_ENTRIES:
        return exact
    plain = typed * 4 == np.round(typed * 4)
    weight = np.where(plain, 1e5, 1.0).ravel()
    moves = np.eye(dim * dim).reshape(-1, 1, dim, dim)
    if orthogonal:
        moves = moves - moves.swapaxes(2, 3)
    for _ in range(3):
        slopes = (moves @ exact - exact @ moves).reshape(len(moves), -1).T
        gap = (typed - exact).ravel()
        step = np.linalg.lstsq(weight[:, None] * slopes, weight * gap, rcond=1e-9)[0]
        change = scipy.linalg.expm(np.tensordot(step, moves[:, 0], 1))
        exact = change @ exact @ np.linalg.inv(change)
    return np.where(plain & (np.abs(exact - typed) < 1e-13), typed, exact)
