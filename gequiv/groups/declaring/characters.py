"""Representations on one feature. A complex value is checked as a turn of the plane."""

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import InputError
from gequiv.groups.enumerating.search import Span
from gequiv.groups.generators import Generators

ROUNDING = 2e-3
"""By how much the modulus of a typed value, such as -0.5 + 0.866j, may miss 1."""
MAX_SPELLED_SIGNS = 64


def sign_advice(span: Span | None) -> str:
    """How to get a feature that changes sign. `span` holds the group's elements, if it is small."""
    if span is not None:
        signs = span.listing.sign_changes()[span.numbers].tolist()
        if -1 not in signs:
            return "No representation of this group on one feature changes its sign."
        if len(signs) <= MAX_SPELLED_SIGNS:
            return f"For a feature that changes sign, call G.sign({signs})."
    return "For a feature that changes sign, call G.sign(signs), with 1 or -1 for each generator."


def as_turns(values: ArrayLike) -> Generators:
    """A 2 x 2 matrix for each of a user's values."""
    try:
        phases = np.array(values, complex)
    except (TypeError, ValueError):
        phases = np.empty(0, complex)
    if phases.ndim > 1 or not phases.size:
        raise InputError(
            "A character takes a list of numbers, one for each generator, as in [1j, -1]; got "
            f"{values!r:.80}."
        )
    phases = phases.ravel()
    if (strays := np.flatnonzero(~(np.abs(np.abs(phases) - 1) <= ROUNDING))).size:
        raise InputError(
            f"These values are no character: number {strays[0]} is {phases[strays[0]]:.4g}, and a "
            "homomorphism from a finite group takes roots of unity, whose modulus is 1. Give "
            "values such as -1, 1j or np.exp(2j * np.pi / 3)."
        )
    return Generators(np.array([[z.real, -z.imag], [z.imag, z.real]]) for z in phases)


def as_phases(turns: Generators) -> Generators:
    """The inverse of `as_turns`: a 1 x 1 matrix for each turn."""
    matrices = turns.dense()
    return Generators(matrices[:, :1, :1] + 1j * matrices[:, 1:, :1])
