"""Learning guarantees for group-invariant Barron functions: constants, estimators and bounds."""

from gequiv.data.synthetic.barron import BarronMeasure, BarronTarget
from gequiv.data.synthetic.domains import Domain
from gequiv.theory.barron.bounds import BarronBounds, Bound
from gequiv.theory.barron.constants import ActivationConstants, activation_constants
from gequiv.theory.barron.estimates import Estimate
from gequiv.theory.barron.factor import Delta, delta
from gequiv.theory.barron.guarantees import Guarantee, guarantee
from gequiv.theory.barron.rademacher import Rademacher, rademacher_complexity
from gequiv.theory.barron.sampling import sample_network, sampling_error
from gequiv.theory.barron.supports import disjoint_bias, subcube_images

__all__ = [
    "ActivationConstants",
    "BarronBounds",
    "BarronMeasure",
    "BarronTarget",
    "Bound",
    "Delta",
    "Domain",
    "Estimate",
    "Guarantee",
    "Rademacher",
    "activation_constants",
    "delta",
    "disjoint_bias",
    "guarantee",
    "rademacher_complexity",
    "sample_network",
    "sampling_error",
    "subcube_images",
]
