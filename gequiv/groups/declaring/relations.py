"""Check that given images of a group's generators form a representation of it."""

from collections.abc import Callable

import numpy as np

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.declaring import rounding
from gequiv.groups.enumerating.search import Span
from gequiv.groups.generated import GeneratedGroup
from gequiv.groups.generators import Generators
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
        exact = _exact_images(images, elements())
    except LimitError:
        raise LimitError(
            "The group is too large to check that these images form a representation of it. "
            "Derive them from a known one (+, *, tensor, dual, determinant, restrict), or, in "
            "Python, pass check=False if you are sure of them."
        ) from None
    if exact is None:
        raise InputError(
            "These images are not a representation of the group: some product of its generators "
            "is the identity, and that of their images is not. Give the images in the order of "
            f"the group's generators, and check their signs. {rounding.ROUNDING_ADVICE}"
        )
    return exact


def _exact_images(images: Generators, span: Span) -> Generators | None:
    if images.is_signed_permutation:
        return images if _obey_relations(images, span) else None
    given = images.dense()
    for accuracy in rounding.accuracies(given):
        matrices = rounding.clean(given, accuracy)
        if (exact := rounding.exact_representation(matrices, span, accuracy)) is not None:
            return Generators.from_dense(exact)
    return None


def _obey_relations(images: Generators, span: Span) -> bool:
    """Whether signed permutations follow each edge of the Cayley graph, and equal their words."""
    chosen = images.take(span.letters)
    perms, signs = span.listing.signed_images(chosen)
    codes = (perms + 1) * signs
    given = np.where(images.flips, -1 - images.perms, 1 + images.perms)
    return np.array_equal(given, codes[span.numbers]) and all(
        np.array_equal(codes[:, perm] * sign.astype(np.int8), codes[to])
        for perm, sign, to in zip(chosen.perms, chosen.signs, span.listing.left, strict=True)
    )
