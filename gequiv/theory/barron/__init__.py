"""Learning guarantees for group-invariant Barron functions: constants, estimators and bounds."""

from gequiv.data.barron import BarronMeasure, BarronTarget
from gequiv.data.domains import Domain
from gequiv.theory.barron.bounds import BarronBounds, Bound, theory_penalty
from gequiv.theory.barron.constants import ActivationConstants, activation_constants
from gequiv.theory.barron.rademacher import Rademacher, rademacher_complexity
from gequiv.theory.barron.supports import disjoint_bias, subcube_images

__all__ = [
    "ActivationConstants",
    "BarronBounds",
    "BarronMeasure",
    "BarronTarget",
    "Bound",
    "Domain",
    "Rademacher",
    "activation_constants",
    "disjoint_bias",
    "rademacher_complexity",
    "subcube_images",
    "theory_penalty",
]
