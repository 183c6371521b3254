"""The Rademacher complexity of a path-norm ball, on given rows or in expectation, from below."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from numpy.typing import ArrayLike

from gequiv.datasets.synthetic.barron import no_symmetry
from gequiv.datasets.synthetic.domains import Domain, Sampler, Seed, domain_for, stream
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, whole_number
from gequiv.groups.group import Rep, require_real
from gequiv.ops.activations import Activation, canonical
from gequiv.theory.barron.ascent import (
    CANDIDATES,
    TOP,
    Dictionary,
    candidates,
    require_room,
    with_ones,
)
from gequiv.theory.barron.bounds import BarronBounds
from gequiv.theory.barron.estimates import Estimate, action_on, as_rows, mean_variance, reach

MAX_ORBIT_ENTRIES = 2**27
_LOG_SCALES = (-2.0, TOP)


@dataclass(frozen=True)
class Rademacher:
    """The Rademacher complexity of a class of nets, between an estimate and a bound.

    `rademacher_complexity` and `expected_rademacher_complexity` return one. Compare its two fields
    to see how loose the bound may be.

    Attributes:
        lower: An `Estimate` of the complexity. It is from below, since ascent may miss a peak.
        bound: Proposition 1's upper bound.

    Example:
        >>> import gequiv as gq
        >>> square = gq.theory.Domain("cube", 2)
        >>> complexity = gq.theory.expected_rademacher_complexity(square, 100, draws=8)
        >>> 0 < complexity.lower.value < complexity.bound
        True
    """

    lower: Estimate
    bound: float

    def __str__(self) -> str:
        return f"{self.lower} (a lower estimate); Proposition 1's bound is {self.bound:.4g}"


def rademacher_complexity(
    x: ArrayLike,
    rep: Rep | None = None,
    activation: Activation = "relu",
    *,
    radius: float = 1.0,
    draws: int = 64,
    restarts: int = 4,
    steps: int = 60,
    seed: Seed = 0,
) -> Rademacher:
    """How well averaged nets of path norm up to `radius` fit random signs on given rows.

    Use it to measure how much a symmetry shrinks the class of nets. The best net for a draw of
    signs s is a single neuron, so each draw maximises this by gradient ascent::

        |mean_i s_i mean_g sigma(w . g x_i + b)| / (||w||_1 + |b| + 1)

    Args:
        x: (rows, dim) inputs. They and their images must lie in the unit cube.
        rep: The group's action. Default: none, which gives the class of plain nets.
        activation: A name or a function that meets Assumption 2. Default: "relu".
        radius: The largest path norm, Q. Default: 1.0.
        draws: The number of draws of signs. The same seed gives the same signs for every group.
            Default: 64.
        restarts: For each draw, how many of the best of some random neurons the ascent starts from.
            Default: 4.
        steps: The number of ascent steps. Default: 60.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `Rademacher`, with a lower estimate, its standard error, and Proposition 1's bound.

    Raises:
        InputError: If a row or one of its images leaves the unit cube.

    Example:
        >>> import gequiv as gq
        >>> x = gq.theory.Domain("cube", 2).sample(100)
        >>> complexity = gq.theory.rademacher_complexity(x, draws=1)  # more give a standard error
        >>> 0 < complexity.lower.value < complexity.bound, round(complexity.bound, 2)
        (True, 0.54)
    """
    rep = action_on(x, rep)
    rows = as_rows("x", x, rep.dim)
    require_room(len(rows), rep, MAX_ORBIT_ENTRIES)
    signs = stream(seed, "signs").choice([-1.0, 1.0], (whole_number("draws", draws), len(rows)))
    return _estimate([(rows, signs)], len(rows), rep, activation, radius, restarts, steps, seed)


def expected_rademacher_complexity(
    domain: Domain | str | Sampler,
    samples: int,
    rep: Rep | None = None,
    activation: Activation = "relu",
    *,
    radius: float = 1.0,
    draws: int = 64,
    restarts: int = 4,
    steps: int = 60,
    seed: Seed = 0,
) -> Rademacher:
    """The mean of `rademacher_complexity` over samples of rows from a distribution (Remark 3).

    Use it when you know the inputs' distribution and have no particular rows. It is
    `E_x E_s sup_f mean_i s_i f(x_i)`, over averaged nets f of path norm up to `radius`. Every draw
    has fresh rows as well as fresh signs, so the standard error counts both.

    Args:
        domain: A `Domain` inside the unit cube, such as a target's. With `rep`, its name or its
            sampler will do.
        samples: The number of rows in a sample, M.
        rep: The group's action. Default: none, which gives the class of plain nets.
        activation: A name or a function that meets Assumption 2. Default: "relu".
        radius: The largest path norm, Q. Default: 1.0.
        draws: The number of samples. The same seed gives the same rows and signs for every group.
            Default: 64.
        restarts: For each draw, how many of the best of some random neurons the ascent starts from.
            Default: 4.
        steps: The number of ascent steps. Default: 60.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `Rademacher`, with a lower estimate, its standard error, and Proposition 1's bound, which
        holds for every sample and so for their mean.

    Example:
        >>> import gequiv as gq
        >>> square = gq.theory.Domain("cube", 2)
        >>> complexity = gq.theory.expected_rademacher_complexity(square, 100, draws=16)
        >>> round(complexity.lower.value, 1), round(complexity.bound, 2)
        (0.1, 0.54)
    """
    can_draw = isinstance(domain, Domain | str) or callable(domain)
    if rep is None and isinstance(domain, Domain):
        rep = no_symmetry(domain.dim)
    if rep is None or not can_draw or isinstance(domain, Target):
        raise InputError(
            'The expectation is over a domain. Pass Domain("cube", 2) or target.domain, or a name '
            "or a sampler together with rep. For given rows, use rademacher_complexity."
        )
    require_real(rep)
    inputs = domain_for(rep, domain)
    samples = whole_number("samples", samples)
    require_room(samples, rep, MAX_ORBIT_ENTRIES)
    seeds = seed if isinstance(seed, tuple) else (seed,)
    rng = stream(seed, "signs")
    trials = (
        (inputs.sample(samples, (*seeds, draw)), rng.choice([-1.0, 1.0], (1, samples)))
        for draw in range(whole_number("draws", draws))
    )
    return _estimate(trials, samples, rep, activation, radius, restarts, steps, seed)


def _estimate(
    trials: Iterable[tuple[np.ndarray, np.ndarray]],
    samples: int,
    rep: Rep,
    activation: Activation,
    radius: float,
    restarts: int,
    steps: int,
    seed: Seed,
) -> Rademacher:
    """The mean best fit over trials, each of which is some rows and (draws, rows) signs."""
    bound = BarronBounds(activation, 0.0, rep.dim, samples, 1).rademacher(radius).total
    ascend = partial(
        _ascend,
        pool=candidates(rep.dim, stream(seed, "candidates")).astype(np.float32),
        restarts=min(whole_number("restarts", restarts), CANDIDATES),
        steps=whole_number("steps", steps, 0),
    )
    peaks = []
    for rows, signs in trials:
        if (largest := reach(rep, rows)) > 1 + 1e-9:
            raise InputError(
                "Assumption 1 needs the inputs and their images in the unit cube, and a coordinate "
                f"reaches {largest:.4g}. Divide x by that, or draw it from a cube or a ball."
            )
        images = with_ones(rep.orbit(rows)).astype(np.float32)
        paths = np.eye(rep.dim + 1, dtype=np.float32)
        neurons = Dictionary(images, paths, canonical(activation), _LOG_SCALES)
        peaks.append(ascend(neurons, signs.astype(np.float32)))
    values = radius * np.concatenate(peaks, dtype=float)
    return Rademacher(Estimate(float(values.mean()), mean_variance(values) ** 0.5), bound)


@partial(jax.jit, static_argnames=("restarts", "steps"))
def _ascend(
    neurons: Dictionary, signs: jax.Array, pool: jax.Array, *, restarts: int, steps: int
) -> jax.Array:
    """(draws,): the best value met for each draw of signs."""
    starts = neurons.best(pool, signs, restarts)
    climb = jax.vmap(partial(neurons.climb, steps=steps), (0, None))
    batch = max(1, neurons.batch // restarts)
    return jax.lax.map(lambda pair: climb(*pair)[0], (starts, signs), batch_size=batch).max(axis=1)
