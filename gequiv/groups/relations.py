"""Check that given images of a group's generators form a representation of it."""

import itertools
from collections.abc import Callable

import numpy as np

from gequiv.errors import InputError, LimitError
from gequiv.groups import rounding
from gequiv.groups.generators import Generators, Word
from gequiv.groups.listing import Listing


def checked_images(
    images: Generators, generators: Generators, elements: Callable[[], Listing]
) -> Generators:
    """`images`, with rounding removed, if they obey every relation of `generators`.

    `elements` lists their group, and is called only if the answer is not plain without that.
    """
    if images in (generators, Generators.identity(len(images), images.dim)):
        return images
    try:
        listing = elements()
        if images.is_signed_permutation:
            defects = _signed_defects(images, listing)
            if not defects.any():
                return images
            raise _broken(defects > 0, listing, "")
        accuracy = rounding.Accuracy.of(images.dense())
        matrices = rounding.clean(images.dense(), accuracy)
        exact = rounding.exact_representation(matrices, listing, accuracy)
    except LimitError:
        raise LimitError(
            "The group is too large to check that these images form a representation of it. "
            "Derive them from a known one (+, *, tensor, dual, determinant, restrict), or, in "
            "Python, pass check=False if you are sure of them."
        ) from None
    if exact is not None:
        return Generators(exact)
    defects = rounding.defects(matrices, listing)
    advice = f" {rounding.ROUNDING_ADVICE}" if defects.max() < 0.3 else ""
    raise _broken(defects >= min(0.3, defects.max() / 2), listing, advice)


def _signed_defects(images: Generators, listing: Listing) -> np.ndarray:
    perms, signs = listing.signed_images(images)
    codes = (perms + 1) * signs
    return np.array(
        [
            (codes[:, perm] * sign.astype(np.int8) != codes[to]).any(axis=1)
            for perm, sign, to in zip(images.perms, images.signs, listing.left, strict=True)
        ]
    )


def _broken(failed: np.ndarray, listing: Listing, advice: str) -> InputError:
    """Word the shortest relation that fails."""
    element, letter = np.argwhere(failed.T)[0]
    one = (int(letter), *listing.word(element))
    other = listing.word(listing.left[letter, element])
    letters = sorted({*one, *other})
    names = " and ".join(f"generator {number}" for number in letters)
    return InputError(
        f"These images are not a representation of the group: it has {_spell(one)} = "
        f"{_spell(other)}, which fails for the image of {names}. Give the images in the order of "
        f"the group's generators, and check their signs.{advice}"
    )


def _spell(word: Word) -> str:
    runs = [(letter, len(list(run))) for letter, run in itertools.groupby(word)]
    return " ".join(f"g{s}" + (f"^{n}" if n > 1 else "") for s, n in runs) or "identity"
