"""The three nested classes of net: general, equivariant, and equivariant in every layer."""

from dataclasses import dataclass, field
from typing import Literal

from gequiv.groups.group import Rep
from gequiv.theory.expressivity.geometry.equivariance import why_not_equivariant
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame
from gequiv.theory.expressivity.net import ReluNet
from gequiv.theory.expressivity.neurons import PermutedNeurons


@dataclass(frozen=True)
class NetClass:
    """The class that a net belongs to, as `classify_net` returns it.

    Read `kind` for the verdict, and `reason` to see which weights keep the net out of the next
    class. For a LEN, `hidden` is the action on its neurons.

    Attributes:
        kind: "LEN" if every layer is equivariant, "GEN" if only the function is, else "GN".
        reason: Why the net is not in the next class. None for a LEN.

    Example:
        >>> import gequiv as gq
        >>> swap = gq.Rep.from_permutations([[1, 0]])
        >>> verdict = gq.theory.classify_net(gq.theory.ReluNet([[1, 0], [0, 1]], [1, 1]), swap)
        >>> verdict.kind, verdict.reason, verdict.hidden == swap
        ('LEN', None, True)
    """

    kind: Literal["GN", "GEN", "LEN"]
    reason: str | None
    _neurons: PermutedNeurons | None = field(default=None, repr=False, compare=False)

    @property
    def hidden(self) -> Rep | None:
        """A LEN's action on its neurons, in their order; `hidden.orbits()` lists their orbits.

        It permutes them, with positive factors if they differ in scale. It is None if the net is
        not a LEN, or has no neurons.
        """
        return self._neurons.hidden() if self._neurons else None


def classify_net(net: ReluNet, rep_in: Rep, rep_out: Rep | None = None) -> NetClass:
    """The narrowest of the classes GN, GEN and LEN that a net belongs to.

    Use it to learn whether a net is equivariant (a GEN), and whether each of its layers is too
    (a LEN). The verdict comes from the weights alone, at `net.tolerance`. It covers all of space,
    not a sample of it, so a net that is invariant only where its data lie is a GN.

    Args:
        net: The `ReluNet` to classify.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.

    Returns:
        A `NetClass`, with the `kind` and the `reason` that the net is not in the next class.

    Example:
        >>> import gequiv as gq
        >>> flip = gq.Rep.from_matrices([[[-1]]])
        >>> nets = [([[1]], [1]), ([[1], [1], [-1]], [1, 2, 3]), ([[1], [-3]], [3, 1])]
        >>> [gq.theory.classify_net(gq.theory.ReluNet(*net), flip).kind for net in nets]
        ['GN', 'GEN', 'LEN']
    """
    frame = OrthogonalFrame(net, rep_in, rep_out)
    if reason := why_not_equivariant(frame):
        return NetClass("GN", reason)
    neurons = PermutedNeurons(frame)
    if neurons.reason:
        return NetClass("GEN", neurons.reason)
    return NetClass("LEN", None, neurons if net.width else None)
