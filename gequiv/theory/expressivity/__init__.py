"""What equivariance costs a two-layer ReLU net, and how width pays for it.

Theorem numbers are those of "Drawback of Enforcing Equivariance and its Compensation via the Lens
of Expressive Power". A GN is any net, a GEN one whose function is equivariant, and a LEN one whose
every layer is.
"""

from gequiv.theory.expressivity.architectures import (
    LENArchitecture,
    LENFit,
    len_architectures,
    search_len,
)
from gequiv.theory.expressivity.classification import NetClass, classify_net
from gequiv.theory.expressivity.gens import GENFit, search_gen
from gequiv.theory.expressivity.hyperplanes import boundary_hyperplanes, width_lower_bound
from gequiv.theory.expressivity.layerwise import is_admitted, symmetric_channels
from gequiv.theory.expressivity.lifts import lift, merge_orbits, to_len
from gequiv.theory.expressivity.models import lift_mlp, to_model, to_relu_net
from gequiv.theory.expressivity.net import ReluNet
from gequiv.theory.expressivity.normal import NormalForm, normal_form

__all__ = [
    "GENFit",
    "LENArchitecture",
    "LENFit",
    "NetClass",
    "NormalForm",
    "ReluNet",
    "boundary_hyperplanes",
    "classify_net",
    "is_admitted",
    "len_architectures",
    "lift",
    "lift_mlp",
    "merge_orbits",
    "normal_form",
    "search_gen",
    "search_len",
    "symmetric_channels",
    "to_len",
    "to_model",
    "to_relu_net",
    "width_lower_bound",
]
