"""The group of a molecule: exchanges of like atoms, and what they do to the distances."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from gequiv.datasets.molecules.pairs import pair_permutation, sampled_distances
from gequiv.errors import InputError, LimitError
from gequiv.groups import Rep, cyclic
from gequiv.groups.limits import spell_count

MAX_DEFAULT_ORDER = 720
"""Of the exchanges that are averaged over unasked. A step's time grows with their number."""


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


def local_exchanges(elements: Sequence[str], positions: np.ndarray) -> list[list[int]]:
    """Those of like atoms that mostly have one nearest neighbour, as a methyl's hydrogens do."""
    nearest = sampled_distances(positions).argmin(axis=2)
    neighbours = [int(np.bincount(column).argmax()) for column in nearest.T]
    kinds = list(zip(elements, neighbours, strict=True))
    return exchanges(kinds) if exchange_count(kinds) <= MAX_DEFAULT_ORDER else []


def require_few_exchanges(elements: Sequence[str], positions: np.ndarray) -> None:
    """Refuse a default group that is too large to average over."""
    if (count := exchange_count(elements)) <= MAX_DEFAULT_ORDER:
        return
    local = local_exchanges(elements, positions)
    example = f"For those that share a neighbour, write permutations = {local}. " if local else ""
    raise LimitError(
        f"The like atoms can be exchanged in {spell_count(count)} ways, which is too large a group "
        f"to average over; the limit is {MAX_DEFAULT_ORDER}. Under [molecule], give "
        "`permutations`: generators of the exchanges that the molecule really makes. "
        f"{example}With permutations = [], none is exchanged."
    )
