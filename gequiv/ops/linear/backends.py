"""The table of back ends for an equivariant linear map."""

from collections.abc import Callable
from typing import NamedTuple

from gequiv.groups import Rep
from gequiv.ops.backends import Backend, cheapest
from gequiv.ops.linear import costs, dense, fourier, lattice, pooling
from gequiv.ops.linear.costs import Case
from gequiv.ops.linear.features import Arrangement, Map
from gequiv.ops.linear.layout import Affine


class Route(NamedTuple):
    arrangement: Callable[[Rep, Arrangement | None], Arrangement]
    """How it holds features, given how its neighbour does, if that is known."""
    build: Callable[[Affine, Arrangement, Arrangement], Map]
    """Takes the layer, and the arrangements of its input and output."""


BACKENDS: dict[str, Backend[Case, Route]] = {
    "dense": Backend(Route(dense.arrangement, dense.build), costs.of_dense),
    "fourier": Backend(Route(fourier.arrangement, fourier.build), costs.of_fourier),
    "pooling": Backend(
        Route(lambda rep, _: pooling.arrangement(rep), pooling.build),
        costs.of_pooling,
        lambda case: pooling.needs(case.rep_in, case.rep_out),
    ),
    "lattice": Backend(
        Route(lambda rep, _: lattice.arrangement(rep), lattice.build),
        costs.of_lattice,
        lambda case: lattice.needs(case.rep_in, case.rep_out),
    ),
}


def chosen(implementation: str, case: Case) -> str:
    """The entry that runs. "fourier" is any Fourier transform, and so a lattice's if that is best."""
    if implementation == "fourier":
        return cheapest({name: BACKENDS[name] for name in ("fourier", "lattice")}, case)
    return cheapest(BACKENDS, case) if implementation == "auto" else implementation
