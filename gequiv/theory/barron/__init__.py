"""Learning guarantees for group-invariant Barron functions: constants, estimators and bounds."""

from gequiv.datasets.synthetic.barron import BarronMeasure, BarronTarget
from gequiv.datasets.synthetic.domains import Domain
from gequiv.theory.barron.bounds import BarronBounds, Bound
from gequiv.theory.barron.constants import ActivationConstants, activation_constants
from gequiv.theory.barron.estimates import Estimate
from gequiv.theory.barron.factor import Delta, delta
from gequiv.theory.barron.guarantees import Guarantee, guarantee
from gequiv.theory.barron.norm import BarronNorm, barron_norm
from gequiv.theory.barron.rademacher import (
    Rademacher,
    expected_rademacher_complexity,
    rademacher_complexity,
)
from gequiv.theory.barron.sampling import sample_network, sampling_error
from gequiv.theory.barron.supports import disjoint_bias, subcube_images
from gequiv.theory.barron.supremum import DeltaSupremum, delta_supremum

__all__ = [
    "ActivationConstants",
    "BarronBounds",
    "BarronMeasure",
    "BarronNorm",
    "BarronTarget",
    "Bound",
    "Delta",
    "DeltaSupremum",
    "Domain",
    "Estimate",
    "Guarantee",
    "Rademacher",
    "activation_constants",
    "barron_norm",
    "delta",
    "delta_supremum",
    "disjoint_bias",
    "expected_rademacher_complexity",
    "guarantee",
    "rademacher_complexity",
    "sample_network",
    "sampling_error",
    "subcube_images",
]
