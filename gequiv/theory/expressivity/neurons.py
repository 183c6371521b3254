"""Whether each layer of a net is equivariant, and for which hidden representation.

Scaling a neuron's inputs by c > 0 and its outputs by 1 / c changes nothing. With that freedom
taken out, a net is a LEN just when the group permutes its neurons, counted with their repeats.
"""

import numpy as np

from gequiv.errors import InputError, LimitError
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep, require_real
from gequiv.groups.orbits import orbit_labels
from gequiv.theory.expressivity.geometry.channels import Channels
from gequiv.theory.expressivity.geometry.equivariance import beyond, why_not_fixed
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame, output_units
from gequiv.theory.expressivity.geometry.points import (
    firsts,
    invariant_part,
    match,
    orbit_means,
    row_norms,
    symmetrized,
    unit_rows,
)
from gequiv.theory.expressivity.net import ReluNet

MAX_SCALE_RATIO = 1e12


def is_admitted(rep: Rep) -> bool:
    """Whether ReLU commutes with a representation, so that it can be a LEN's hidden one.

    Use it to check a hidden representation before building a ReLU net on it.

    Args:
        rep: A real representation.

    Returns:
        True if every matrix is a permutation with positive factors, as Lemma 4.4 requires.

    Example:
        >>> import gequiv as gq
        >>> G = gq.groups.symmetric(3)
        >>> gq.theory.is_admitted(G.regular()), gq.theory.is_admitted(G.sign())
        (True, False)
        >>> gq.theory.is_admitted(gq.Rep.from_matrices([[[0, 2], [0.5, 0]]]))
        True
    """
    require_real(rep)
    return rep.generators.is_monomial and bool((rep.generators.signs > 0).all())


def symmetric_channels(net: ReluNet, rep_in: Rep, rep_out: Rep | None = None) -> ReluNet:
    """Rescale a LEN's neurons so that the group permutes its channel vectors (Theorem 4.6).

    Use it to make a LEN's symmetry visible in its weights. Each non-zero `beta_i` gets length 1
    (in a norm that the group keeps). With invariant outputs, the `beta_i` of an orbit, which point
    the same way by Lemma 4.5, are therefore equal. Rounding in the weights is averaged away.

    Args:
        net: A `ReluNet` that is a LEN.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.

    Returns:
        A `ReluNet` with the same function, the same width and the neurons in the same order.

    Raises:
        InputError: If the net is not a LEN. The message says why.

    Example:
        >>> import gequiv as gq
        >>> swap = gq.Rep.from_permutations([[1, 0]])
        >>> gq.theory.symmetric_channels(gq.theory.ReluNet([[2, 0], [0, 1]], [2, 4]), swap).alpha
        array([[4., 0.],
               [0., 4.]])
    """
    neurons = PermutedNeurons(OrthogonalFrame(net, rep_in, rep_out))
    neurons.require_len()
    return neurons.symmetric(neurons.sizes)


class PermutedNeurons:
    """A net's neurons, each divided by its scale, and how the generators permute them.

    Attributes:
        reason: Why the net is not a LEN, or None.
        perms: (generators, width), for a LEN: `alpha[i] @ rho` is `alpha[perm[i]]`.
    """

    def __init__(self, frame: OrthogonalFrame) -> None:
        self.frame = frame
        net = frame.net
        channels = Channels(net, keep_silent=True)
        # A constant neuron is scaled by its bias, and one that reads nothing by its output weight.
        reads = net.alpha.any(axis=1) | (net.bias != 0)
        self.scales = np.abs(net.bias)
        self.scales[channels.neurons] = channels.norms
        sizes = row_norms(net.beta[~reads])
        self.scales[~reads] = 1 / np.where(sizes > 0, sizes, 1)
        self.alpha, self.bias = net.alpha / self.scales[:, None], net.bias / self.scales
        self.beta = net.beta * self.scales[:, None]
        self._units = output_units(self.beta[reads], frame.outputs.action)

        directions = np.column_stack([self.alpha, self.bias])
        directions[channels.neurons] = channels.keys
        weights = self.beta / self._units
        sizes = row_norms(weights)
        keys = np.column_stack(
            [directions, np.log(np.where(sizes > 0, sizes, 1)), unit_rows(weights)]
        )
        action = Generators.direct_sum([frame.inputs.plus_invariants(2), frame.outputs.action])
        labels = match(keys, action, net.tolerance)
        moved_bias = why_not_fixed(frame, channels, net.output_bias, "output bias")
        self.reason = self._unmatched(keys, action, labels) or moved_bias
        # The k-th copy of a neuron goes to the k-th copy of its image, which keeps every relation.
        ranked = np.argsort(labels, axis=1, kind="stable")
        self.perms = ranked[0][np.argsort(ranked[1:], axis=1)]

    @property
    def sizes(self) -> np.ndarray:
        """(width,): the lengths of the output weights, with 1 in place of 0."""
        sizes = row_norms(self.beta)
        return np.where(sizes > 0, sizes, 1)

    def require_len(self) -> None:
        if self.reason:
            raise InputError(
                f"The net is not a LEN. {self.reason} to_len rewrites an invariant net as a LEN, "
                "and merge_orbits gives the LEN of any net's group average."
            )

    def hidden(self) -> Rep:
        """The hidden representation of a LEN that has neurons."""
        orbits = orbit_labels(self.perms)
        ratios = self.scales / self.scales[firsts(orbits)][orbits]
        uneven = orbit_means(orbits, np.abs(ratios - 1) > 2 * self.frame.net.tolerance) > 0
        factors = np.where(uneven, self.scales / self.scales[self.perms], 1)
        if factors.min() < 1 / MAX_SCALE_RATIO:
            raise LimitError(
                f"Neurons of one orbit differ in scale by more than {MAX_SCALE_RATIO:.0e}, which a "
                "representation cannot hold. Even them out first with symmetric_channels."
            )
        return Rep(self.frame.rep_out.group, Generators.from_permutations(self.perms, factors))

    def symmetric(self, scales: np.ndarray) -> ReluNet:
        """A LEN that the group permutes exactly, with each orbit at the mean of its `scales`."""
        frame, net = self.frame, self.frame.net
        output_bias = invariant_part(net.output_bias, frame.outputs.action)
        alpha, beta, bias = self.alpha, self.beta, self.bias
        if net.width:
            orbits = orbit_labels(self.perms)
            scales = orbit_means(orbits, scales)
            alpha = symmetrized(alpha, self.perms, frame.inputs.action) * scales[:, None]
            beta = symmetrized(beta / self._units, self.perms, frame.outputs.action)
            beta = beta * self._units / scales[:, None]
            bias = orbit_means(orbits, bias) * scales
        return frame.restore(ReluNet(alpha, beta, bias, output_bias, tolerance=net.tolerance))

    def _unmatched(self, keys: np.ndarray, action: Generators, labels: np.ndarray) -> str | None:
        copies = np.bincount(labels[0], minlength=labels.size)[labels]
        if (copies == copies[0]).all():
            return None
        absent = copies[1:] == 0
        generator, neuron = np.argwhere(absent if absent.any() else copies[1:] != copies[0])[0]
        if not absent.any():
            return (
                f"Neuron {neuron} occurs {copies[0, neuron]} time(s), but its image under "
                f"generator {generator} occurs {copies[1 + generator, neuron]} time(s)."
            )
        tolerance = self.frame.net.tolerance
        split = self.alpha.shape[1] + 1
        gaps = keys - keys[neuron] @ action.matrices[generator]
        distances = row_norms(gaps[:, :split])
        if distances.min() > tolerance:
            return (
                f"Generator {generator} moves the channel vector of neuron {neuron} to a direction "
                "that no neuron has, so the channel vectors are not closed under the group (to "
                f"the nearest, {beyond(distances.min(), tolerance)})."
            )
        distances = np.where(distances <= tolerance, row_norms(gaps), np.inf)
        return (
            f"Generator {generator} moves the channel vector of neuron {neuron} to that of neuron "
            f"{distances.argmin()}, but their output weights are not aligned in direction and size "
            f"({beyond(distances.min(), tolerance)})."
        )
