"""The table of implementations for an equivariant linear map.

The planner knows them by name, so list a new one in `models/architectures/pure_network.py` too.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gequiv.groups import Rep
from gequiv.ops.implementations import Implementation, builder
from gequiv.ops.linear import costs, dense, fourier, lattice, pooling
from gequiv.ops.linear.costs import LinearCase
from gequiv.ops.linear.features import Arrangement, LinearMap
from gequiv.ops.linear.layout import Affine


class LinearBuilder(NamedTuple):
    arrangement: Callable[[Rep, Arrangement | None], Arrangement]
    """How it holds features, given how its neighbour does, if that is known."""
    build: Callable[[Affine, Arrangement, Arrangement], LinearMap]
    """Takes the layer, and the arrangements of its input and output."""


IMPLEMENTATIONS: dict[str, Implementation[LinearCase, LinearBuilder]] = {
    "dense": Implementation(LinearBuilder(dense.arrangement, dense.build), costs.of_dense),
    "fourier": Implementation(
        LinearBuilder(fourier.arrangement, fourier.build),
        costs.of_fourier,
        lambda case: fourier.needs(case.rep_in, case.rep_out),
    ),
    "pooling": Implementation(
        LinearBuilder(lambda rep, _: pooling.arrangement(rep), pooling.build),
        costs.of_pooling,
        lambda case: pooling.needs(case.rep_in, case.rep_out),
    ),
    "lattice": Implementation(
        LinearBuilder(lambda rep, _: lattice.arrangement(rep), lattice.build),
        costs.of_lattice,
        lambda case: lattice.needs(case.rep_in, case.rep_out),
    ),
}


STANDS_FOR = {"fourier": ("fourier", "lattice")}
"""Names that stand for more than their own entry: a lattice's Fourier transform is its shifts'."""


def chosen(implementation: str, cases: Sequence[LinearCase]) -> list[str]:
    """The entry that runs each of some layers in a row: the cheapest way through them all."""
    names = list(IMPLEMENTATIONS) if implementation == "auto" else STANDS_FOR.get(implementation)
    if names is None:
        return [implementation] * len(cases)
    ways: list[tuple[float, list[str]]] = [(0, [])]
    for case in cases:
        able = {
            name: cost
            for name in names
            if (cost := IMPLEMENTATIONS[name].cost(case)) < math.inf
            and not IMPLEMENTATIONS[name].needs(case)
        }
        ways = [
            min((total + cost + _change(way, name, case), [*way, name]) for total, way in ways)
            for name, cost in (able or {names[0]: 0}).items()
        ]
    return min(ways)[1]


def builders(implementation: str, cases: Sequence[LinearCase]) -> list[LinearBuilder]:
    """Those of the `chosen` entries. One that was named and cannot run is refused."""
    names = chosen(implementation, cases)
    return [builder(IMPLEMENTATIONS, name, case) for name, case in zip(names, cases, strict=True)]


def _change(before: list[str], name: str, case: LinearCase) -> float:
    """The cost of reordering features for another entry. A dense matrix takes any order."""
    if not before or before[-1] == name:
        return 0
    passes = 0.5 if "dense" in (before[-1], name) else 3
    return case.cost(products=0, copies=passes * case.rep_in.dim, weights=0, starts=0)
