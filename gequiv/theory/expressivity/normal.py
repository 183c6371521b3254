"""Lemma 4.5's normal form: an invariant LEN as orbits of neurons with one output direction each."""

from dataclasses import dataclass

import numpy as np

from gequiv.errors import InputError
from gequiv.groups.group import Rep
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame
from gequiv.theory.expressivity.geometry.points import orbit_order
from gequiv.theory.expressivity.net import ReluNet
from gequiv.theory.expressivity.neurons import PermutedNeurons


@dataclass(frozen=True, eq=False)
class NormalForm:
    """An invariant LEN as orbits of neurons, each with one output direction.

    `normal_form` returns one. Use it to read what each orbit k adds to the net's function::

        F(x) = sum_k u_k sum_(i in orbit k) relu(alpha_i . x + b_i) + c

    Attributes:
        net: A `ReluNet` of the same function and width, with the neurons listed orbit by orbit.
        hidden: The action on those neurons, by plain permutations. See `hidden.orbits()`.
        directions: (orbits, outputs) vectors `u_k`, each of length 1, or 0 for an orbit that adds
            nothing to the output.
        permutation: (width,) numbers, which say where each neuron was in the given net.
        scales: (width,) positive factors. The given net's `beta[permutation[i]]` is `scales[i]`
            times its orbit's direction. Its hidden representation takes neuron j to neuron i with
            the factor `scales[j] / scales[i]`, whichever element does so.

    Example:
        >>> import gequiv as gq
        >>> net = gq.theory.ReluNet([[2, 0], [1, 1], [0, 1]], [3, -2, 6])
        >>> form = gq.theory.normal_form(net, gq.Rep.from_permutations([[1, 0]]))
        >>> [orbit.tolist() for orbit in form.hidden.orbits()], form.directions.round(6).tolist()
        ([[0, 1], [2]], [[1.0], [-1.0]])
    """

    net: ReluNet
    hidden: Rep
    directions: np.ndarray
    permutation: np.ndarray
    scales: np.ndarray


def normal_form(net: ReluNet, rep_in: Rep) -> NormalForm:
    """Split an invariant LEN into orbits, their output directions, and a scale for each neuron.

    Use it to compare LENs without the arbitrary scale of each neuron. By Lemma 4.5, neurons of one
    orbit have `|beta_j| beta_i = |beta_i| beta_j`, and the hidden representation is `D^-1 P D`, for
    permutations P and one positive diagonal matrix D. Moving D into the first layer, as
    `symmetric_channels` does, leaves P. Orbits are found from the channel vectors, so two of them
    stay apart even if their output directions are equal.

    Args:
        net: A `ReluNet` that is a LEN with invariant outputs. `to_len` makes one from any invariant
            net.
        rep_in: The action on its inputs.

    Returns:
        A `NormalForm`, with the rewritten net, P, the directions, and the order and scales that
        lead back to `net`.

    Raises:
        InputError: If the net is not such a LEN, or has no neurons.

    Example:
        >>> import gequiv as gq
        >>> net = gq.theory.ReluNet([[2, 0], [1, 1], [0, 1]], [[3, 4], [0, -2], [6, 8]])
        >>> form = gq.theory.normal_form(net, gq.Rep.from_permutations([[1, 0]]))
        >>> form.permutation, form.scales
        (array([0, 2, 1]), array([ 5., 10.,  2.]))
        >>> form.directions
        array([[ 0.6,  0.8],
               [ 0. , -1. ]])
    """
    neurons = PermutedNeurons(OrthogonalFrame(net, rep_in, None))
    neurons.require_len()
    if not net.width:
        raise InputError("The net has no neurons, and so no orbits. Give a net of width 1 or more.")
    even = neurons.symmetric(neurons.sizes)
    order = orbit_order(neurons.perms)
    perms = np.argsort(order)[neurons.perms[:, order]]
    hidden = Rep.from_permutations(perms, group=rep_in.group, check=False)
    alpha, beta, bias = even.alpha[order], even.beta[order], even.bias[order]
    return NormalForm(
        ReluNet(alpha, beta, bias, even.output_bias, tolerance=net.tolerance),
        hidden,
        beta[[orbit[0] for orbit in hidden.orbits()]],
        order,
        (neurons.sizes / neurons.scales)[order],
    )
