"""The constructions, estimators and bounds of two papers on symmetric two-layer nets.

The first paper asks what a symmetry buys: Yahong Yang and Wei Zhu, "Statistical Learning Guarantees
for Group-Invariant Barron Functions", arXiv:2509.23474. Its tools cover nets with one invariant
output, averaged over the group G. Such a net f and its path norm P are::

    f(x) = 1/m sum_i a_i mean_g sigma(w_i . g x + b_i)
    P^2  = 1/m sum_i a_i^2 (||w_i||_1 + |b_i| + 1)^2

- `BarronMeasure`, `BarronTarget` and `Domain` make targets of known norm, and `barron_norm`
  estimates the norm of any other.
- `delta`, `delta_supremum`, `disjoint_bias` and `subcube_images` say how much averaging lowers the
  approximation error. `sample_network` and `sampling_error` measure it.
- `BarronBounds` has the bounds as formulas, and `guarantee` applies them to a trained model.
  `activation_constants`, `rademacher_complexity` and `expected_rademacher_complexity` compute the
  quantities that they rest on.

The second asks what a symmetry costs: Yuzhu Chen, Tian Qin, Xinmei Tian, Fengxiang He and Dacheng
Tao, "Drawback of Enforcing Equivariance and its Compensation via the Lens of Expressive Power",
arXiv:2512.09673. It sorts two-layer ReLU nets into three nested classes. A GN is any net, a GEN is
one whose function is equivariant, and a LEN is one whose every layer is.

- `ReluNet` holds such a net, and `to_relu_net` and `to_model` convert from and to the layers.
- `classify_net`, `boundary_hyperplanes`, `width_lower_bound` and `is_admitted` inspect one.
- `to_len`, `lift`, `lift_mlp`, `merge_orbits`, `symmetric_channels` and `normal_form` rewrite it.
- `len_architectures`, `search_len` and `search_gen` look for the best net of a given width.

The numbers of theorems, lemmas and equations in a tool's docstring are those of its paper. All the
tools take real representations only.

Example:
    >>> import gequiv as gq
    >>> mirror = gq.groups.sign_flips(1).natural()
    >>> ramp = gq.theory.ReluNet([[1]], [1])
    >>> [gq.theory.classify_net(net, mirror).kind for net in (ramp, gq.theory.lift(ramp, mirror))]
    ['GN', 'LEN']
"""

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
from gequiv.theory.expressivity.architectures import (
    LENArchitecture,
    LENFit,
    len_architectures,
    search_len,
)
from gequiv.theory.expressivity.classification import NetClass, classify_net
from gequiv.theory.expressivity.gens import GENFit, search_gen
from gequiv.theory.expressivity.hyperplanes import boundary_hyperplanes, width_lower_bound
from gequiv.theory.expressivity.lifts import lift, merge_orbits, to_len
from gequiv.theory.expressivity.models import lift_mlp, to_model, to_relu_net
from gequiv.theory.expressivity.net import ReluNet
from gequiv.theory.expressivity.neurons import is_admitted, symmetric_channels
from gequiv.theory.expressivity.normal import NormalForm, normal_form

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
    "GENFit",
    "Guarantee",
    "LENArchitecture",
    "LENFit",
    "NetClass",
    "NormalForm",
    "Rademacher",
    "ReluNet",
    "activation_constants",
    "barron_norm",
    "boundary_hyperplanes",
    "classify_net",
    "delta",
    "delta_supremum",
    "disjoint_bias",
    "expected_rademacher_complexity",
    "guarantee",
    "is_admitted",
    "len_architectures",
    "lift",
    "lift_mlp",
    "merge_orbits",
    "normal_form",
    "rademacher_complexity",
    "sample_network",
    "sampling_error",
    "search_gen",
    "search_len",
    "subcube_images",
    "symmetric_channels",
    "to_len",
    "to_model",
    "to_relu_net",
    "width_lower_bound",
]
