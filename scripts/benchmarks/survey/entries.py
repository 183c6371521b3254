"""What a row of the survey is, how its sizes are drawn, and how its two sides are timed."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import gequiv as gq
from gequiv.device.timing import CALLS_A_TURN, milliseconds

SIZES = "small", "large"
HAND_LIMIT = 1.15
SECONDS_A_SIDE = 0.06
GROUPS = "C4", "C6", "C8", "D3", "D4"

Side = Callable[[], Any]


class Draw(NamedTuple):
    """The random choices of one feature at one size. A filter changes none of them."""

    seed: int
    feature: str
    size: str

    def rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *f"{self.feature}/{self.size}/{name}".encode()])

    def number(self, name: str, small: tuple[int, int], large: tuple[int, int]) -> int:
        """A whole number between the two bounds for this size, which it may equal."""
        low, high = small if self.size == "small" else large
        return int(self.rng(name).integers(low, high + 1))

    def normal(self, name: str, *shape: int) -> jax.Array:
        return jax.device_put(self.rng(name).standard_normal(shape, np.float32))

    def group(self) -> tuple[str, gq.Group]:
        name = str(self.rng("group").choice(GROUPS))
        return name, gq.groups.named(name)


class Timing(NamedTuple):
    """Two times in milliseconds."""

    sizes: str
    ours: float
    other: float

    @property
    def ratio(self) -> float:
        return self.ours / self.other


class Entry(NamedTuple):
    feature: str
    interface: str
    measure: Callable[[Draw], Timing]
    limit: float | None = HAND_LIMIT
    """The largest ratio that meets the target, if there is one."""
    sizes: tuple[str, ...] = SIZES


def once(side: Side) -> float:
    """The milliseconds of one call."""
    began = time.perf_counter()
    jax.block_until_ready(side())
    return 1e3 * (time.perf_counter() - began)


def in_rounds(sizes: str, ours: Side, other: Side, rounds: int = 3) -> Timing:
    """Medians of calls that are too long to warm up. The sides take turns."""
    return Timing(sizes, *np.median([(once(ours), once(other)) for _ in range(rounds)], axis=0))


def warm(sizes: str, ours: Side, other: Side) -> Timing:
    """Medians after warming up. Quicker calls are noisier, and get more turns."""
    sides = {side: lambda side=side: jax.block_until_ready(side()) for side in (ours, other)}
    slower = max(min(once(side), once(side)) for side in sides)
    repeats = np.clip(1e3 * SECONDS_A_SIDE / slower, 2 * CALLS_A_TURN, 50 * CALLS_A_TURN)
    return Timing(sizes, *milliseconds(sides, int(repeats)).values())
