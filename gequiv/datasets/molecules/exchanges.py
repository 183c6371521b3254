"""The group of a molecule: exchanges of like atoms, and what they do to the distances."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from gequiv.datasets.molecules.bonds import bonds
from gequiv.datasets.molecules.pairs import pair_permutation
from gequiv.errors import InputError
from gequiv.groups import Rep, cyclic
from gequiv.groups.enumerating.order import unlisted_order
from gequiv.groups.generators import Generators
from gequiv.groups.limits import spell_count
from gequiv.groups.structure.automorphisms import automorphisms

MAX_DEFAULT_ORDER = 720
"""Past so many exchanges of like atoms, the default group has only those that keep the bonds."""
MAX_BOND_ORDER = 5000
"""Past so many of those, it is a subgroup of them. A step's time grows with their number."""


def exchanges(kinds: Sequence[Hashable]) -> list[list[int]]:
    """Generators of every exchange among atoms of one kind: for each, a swap and a cycle.

    >>> exchanges("OHHH")
    [[0, 2, 1, 3], [0, 2, 3, 1]]
    """
    alike = defaultdict(list)
    for atom, kind in enumerate(kinds):
        alike[kind].append(atom)
    generators = []
    for atoms in alike.values():
        for cycle in [atoms[:2], atoms][: len(atoms) - 1]:
            images = dict(zip(cycle, [*cycle[1:], cycle[0]], strict=True))
            generators.append([images.get(atom, atom) for atom in range(len(kinds))])
    return generators


def exchange_count(kinds: Sequence[Hashable]) -> int:
    return math.prod(map(math.factorial, Counter(kinds).values()))


def pair_representation(elements: Sequence[str], permutations: list[list[int]] | None) -> Rep:
    """The action on the distances, of these permutations or else of all `exchanges`."""
    atoms = list(range(len(elements)))
    for number, perm in enumerate(permutations or ()):
        if sorted(perm) != atoms or [elements[atom] for atom in perm] != list(elements):
            raise InputError(
                f"molecule.permutations[{number}] = {perm} must list each atom once, counted from "
                f"0, and exchange only like ones. The atoms are {' '.join(elements)}."
            )
    generators = exchanges(elements) if permutations is None else permutations
    if not generators or len(elements) == 2:
        return cyclic(1).trivial(math.comb(len(elements), 2))
    return Rep.from_permutations([pair_permutation(np.array(perm)) for perm in generators])


def bond_exchanges(elements: Sequence[str], positions: np.ndarray) -> tuple[list[list[int]], str]:
    """Generators of the exchanges that keep the bonds, and a note that says so."""
    colours = np.unique(elements, return_inverse=True)[1]
    generators = automorphisms(colours, bonds(elements, positions))
    kept: list[list[int]] = []
    for generator in generators:
        if _order([*kept, generator]) <= MAX_BOND_ORDER:
            kept.append(generator)
    which = "all" if kept == generators else f"{_order(kept):,} of the"
    return kept, (
        f"The like atoms can be exchanged in {spell_count(exchange_count(elements))} ways, too "
        f"many to average over. The group has {which} {spell_count(_order(generators))} "
        f"exchanges that keep the bonds: permutations = {kept}"
    )


def _order(generators: list[list[int]]) -> int:
    return unlisted_order(Generators.from_permutations(generators)) if generators else 1
