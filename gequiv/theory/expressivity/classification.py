"""The three nested classes of net: general, equivariant, and equivariant in every layer."""

from dataclasses import dataclass, field
from typing import Literal

from gequiv.groups.group import Rep
from gequiv.theory.expressivity.equivariance import why_not_equivariant
from gequiv.theory.expressivity.frame import Frame
from gequiv.theory.expressivity.layerwise import Neurons
from gequiv.theory.expressivity.net import ReluNet


@dataclass(frozen=True)
class NetClass:
    """What `classify_net` found.

    Attributes:
        kind: "LEN" if every layer is equivariant, "GEN" if only the function is, else "GN".
        reason: Why the net is not in the next class. None for a LEN.
    """

    kind: Literal["GN", "GEN", "LEN"]
    reason: str | None
    _neurons: Neurons | None = field(default=None, repr=False, compare=False)

    @property
    def hidden(self) -> Rep | None:
        """A LEN's action on its neurons, in their order; `hidden.orbits()` lists their orbits.

        It permutes them, with positive factors if they differ in scale. It is None if the net is
        not a LEN, or has no neurons.
        """
        return self._neurons.hidden() if self._neurons else None


def classify_net(net: ReluNet, rep_in: Rep, rep_out: Rep | None = None) -> NetClass:
    """The narrowest class that a net belongs to, from its weights alone, at `net.tolerance`.

    The verdict covers all of space, not a sample of it. `rep_out=None` means invariant outputs.

    >>> import gequiv as gq
    >>> flip = gq.Rep.from_matrices([[[-1]]])
    >>> nets = [([[1]], [1]), ([[1], [1], [-1]], [1, 2, 3]), ([[1], [-3]], [3, 1])]
    >>> [gq.theory.classify_net(gq.theory.ReluNet(*net), flip).kind for net in nets]
    ['GN', 'GEN', 'LEN']
    """
    frame = Frame(net, rep_in, rep_out)
    if reason := why_not_equivariant(frame):
        return NetClass("GN", reason)
    neurons = Neurons(frame)
    if neurons.reason:
        return NetClass("GEN", neurons.reason)
    return NetClass("LEN", None, neurons if net.width else None)
