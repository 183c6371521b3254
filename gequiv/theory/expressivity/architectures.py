"""Every two-layer LEN architecture of a width, and a search over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from numpy.typing import ArrayLike

from gequiv.errors import InputError, LimitError, whole_number
from gequiv.groups.bases.intertwiners import intertwiner_dim
from gequiv.groups.group import Group, Rep, require_real
from gequiv.theory.expressivity.fitting.layouts import len_layout
from gequiv.theory.expressivity.fitting.least_squares import WeightedSample, best_net
from gequiv.theory.expressivity.geometry.frame import fitting_output
from gequiv.theory.expressivity.net import ReluNet

MAX_ARCHITECTURES = 10_000


@dataclass(frozen=True)
class LENArchitecture:
    """A two-layer LEN's shape: one orbit of neurons, `G.cosets(H)`, for each stabiliser H.

    `len_architectures` lists them, or build one from subgroups of your choice. Use it to count a
    LEN's parameters, to fit a small one, or to get the `hidden` that `gequiv.nn.LEN` takes. The
    arguments are kept as attributes, and `==` compares them.

    Args:
        rep_in: The action on the inputs.
        stabilizers: One or more subgroups of its group. The trivial one gives a full orbit of `|G|`
            neurons.
        rep_out: The action on the outputs.
        use_bias: Whether the neurons and the outputs have biases. Default: False.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.symmetric(3)
        >>> gq.theory.LENArchitecture(G.natural(), [G.natural().stabilizer(0), G], G.trivial())
        LENArchitecture(orbit_sizes=(3, 1), parameters=5)
    """

    rep_in: Rep
    stabilizers: Sequence[Group]
    rep_out: Rep
    use_bias: bool = False

    def __post_init__(self) -> None:
        require_real(self.rep_in, self.rep_out)
        if not isinstance(self.stabilizers, Sequence) or not self.stabilizers:
            raise InputError("stabilizers must list one or more subgroups, as G.subgroups() does.")
        object.__setattr__(self, "stabilizers", tuple(self.stabilizers))

    def __repr__(self) -> str:
        return f"LENArchitecture(orbit_sizes={self.orbit_sizes}, parameters={self.parameters})"

    @cached_property
    def _orbits(self) -> list[Rep]:
        return [self.rep_in.group.cosets(subgroup) for subgroup in self.stabilizers]

    @property
    def orbit_sizes(self) -> tuple[int, ...]:
        """The number of neurons in each orbit."""
        return tuple(orbit.dim for orbit in self._orbits)

    @property
    def hidden(self) -> Rep:
        """The action on the neurons, as `gequiv.nn.LEN` takes it."""
        return sum(self._orbits[1:], self._orbits[0])

    @property
    def parameters(self) -> int:
        """The number of free weights and biases."""
        hidden = self.hidden
        count = intertwiner_dim(self.rep_in, hidden) + intertwiner_dim(hidden, self.rep_out)
        if self.use_bias:
            count += len(self._orbits) + intertwiner_dim(hidden.group.trivial(), self.rep_out)
        return count

    @property
    def dead_orbits(self) -> int:
        """How many orbits the symmetry cuts off from the inputs or from the outputs."""
        return sum(
            not intertwiner_dim(self.rep_in, orbit) or not intertwiner_dim(orbit, self.rep_out)
            for orbit in self._orbits
        )

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        restarts: int = 32,
        steps: int = 100,
        seed: int = 0,
    ) -> "LENFit":
        """The best least-squares fit among many random starts, which run as one batch.

        Each start takes Levenberg-Marquardt steps in float64 on the host, which suits nets of up to
        a few hundred parameters. The result is the best found, not a proved optimum.

        Args:
            x: (n, inputs) rows.
            y: (n, outputs) targets, or (n,) for one output.
            weights: (n,) non-negative weights of the rows, such as a quadrature rule's.
                Default: equal.
            restarts: The number of random starts. Default: 32.
            steps: The most steps that a start may take. Default: 100.
            seed: Picks the starts. Default: 0.

        Returns:
            A `LENFit`, with the net and its mean squared error.

        Raises:
            LimitError: If there are more than 2,000 parameters, or too many rows for them. Train
                larger nets with `gq.fit`.
        """
        rows = WeightedSample.checked(x, y, weights)
        fitting_output(rows.x.shape[1], rows.y.shape[1], self.rep_in, self.rep_out)
        net = best_net(
            rows,
            self.rep_in,
            len_layout(self.rep_in, self._orbits, self.rep_out, self.use_bias),
            self.rep_out,
            use_bias=self.use_bias,
            restarts=whole_number("restarts", restarts),
            steps=whole_number("steps", steps),
            seed=whole_number("seed", seed, 0),
        )
        return LENFit(self, net, rows.mse(net))


@dataclass(frozen=True)
class LENFit:
    """The best net that was found in one architecture.

    `LENArchitecture.fit` returns one, and `search_len` a list of them. To choose among fits to
    noisy data, score each `net` on held-out rows.

    Attributes:
        architecture: The `LENArchitecture` that was fitted.
        net: The best `ReluNet` found in it.
        mse: That net's mean squared error on the fitted rows, with their weights if they had any.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.sign_flips(1)
        >>> pair = gq.theory.LENArchitecture(G.natural(), [G.subgroups()[0]], G.trivial())
        >>> fit = pair.fit([[-1.0], [2.0]], [1.0, 2.0], restarts=4)  # the absolute value
        >>> fit.mse < 1e-12, fit.net([-3.0]).round(4).tolist()
        (True, [3.0])
    """

    architecture: LENArchitecture
    net: ReluNet
    mse: float


def len_architectures(
    rep_in: Rep, width: int, rep_out: Rep | None = None, *, use_bias: bool = False
) -> list[LENArchitecture]:
    """Every two-layer LEN architecture with exactly `width` neurons.

    Use it to see the choices of hidden representation at a width. Up to the order and scale of its
    neurons, a ReLU LEN's hidden representation is a multiset of orbits G/H, with H taken up to
    conjugacy.

    Args:
        rep_in: The action on the inputs.
        width: The number of neurons.
        rep_out: The action on the outputs. Default: one invariant output.
        use_bias: Whether the neurons and the outputs have biases. Default: False.

    Returns:
        A list of `LENArchitecture`, those with the longest orbits first.

    Raises:
        LimitError: If the group has over 1,500 elements, or there are over 10,000 architectures.

    Example:
        >>> import gequiv as gq
        >>> for architecture in gq.theory.len_architectures(gq.groups.symmetric(3).natural(), 3):
        ...     print(architecture)
        LENArchitecture(orbit_sizes=(3,), parameters=3)
        LENArchitecture(orbit_sizes=(2, 1), parameters=4)
        LENArchitecture(orbit_sizes=(1, 1, 1), parameters=6)
    """
    require_real(rep_in)
    group = rep_in.group
    width = whole_number("width", width)
    rep_out = group.trivial() if rep_out is None else rep_out
    types = [subgroup for subgroup in group.subgroups() if group.order <= width * subgroup.order]
    architectures: list[LENArchitecture] = []
    for counts in _multisets([group.order // subgroup.order for subgroup in types], width):
        if len(architectures) == MAX_ARCHITECTURES:
            raise LimitError(
                f"There are more than {MAX_ARCHITECTURES:,} architectures of width {width}. Choose "
                "a smaller width, or build those that you need with LENArchitecture."
            )
        chosen = [h for h, count in zip(types, counts, strict=True) for _ in range(count)]
        architectures.append(LENArchitecture(rep_in, chosen, rep_out, use_bias))
    return architectures


def search_len(
    x: ArrayLike,
    y: ArrayLike,
    rep_in: Rep,
    width: int,
    rep_out: Rep | None = None,
    *,
    use_bias: bool = False,
    weights: ArrayLike | None = None,
    restarts: int = 32,
    steps: int = 100,
    seed: int = 0,
) -> list[LENFit]:
    """Fit every architecture of `len_architectures`, and rank the fits.

    Use it to find the best small LEN for some rows. Each fit is that of `LENArchitecture.fit`, so
    it is the best found, not a proved optimum. Under the trivial group, this fits a net with no
    constraint.

    Args:
        x: (n, inputs) rows.
        y: (n, outputs) targets, or (n,) for one output.
        rep_in: The action on the inputs.
        width: The number of neurons.
        rep_out: The action on the outputs. Default: every column of y is invariant.
        use_bias: Whether the neurons and the outputs have biases. Default: False.
        weights: (n,) non-negative weights of the rows, such as a quadrature rule's. Default: equal.
        restarts: The number of random starts for each architecture. Default: 32.
        steps: The most steps that a start may take. Default: 100.
        seed: Picks the starts. Default: 0.

    Returns:
        A list with one `LENFit` for each architecture, from the least error to the greatest.

    Example:
        >>> import gequiv as gq
        >>> import numpy as np
        >>> x, rep = np.random.default_rng(0).normal(size=(50, 3)), gq.groups.symmetric(3).natural()
        >>> best = gq.theory.search_len(x, np.maximum(x, 0).sum(1), rep, 3, restarts=8)[0]
        >>> best.architecture.orbit_sizes, best.mse < 1e-20
        ((3,), True)
    """
    rows = WeightedSample.checked(x, y, weights)
    rep_out = fitting_output(rows.x.shape[1], rows.y.shape[1], rep_in, rep_out)
    fits = [
        architecture.fit(x, y, weights=weights, restarts=restarts, steps=steps, seed=seed)
        for architecture in len_architectures(rep_in, width, rep_out, use_bias=use_bias)
    ]
    return sorted(fits, key=lambda fit: fit.mse)


def _multisets(sizes: Sequence[int], total: int) -> Iterator[tuple[int, ...]]:
    """The counts of orbits of these sizes that add up to `total`. The last size must be 1."""
    counts = [0] * len(sizes)
    start = 0
    while True:
        for position in range(start, len(sizes)):
            counts[position], total = divmod(total, sizes[position])
        yield tuple(counts)
        used = [position for position in range(len(sizes) - 1) if counts[position]]
        if not used:
            return
        counts[used[-1]] -= 1
        start = used[-1] + 1
        total = counts[-1] + sizes[used[-1]]
