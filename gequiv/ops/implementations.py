"""What an operation's table says of each implementation, and how one is picked from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from gequiv.errors import InputError

Case = TypeVar("Case")
Build = TypeVar("Build")


@dataclass(frozen=True)
class Implementation(Generic[Case, Build]):
    """One way to compute an operation. A case is all that is known before the numbers are."""

    build: Build
    cost: Callable[[Case], float]
    """Comparable within one table. "auto" takes the lowest, and the first among equals."""
    needs: Callable[[Case], str | None] = lambda case: None
    """What it needs and this case lacks, or None if it can run."""


def cheapest(table: Mapping[str, Implementation[Case, Build]], case: Case) -> str:
    """What "auto" means. Costs are asked first, since they are the quicker to find."""
    ranked = sorted(table, key=lambda name: table[name].cost(case))
    return next(name for name in ranked if table[name].needs(case) is None)


def builder(table: Mapping[str, Implementation[Case, Build]], name: str, case: Case) -> Build:
    """The named implementation's `build`. One that cannot run is refused, and never replaced."""
    if lacking := table[name].needs(case):
        raise InputError(f"implementation={name!r} needs {lacking}. Use implementation='auto'.")
    return table[name].build
