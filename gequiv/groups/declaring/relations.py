"""Check that given images of a group's generators form a representation of it."""

import itertools
from collections.abc import Callable

import numpy as np

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.declaring import rounding
from gequiv.groups.enumerating.search import Span
from gequiv.groups.generated import GeneratedGroup
from gequiv.groups.generators import Generators, Word
from gequiv.groups.limits import spell_count


def require_order(group: GeneratedGroup, order: int) -> None:
    if group.order != whole_number("order", order):
        raise InputError(
            f"The group has order {spell_count(group.order)}, not {spell_count(order)}. Check the "
            "generators, above all their signs (a swap that negates one side only has order 4), "
            "or correct `order`."
        )


def generator_images(images: Generators, group: GeneratedGroup, check: bool) -> Generators:
    """A user's image for each generator. Without `check`, they are only counted."""
    if len(images) != group.num_generators:
        raise InputError(
            f"The group has {group.num_generators} generator(s), but {len(images)} image(s) were "
            "given. Give one for each generator, in order."
        )
    if check and images != group.generators:
        return checked_images(images, group._span)
    return images


def checked_images(images: Generators, elements: Callable[[], Span]) -> Generators:
    """`images`, with rounding removed, if they obey every relation of a group's generators.

    `elements` lists the group, and is called only if the answer is not plain without that.
    """
    if images.are_identities().all():
        return images
    try:
        span = elements()
        if images.is_signed_permutation:
            edges, words = _signed_defects(images, span)
            if edges.any() or words.any():
                raise _broken(edges, words, span, "")
            return images
        given = images.dense()
        for accuracy in rounding.accuracies(given):
            matrices = rounding.clean(given, accuracy)
            if (exact := rounding.exact_representation(matrices, span, accuracy)) is not None:
                return Generators.from_dense(exact)
        edges, words = rounding.defects(matrices, span)
    except LimitError:
        raise LimitError(
            "The group is too large to check that these images form a representation of it. "
            "Derive them from a known one (+, *, tensor, dual, determinant, restrict), or, in "
            "Python, pass check=False if you are sure of them."
        ) from None
    worst = max(edges.max(), words.max())
    advice = f" {rounding.ROUNDING_ADVICE}" if worst < 0.3 else ""
    threshold = min(0.3, worst / 2)
    raise _broken(edges >= threshold, words >= threshold, span, advice)


def _signed_defects(images: Generators, span: Span) -> tuple[np.ndarray, np.ndarray]:
    """As `rounding.defects`, but exact."""
    chosen = images.take(span.letters)
    perms, signs = span.listing.signed_images(chosen)
    codes = (perms + 1) * signs
    edges = [
        (codes[:, perm] * sign.astype(np.int8) != codes[to]).any(axis=1)
        for perm, sign, to in zip(chosen.perms, chosen.signs, span.listing.left, strict=True)
    ]
    given = np.where(images.flips, -1 - images.perms, 1 + images.perms)
    return np.array(edges), (given != codes[span.numbers]).any(axis=1)


def _broken(edges: np.ndarray, words: np.ndarray, span: Span, advice: str) -> InputError:
    """Word a short relation that fails."""
    if edges.any():
        element, letter = np.argwhere(edges.T)[0]
        left = (span.letters[letter], *span.word(element))
        right = span.word(span.listing.left[letter, element])
    else:
        left = (int(words.argmax()),)
        right = span.word(span.numbers[left[0]])
    letters = sorted({*left, *right})
    names = " and ".join(f"generator {number}" for number in letters)
    return InputError(
        f"These images are not a representation of the group: it has {_spell(left)} = "
        f"{_spell(right)}, which fails for the image of {names}. Give the images in the order of "
        f"the group's generators, and check their signs.{advice}"
    )


def _spell(word: Word) -> str:
    runs = [(letter, len(list(run))) for letter, run in itertools.groupby(word)]
    return " ".join(f"g{s}" + (f"^{n}" if n > 1 else "") for s, n in runs) or "identity"
