"""From matrices as people type them to the exact finite group that they meant."""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import linalg

from gequiv.errors import InputError, LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.listing import MAX_MATRIX_ORDER, Listing, list_matrices

ROUNDING_ADVICE = (
    "If rounding is the cause, give more digits (0.866025 for 0.87), or compute the entries in "
    "float64."
)


@dataclass(frozen=True)
class Accuracy:
    """How far typed entries may be from the true ones."""

    entry: float

    @classmethod
    def of(cls, matrices: np.ndarray) -> "Accuracy":
        single = matrices.astype(np.float32)
        is_single = np.array_equal(single, matrices)
        for digits in range(3, 7 if is_single else 11):
            rounded = np.round(matrices, digits)
            if np.array_equal(rounded.astype(np.float32) if is_single else rounded, matrices):
                return cls(min(2e-3, 20 * 10.0**-digits))
        return cls(1e-5 if is_single else 1e-9)

    @property
    def product(self) -> float:
        """The distance below which two long products count as the same element."""
        return max(1e-7, 15 * self.entry)


def matrix_order(matrix: np.ndarray, tolerance: float) -> int | None:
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
            # Only a far closer fit is evidence.
            if miss <= tolerance and miss * guess.denominator**2 <= 0.01:
                order = math.lcm(order, guess.denominator)
                break
        else:
            return None
    gap = np.abs(np.linalg.matrix_power(matrix, order) - np.eye(len(matrix))).max()
    return order if gap <= min(0.1, 10 * order * tolerance) else None


def exact_group(matrices: np.ndarray) -> Generators:
    """Generators of a finite group within rounding of `matrices`, or an error."""
    accuracy = Accuracy.of(matrices)
    matrices = clean(matrices, accuracy)
    if (generators := Generators(matrices)).is_signed_permutation:
        return generators
    words = [(s,) for s in range(len(matrices))]
    for word in [*words, *itertools.combinations(range(len(matrices)), 2)]:
        matrix = matrices[word[0]] if len(word) == 1 else matrices[word[0]] @ matrices[word[1]]
        if matrix_order(matrix, len(word) * accuracy.entry) is None:
            raise _infinite(word, matrix)
    try:
        listing = list_matrices(matrices, accuracy.product)
    except LimitError:
        raise InputError(
            f"The matrices generate an infinite group, or one of more than {MAX_MATRIX_ORDER:,} "
            f"elements. Check each generator. {ROUNDING_ADVICE} If the group is finite and that "
            "large, Python's Rep.from_matrices takes check=False."
        ) from None
    exact = exact_representation(matrices, listing, accuracy)
    if exact is None:
        raise InputError(f"The matrices nearly form a group, but not quite. {ROUNDING_ADVICE}")
    return Generators(exact)


def _infinite(word: tuple[int, ...], matrix: np.ndarray) -> InputError:
    subject = f"Generator {word[0]}" + (f" times generator {word[1]}" if len(word) > 1 else "")
    values = np.linalg.eigvals(matrix)
    stretch = np.abs(values)[np.abs(np.abs(values) - 1).argmax()]
    angle = np.degrees(np.abs(np.angle(values)))
    if abs(stretch - 1) > 2e-3:
        cause = f"it scales a direction by {stretch:.4g}"
    elif (turning := angle[(angle > 1e-3) & (angle < 180 - 1e-3)]).size:
        cause = f"it turns by {turning[0]:.6g} degrees"
    else:
        cause = "it shears or stretches"
    return InputError(
        f"{subject} never returns to the identity ({cause}), so the group is infinite. Use "
        f"reflections, and rotations by whole fractions of a turn. {ROUNDING_ADVICE}"
    )


def clean(matrices: np.ndarray, accuracy: Accuracy) -> np.ndarray:
    """Remove noise such as cos(pi / 2) = 6e-17 around whole numbers."""
    whole = np.round(matrices)
    return np.where(np.abs(matrices - whole) <= min(accuracy.entry / 20, 5e-7), whole, matrices)


def defects(matrices: np.ndarray, listing: Listing) -> np.ndarray:
    """(generators, order): by how much each edge of the Cayley graph fails to hold."""
    with np.errstate(over="ignore", invalid="ignore"):
        images = listing.matrix_images(matrices)
        gaps = [m @ images - images[to] for m, to in zip(matrices, listing.left, strict=True)]
        return np.nan_to_num(np.abs(gaps).max(axis=(2, 3)), nan=np.inf)


def exact_representation(
    matrices: np.ndarray, listing: Listing, accuracy: Accuracy
) -> np.ndarray | None:
    """The representation of a listed group within rounding of `matrices`, if there is one."""
    result = matrices.copy()
    for part in Generators(matrices).components():
        window = np.ix_(np.arange(len(matrices)), part, part)
        typed = matrices[window]
        scale = max(1.0, np.abs(typed).max()) ** 2
        noise = scale * (1e-13 + 1e-15 * listing.order)
        defect = defects(typed, listing).max()
        if defect > 3 * accuracy.product * scale:
            return None
        orthogonal_gap = np.abs(typed @ typed.transpose(0, 2, 1) - np.eye(len(part))).max()
        orthogonal = orthogonal_gap <= 2 * accuracy.entry
        if defect <= noise and (not orthogonal or orthogonal_gap <= noise):
            continue
        exact = _align(_average(typed, listing, orthogonal), typed, orthogonal)
        if np.abs(exact - typed).max() > accuracy.entry * scale:
            return None
        if defects(exact, listing).max() > 100 * noise:
            return None
        result[window] = exact
    return result


def _average(matrices: np.ndarray, listing: Listing, orthogonal: bool) -> np.ndarray:
    """Iterate rho(s) <- mean_h rho(sh) rho(h)^-1, which squares the defect each time."""
    for _ in range(5):
        images = listing.matrix_images(matrices)
        inverses = np.linalg.inv(images)
        matrices = np.array([(images[to] @ inverses).mean(axis=0) for to in listing.left])
    if orthogonal:
        images = listing.matrix_images(matrices)
        values, vectors = np.linalg.eigh((images.transpose(0, 2, 1) @ images).mean(axis=0))
        root = (vectors * np.sqrt(values)) @ vectors.T
        matrices = root @ matrices @ np.linalg.inv(root)
    return matrices


def _align(exact: np.ndarray, typed: np.ndarray, orthogonal: bool) -> np.ndarray:
    """Change basis slightly, so that entries typed without rounding (0, 0.5, 1) come back."""
    dim = typed.shape[1]
    if dim > 24:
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
        change = linalg.expm(np.tensordot(step, moves[:, 0], 1))
        exact = change @ exact @ np.linalg.inv(change)
    return np.where(plain & (np.abs(exact - typed) < 1e-13), typed, exact)
