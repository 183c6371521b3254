"""The Barron paper's bounds as formulas. `guarantee` checks a model against their assumptions."""

import math
from dataclasses import KW_ONLY, dataclass

from gequiv.errors import InputError, LimitError, non_negative, whole_number
from gequiv.ops.activations import Activation
from gequiv.theory.barron.constants import activation_constants

THEORY_PENALTY_WARNING = (
    'penalty = "theory" shrinks the fit almost to zero at any practical sample size, and the bound '
    'that it earns is then vacuous; use it to study the theorem, and penalty = "auto" to fit data.'
)

MAX_NOISE = 3**-0.5  # uniform noise of this deviation just stays below 1, as Assumption 3 asks
_MAX_NORM = 1e50  # the bounds grow as its fourth power, and would overflow
_ZETA = math.pi**2 / 6


@dataclass(frozen=True)
class Bound:
    """An upper bound, as a sum of named terms.

    The methods of `BarronBounds` return one, and a `Guarantee` holds several. Print it to see which
    term dominates. `total`, or `float(bound)`, is the bound itself.

    Attributes:
        terms: A dict from each term's name to its value.

    Example:
        >>> import gequiv as gq
        >>> bound = gq.theory.BarronBounds("relu", 1.0, dim=2, samples=10_000, width=100).gap(1.0)
        >>> list(bound.terms), round(bound.total, 1)
        (['complexity', 'confidence'], 10.1)
    """

    terms: dict[str, float]

    @property
    def total(self) -> float:
        """The bound itself, which is the sum of its terms."""
        return math.fsum(self.terms.values())

    def __float__(self) -> float:
        return self.total

    def __str__(self) -> str:
        parts = " + ".join(f"{value:.4g} ({name})" for name, value in self.terms.items())
        return f"{self.total:.4g} = {parts}" if len(self.terms) > 1 else f"{self.total:.4g}"


@dataclass(frozen=True)
class BarronBounds:
    """Every bound of the Barron paper, for inputs whose images all lie in the unit cube.

    Use it to study the formulas without a model; `guarantee` checks a model against their
    assumptions. Each method returns a `Bound`. P stands for a net's path norm. The arguments are
    kept as attributes. With p for `failure` and lambda for the penalty, the formulas are::

        C1 = kappa (B + 1) + 1          K = 2 B^2 + 1          z = pi^2 / 6
        r = sqrt(log(2d + 2) / M)       s(t) = sqrt(2 log(2 t / p) / M)
        Lambda = sqrt(M) s(z (sqrt(2) B + 1)^2) + 2
        E = 2 lambda K + D K (Lambda - 2) / sqrt(M)
        T = K Lambda + tau0 / lambda + 2

        approximation       A = 3 kappa^2 delta B^2 / m
        output(P)           kappa P
        rademacher(Q)       4 gamma Q r
        uniform_gap(Q)      C (Q + 1)^2 (r + s(1))
        gap(P)              D (P^2 + 1) (r + s(z (P + 1)^2))
        objective           tau0 + A + E
        squared_path_norm   (tau0 + A) / lambda + K Lambda
        min_penalty         max(D r, A)
        excess_risk         A + E + D T s(2 z T)

    Args:
        activation: A name or a function that meets Assumption 2; see `activation_constants`.
        barron_norm: An upper bound B on the target's Barron norm for that activation.
        dim: The number of inputs, d.
        samples: The number of training rows, M.
        width: The number of neurons before averaging, m.
        delta: The factor that symmetry gains; see the function `delta`. Default: 1, which gives the
            bounds for a plain net.
        noise: The standard deviation of the noise, which must stay below 1. tau0 is its square.
            Default: 0.0.
        failure: The probability, over training sets, with which a bound may fail. Default: 0.05.
        repaired: False uses the printed `C = max(8 gamma C1, 3 C1^2)` and `D = 4 C`. True uses 16
            for the 8 and 5 for the 4, which are what the proofs support: Proposition 2 drops a
            factor of 2, and Proposition 3 uses `(P + 2)^2 <= 4 (P^2 + 1)`, which fails for
            `0 < P < 4/3`. Default: False.

    Example:
        >>> import gequiv as gq
        >>> bounds = gq.theory.BarronBounds(
        ...     "relu", 1.0, dim=2, samples=10_000, width=100, delta=0.25, noise=0.1
        ... )
        >>> round(bounds.min_penalty, 4), round(bounds.excess_risk().total, 1)
        (1.4457, 98.1)
    """

    activation: Activation
    barron_norm: float
    dim: int
    samples: int
    width: int
    _: KW_ONLY
    delta: float = 1.0
    noise: float = 0.0
    failure: float = 0.05
    repaired: bool = False

    def __post_init__(self) -> None:
        activation_constants(self.activation)
        for name in ("barron_norm", "delta", "noise", "failure"):
            object.__setattr__(self, name, non_negative(name, getattr(self, name)))
        for name in ("dim", "samples", "width"):
            whole_number(name, getattr(self, name))
        if self.barron_norm > _MAX_NORM:
            raise LimitError(f"barron_norm may be up to {_MAX_NORM:g}. Scale the outputs down.")
        if self.delta > 1:
            raise InputError(f"delta is at most 1: pass min(1, {self.delta}).")
        if self.noise >= 1:
            raise InputError(
                f"Assumption 3 needs noise below 1, and its deviation is {self.noise}. Divide the "
                "outputs, and so barron_norm, by the largest value that the noise can take."
            )
        if not 0 < self.failure < 1:
            raise InputError(f"failure is a probability between 0 and 1, not {self.failure}.")

    @property
    def constants(self) -> dict[str, float]:
        """The paper's constants, by the keys "C1", "C_sigma", "D_sigma", "Lambda_f" and "R_f"."""
        sigma = activation_constants(self.activation)
        contraction, square = (16, 5) if self.repaired else (8, 4)
        c1 = sigma.kappa * (self.barron_norm + 1) + 1
        c_sigma = max(contraction * sigma.gamma * c1, 3 * c1**2)
        lambda_f = self._confidence(_ZETA * (math.sqrt(2) * self.barron_norm + 1) ** 2) + 2
        return {
            "C1": c1,
            "C_sigma": c_sigma,
            "D_sigma": square * c_sigma,
            "Lambda_f": lambda_f,
            "R_f": 1 + self._budget * lambda_f,
        }

    @property
    def min_penalty(self) -> float:
        """The least penalty that Theorem 2 covers (Eq. 27). It shrinks a fit almost to zero."""
        return max(self._estimation_penalty, self.approximation().total)

    def approximation(self) -> Bound:
        """Theorem 1's bound on the squared error of some net of this width with `P^2 <= 2 B^2`.

        It is `3 kappa^2 delta B^2 / m`. With `delta=1` this is Corollary 1.
        """
        size = self.output(self.barron_norm).total
        return Bound({"approximation": 3 * self.delta * size**2 / self.width})

    def output(self, norm: float) -> Bound:
        """Lemma 4's bound on `|f(x)|`, where `norm` is a net's path norm or a Barron norm."""
        kappa = activation_constants(self.activation).kappa
        return Bound({"output": kappa * non_negative("norm", norm)})

    def rademacher(self, radius: float) -> Bound:
        """Proposition 1's bound on the Rademacher complexity of the nets with `P <= radius`."""
        gamma = activation_constants(self.activation).gamma
        return Bound({"complexity": 4 * gamma * non_negative("radius", radius) * self._rate})

    def uniform_gap(self, radius: float) -> Bound:
        """Proposition 2's bound on `|risk - training error|` for all nets with `P <= radius`.

        The radius must be fixed before the rows are drawn.
        """
        scale = self.constants["C_sigma"] * (non_negative("radius", radius) + 1) ** 2
        return Bound({"complexity": scale * self._rate, "confidence": scale * self._deviation(1)})

    def gap(self, path_norm: float) -> Bound:
        """Proposition 3's bound on `|risk - training error|` for any net, from its `path_norm`."""
        path_norm = non_negative("path_norm", path_norm)
        scale = self.constants["D_sigma"] * (path_norm**2 + 1)
        deviation = self._deviation(_ZETA * (path_norm + 1) ** 2)
        return Bound({"complexity": scale * self._rate, "confidence": scale * deviation})

    def objective(self, penalty: float | None = None) -> Bound:
        """Proposition 4's bound on the least `training error + penalty (P^2 + 1)` (Eq. 25).

        `penalty` defaults to `min_penalty`. One that is too small for the proposition raises an
        `InputError`.
        """
        penalty = self._admitted(penalty, self._estimation_penalty, "Proposition 4")
        constants = self.constants
        spread = (constants["Lambda_f"] - 2) / math.sqrt(self.samples)
        return Bound(
            {
                "noise": self.noise**2,
                **self.approximation().terms,
                "penalty": 2 * penalty * self._budget,
                "estimation": constants["D_sigma"] * self._budget * spread,
            }
        )

    def squared_path_norm(self, penalty: float | None = None) -> Bound:
        """Proposition 4's bound on `P^2` of the net that minimises the objective (Eq. 26).

        `penalty` is as for `objective`.
        """
        penalty = self._admitted(penalty, self._estimation_penalty, "Proposition 4")
        risk = self.noise**2 + self.approximation().total
        return Bound({"risk": risk / penalty, "norm": self.constants["R_f"] - 1})

    def excess_risk(self, penalty: float | None = None) -> Bound:
        """Theorem 2's bound on the mean squared difference between the target and a fit (Eq. 28).

        The fit is the net that minimises the objective with this `penalty`, which defaults to
        `min_penalty`. A smaller one raises an `InputError`.

        With noise, the bound does not tend to 0 at `min_penalty`, where `tau0 / penalty` grows as
        `sqrt(M)`. A penalty in proportion to `M^(-1/4)` gives the best rate, which is `M^(-1/4)`.
        """
        penalty = self._admitted(penalty, self.min_penalty, "Theorem 2")
        terms = self.objective(penalty).terms
        radius = self.constants["R_f"] + terms.pop("noise") / penalty + 1
        deviation = self._deviation(2 * _ZETA * radius)
        return Bound({**terms, "confidence": self.constants["D_sigma"] * radius * deviation})

    @property
    def _rate(self) -> float:
        return math.sqrt(math.log(2 * self.dim + 2) / self.samples)

    @property
    def _budget(self) -> float:
        """P^2 + 1 of the net that Theorem 1 provides."""
        return 2 * self.barron_norm**2 + 1

    @property
    def _estimation_penalty(self) -> float:
        return self.constants["D_sigma"] * self._rate

    def _confidence(self, events: float) -> float:
        return math.sqrt(2 * math.log(2 * events / self.failure))

    def _deviation(self, events: float) -> float:
        return self._confidence(events) / math.sqrt(self.samples)

    def _admitted(self, penalty: float | None, least: float, result: str) -> float:
        if penalty is None:
            return self.min_penalty
        # The activation's constants are good to six digits, and a sweep rounds its penalty to them.
        if non_negative("penalty", penalty) < least * (1 - 1e-5):
            raise InputError(
                f"{result} needs a penalty of at least {least:.6g} (Eq. 27), and this one is "
                f"{penalty:.6g}. Proposition 3 holds for any penalty."
            )
        return float(penalty)


def theory_penalty(
    activation: Activation, barron_norm: float, dim: int, samples: int, width: int
) -> float:
    """Eq. 27 with the printed constants and delta = 1: what `penalty = "theory"` means.

    The width matters only below sqrt(samples) / 4. Show `THEORY_PENALTY_WARNING` wherever it is
    used.

    >>> round(theory_penalty("relu", 1.0, dim=2, samples=10_000, width=100), 4)
    1.4457
    """
    return BarronBounds(activation, barron_norm, dim, samples, width).min_penalty
