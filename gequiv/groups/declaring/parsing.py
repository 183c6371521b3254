"""Read permutations, cycles, matrices and words in the forms that people bring them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Set, Sized, ValuesView
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.enumerating.listing import MAX_ORDER
from gequiv.groups.generators import Generators, Word, check_permutation
from gequiv.groups.limits import require_size
from gequiv.groups.rebuilding import refuse_new

MAX_ENTRY = 1e5

_CYCLES_ADVICE = "For cycles, use Rep.from_cycles."
_CYCLES_EXAMPLE = "[[(0, 1, 2, 3)], [(0, 2), (1, 3)]]"


@runtime_checkable
class SympyPermutation(Protocol):
    """Recognised by its shape, since importing SymPy takes half a second."""

    @property
    def array_form(self) -> list[int]: ...


@runtime_checkable
class SympyGroup(Protocol):
    @property
    def generators(self) -> Sequence[SympyPermutation]: ...

    @property
    def degree(self) -> int: ...


Permutations: TypeAlias = (
    ArrayLike | Iterable[ArrayLike | SympyPermutation] | SympyPermutation | SympyGroup
)
Cycles: TypeAlias = Iterable[Iterable[Iterable[int]]]


def parse_permutations(perms: Permutations, signs: ArrayLike | None) -> Generators:
    """Check a user's signed permutations."""
    columns = _real_stack(_plain(perms), "permutations", "[[1, 0, 2]]", 2, _CYCLES_ADVICE)
    for number in np.flatnonzero((np.sort(columns) != np.arange(columns.shape[1])).any(axis=1)):
        check_permutation(columns[number], f"Generator {number}", _CYCLES_ADVICE)
    if signs is not None:
        signs = _real_stack(signs, "signs", "[[1, 1, -1]]", 2)
        if signs.shape != columns.shape:
            raise InputError(
                f"The signs have shape {signs.shape}, but the permutations {columns.shape}. "
                "Give one sign for each entry of each generator."
            )
        if (np.abs(signs) != 1).any():
            raise InputError("Signs must be 1 or -1. For other factors, give matrices.")
    return Generators.from_permutations(columns, signs)


def refuse_identities(images: Generators) -> None:
    """Permutations that move nothing were most likely meant as cycles."""
    if images.dim > 1 and images.are_identities().all():
        refuse_new(
            "Every generator is the identity, so the group is trivial: a permutation lists "
            "where each feature comes from. For a cycle, use Rep.from_cycles([[(0, 1, 2)]]). If "
            "you mean the trivial group, pass order=1."
        )


def parse_signs(signs: ArrayLike) -> Generators:
    """One feature, and a sign for each generator."""
    column = _real_array(signs, "signs", "[1, -1]").reshape(-1, 1)
    if not column.size or (np.abs(column) != 1).any():
        raise InputError("Signs must be 1 or -1, one for each generator, as in [1, -1].")
    return Generators.from_permutations(np.zeros(column.shape), column)


def parse_words(words: Sequence[Sequence[int]], num_generators: int) -> list[Word]:
    """A user's products of a group's generators."""
    try:
        spelled = [tuple(whole_number("A letter", s, 0) for s in word) for word in words]
    except TypeError:
        raise InputError("Give a list of words, each a list of generator numbers.") from None
    if any(letter >= num_generators for word in spelled for letter in word):
        raise InputError(
            f"The words {words} name a generator that the group lacks. Its generators are "
            f"numbered 0 to {num_generators - 1}."
        )
    return spelled


def parse_selection(features: slice | ArrayLike, action: Generators) -> np.ndarray:
    """The positions that an index picks, if they are whole orbits of `action`."""
    try:
        chosen = np.atleast_1d(
            np.arange(action.dim)[features if isinstance(features, slice) else np.asarray(features)]
        )
    except (IndexError, TypeError, ValueError):
        chosen = np.empty(0, int)
    if chosen.ndim != 1 or not 0 < len(chosen) == len(np.unique(chosen)):
        raise InputError(
            f"Select at least one of the {action.dim} features, and none twice, by a slice, a list "
            f"of positions or a mask; got {features!r:.80}."
        )
    is_chosen = np.bincount(chosen, minlength=action.dim) > 0
    for orbit in action.components():
        if (inside := is_chosen[orbit]).any() and not inside.all():
            raise InputError(
                f"The group ties feature {orbit[inside][0]} to feature {orbit[~inside][0]}, which "
                "is left out. Select both or neither."
            )
    return chosen


def parse_cycles(cycles: Cycles, dim: int | None) -> np.ndarray:
    """(count, dim) permutations, each moving the value at a cycle's point to its next point."""
    try:
        listed = [[_cycle(cycle) for cycle in generator] for generator in cycles]
    except TypeError:
        listed = []
    if not listed:
        raise InputError(
            f"Give one list of cycles for each generator, as in {_CYCLES_EXAMPLE}. For lists of "
            "positions and for SymPy's permutations, use Rep.from_permutations."
        )
    points = [
        [whole_number(f"A point of generator {number}", p, 0) for p in itertools.chain(*generator)]
        for number, generator in enumerate(listed)
    ]
    largest = max(itertools.chain(*points), default=-1)
    dim = whole_number("dim", largest + 1 if dim is None else dim)
    if largest >= dim:
        raise InputError(
            f"A cycle names the point {largest}, but {dim} features are numbered 0 to {dim - 1}. "
            "Raise dim, or subtract 1 from every point if they are counted from 1."
        )
    require_size(dim, len(listed) * dim)
    perms = np.tile(np.arange(dim, dtype=np.int32), (len(listed), 1))
    for number, (generator, moved) in enumerate(zip(listed, points, strict=True)):
        if len(set(moved)) < len(moved):
            raise InputError(
                f"Generator {number} names the point {np.bincount(moved).argmax()} more than once. "
                "Its cycles must be disjoint: put each generator in a list of its own, as in "
                f"{_CYCLES_EXAMPLE}."
            )
        perms[number, moved] = [point for cycle in generator for point in cycle[-1:] + cycle[:-1]]
    return perms


def _cycle(points: Iterable[int]) -> list[int]:
    if _is_sympy_permutation(points):
        raise InputError(
            f"A cycle is a tuple of points, not a {type(points).__name__}. Give SymPy's objects to "
            "Rep.from_permutations."
        )
    if isinstance(points, Set) and len(points) > 2:
        raise InputError(f"The set {points} has no order, and a cycle needs one. Give a tuple.")
    return list(points.tolist() if hasattr(points, "tolist") else points)


def parse_matrices(matrices: ArrayLike) -> np.ndarray:
    """Check a user's matrices, and return them as (count, dim, dim) float64."""
    stack = _real_stack(_plain(matrices), "matrices", "[[[0, -1], [1, 0]]]", 3)
    stack = stack.astype(float, copy=False)
    if stack.shape[1] != stack.shape[2]:
        raise InputError(f"Generators must be square matrices, not {stack.shape[1:]}.")
    for number, matrix in enumerate(stack):
        if not np.isfinite(matrix).all():
            raise InputError(f"Generator {number} holds NaN or infinity. Give finite numbers.")
        if np.abs(matrix).max() > MAX_ENTRY:
            raise LimitError(
                f"Generator {number} has an entry above {MAX_ENTRY:g}. Measure the features that "
                "it mixes in more similar units."
            )
        if np.linalg.slogdet(matrix)[1] < -30:
            raise InputError(f"Generator {number} is singular. A symmetry must be invertible.")
    return stack


def parse_elements(
    elements: Permutations, signs: ArrayLike | None, *, ordered: bool
) -> Generators | np.ndarray:
    """A list of signed permutations, or of matrices, which may still be rounded."""
    example = "[[0, 1], [1, 0]]"
    if isinstance(elements, Set) and signs is None and not ordered:
        elements = list(elements)
    stack = _real_array(_plain(elements), "elements", example)
    if stack.ndim == 2:
        return parse_permutations(stack, signs)
    if stack.ndim != 3:
        raise InputError(
            f"The elements must be a list of permutations, as in {example}, or of square "
            f"matrices; got shape {stack.shape}."
        )
    if signs is not None:
        raise InputError("signs= goes with permutations. Put the signs into the matrices.")
    return parse_matrices(stack)


def _plain(given: object) -> object:
    """Iterators, and SymPy's and SciPy's objects, as lists that NumPy can read."""
    if isinstance(given, Set):
        raise InputError(
            "A set has no order, and the order matters here. Give a list. Only a whole group, "
            "given to Rep.from_elements, may be a set."
        )
    if isinstance(given, SympyGroup):
        given = list(given.generators)
    elif isinstance(given, SympyPermutation):
        given = [given]
    elif hasattr(given, "as_quat"):  # SciPy's Rotation, which holds one or many
        return np.reshape(_plain_element(given), (-1, 3, 3))
    elif isinstance(given, Iterator | ValuesView):
        given = list(itertools.islice(given, MAX_ORDER + 1))
        if len(given) > MAX_ORDER:
            raise LimitError(f"The limit is {MAX_ORDER:,} listed elements. Give a few generators.")
    if not isinstance(given, list | tuple):
        return given
    plain = [_plain_element(element) for element in given]
    # SymPy leaves out the fixed points after the last one that it was told of.
    if short := [n for n, element in enumerate(given) if _is_sympy_permutation(element)]:
        size = max(len(element) for element in plain if isinstance(element, Sized))
        for number in short:
            plain[number] = [*plain[number], *range(len(plain[number]), size)]
    return plain


def _is_sympy_permutation(element: object) -> bool:
    """A `Permutation`, or a `Cycle`, which is a dict and may hold several cycles."""
    return hasattr(element, "array_form") or (
        isinstance(element, dict) and hasattr(element, "list")
    )


def _plain_element(element: Any) -> Any:
    if _is_sympy_permutation(element):
        return element.list()
    if hasattr(element, "as_quat"):
        return element.as_matrix()
    return element.toarray() if sparse.issparse(element) else element


def _real_stack(values: object, what: str, example: str, ndim: int, advice: str = "") -> np.ndarray:
    array = _real_array(values, what, example, advice)
    if array.ndim != ndim or array.size == 0:
        raise InputError(
            f"The {what} must be a non-empty list with one entry per generator, as in "
            f"{example}; got shape {array.shape}. {advice}".strip()
        )
    return array


def _real_array(values: object, what: str, example: str, advice: str = "") -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(
            f"The {what} differ in size. Give every generator the same size, as in {example}. "
            f"{advice}".strip()
        ) from None
    if array.dtype.kind in "iuf":
        return array
    # Fractions, SymPy's sqrt(3) / 2, very wide integers, booleans and bfloat16 arrive here.
    try:
        is_text = array.dtype == object and any(isinstance(v, str | None) for v in array.flat)
        if is_text or array.dtype.kind not in "bcOV":
            raise TypeError
        array = array.astype(complex)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"The {what} must be a list of real numbers of ordinary size, as in {example}."
        ) from None
    if not (np.abs(array.imag) <= 1e-12).all():
        raise InputError(
            f"The {what} are complex, and must be real. For one complex feature, use G.character. "
            "Write a complex matrix A + iB as [[A, -B], [B, A]], which acts on the real parts "
            "followed by the imaginary ones."
        )
    return array.real
