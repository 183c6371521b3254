"""Ways to turn a net into a LEN: the lift, its merged form, and Theorem 6.2's rewrite."""

import numpy as np

from gequiv.errors import InputError
from gequiv.groups.group import Rep
from gequiv.groups.limits import require_entries
from gequiv.groups.orbits import orbit_labels
from gequiv.theory.expressivity.geometry import points
from gequiv.theory.expressivity.geometry.channels import Channels
from gequiv.theory.expressivity.geometry.equivariance import why_not_equivariant
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame, output_units
from gequiv.theory.expressivity.hyperplanes import planes_of
from gequiv.theory.expressivity.net import ReluNet


def lift(net: ReluNet, rep_in: Rep, rep_out: Rep | None = None) -> ReluNet:
    """The group average of any net, as a LEN that has a copy of each neuron for each element.

    Use it to make a net equivariant. The result computes the mean of `phi(g)^-1 net(rho(g) x)`,
    where rho is `rep_in` and phi is `rep_out`. An equivariant net keeps its function. For any
    other, the squared error on an equivariant target cannot rise if the inputs' distribution is
    symmetric and `rep_out` is orthogonal (Theorem 6.3).

    Args:
        net: The `ReluNet` to average.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.

    Returns:
        A `ReluNet` that is `|G|` times as wide. Neuron i becomes neurons `i |G|` to
        `(i + 1) |G| - 1`, on which `G.regular()` acts.

    Raises:
        LimitError: If the group is too large to list, or the result too large to hold.

    Example:
        >>> import gequiv as gq
        >>> lifted = gq.theory.lift(gq.theory.ReluNet([[1, 0]], [1]), gq.groups.plane_rotations(4))
        >>> lifted.width, lifted([1.0, -3.0])
        (4, array([1.]))
    """
    frame = OrthogonalFrame(net, rep_in, rep_out)
    rep_out = frame.rep_out
    order = rep_in.group.listing.order
    advice = "Use a narrower net, or a subgroup: rep.restrict(H)."
    require_entries(order * (net.alpha.size + net.beta.size), "The lift", advice)
    return ReluNet(
        rep_in.dual().orbit(net.alpha).reshape(-1, rep_in.dim),
        rep_out.orbit(net.beta).reshape(-1, rep_out.dim) / order,
        np.repeat(net.bias, order),
        points.invariant_part(frame.net.output_bias, frame.outputs.action) @ frame.outputs.backward,
        tolerance=net.tolerance,
    )


def merge_orbits(net: ReluNet, rep_in: Rep, rep_out: Rep | None = None) -> ReluNet:
    """The function of `lift` as a LEN with no two channel vectors in one direction (Lemma 6.1).

    Use it for a group average with fewer neurons than `lift` gives. Orbits that coincide are
    merged, and one whose channel vector has the stabiliser H keeps `|G| / |H|` neurons. Orbits that
    sum to zero are dropped, and constant neurons join the output bias. The group is never listed if
    the representations are orthogonal, so it may be huge if the orbits are short.

    Args:
        net: The `ReluNet` to average.
        rep_in: The action on its inputs.
        rep_out: The action on its outputs. Default: they are invariant.

    Returns:
        A `ReluNet` that computes the group average of `net`.

    Example:
        >>> import gequiv as gq
        >>> net = gq.theory.ReluNet([[1, 0, 0], [0, 2, 0]], [1, 1])
        >>> rep = gq.groups.symmetric(3).natural()
        >>> gq.theory.lift(net, rep).width, gq.theory.merge_orbits(net, rep).width
        (12, 3)
    """
    frame = OrthogonalFrame(net, rep_in, rep_out)
    channels = Channels(frame.net)
    alpha, beta, bias = _merged(frame, channels, np.ones(len(channels.keys), bool))
    constant = points.invariant_part(channels.constant, frame.outputs.action)
    return frame.restore(ReluNet(alpha, beta, bias, constant, tolerance=net.tolerance))


def to_len(net: ReluNet, rep_in: Rep) -> ReluNet:
    """An invariant net as a LEN with the same function and at most twice the width (Theorem 6.2).

    Use it when a net's function is invariant but its layers are not equivariant. `merge_orbits`
    alone can be far wider, because it keeps the orbits of neurons that cancel; here those become
    one invariant linear map. No such bound holds for outputs that move with the group: use
    `merge_orbits` for them.

    Args:
        net: A `ReluNet` whose outputs are invariant.
        rep_in: The action on its inputs.

    Returns:
        A `ReluNet` whose channel vectors the group permutes. With N boundary hyperplanes, its width
        is at most `net.width + N`. The hyperplanes take at most 2N neurons, and the linear map two
        for each unit of its rank, which is at most `(net.width - N) / 2`.

    Raises:
        InputError: If the net is not invariant on all of space. The message says why.

    Example:
        >>> import gequiv as gq
        >>> rep = gq.groups.symmetric(3).natural()
        >>> alpha = [[1, 2, 4], [-1, -2, -4], [0, -1, -3], [0, 1, 3]]
        >>> total = gq.theory.ReluNet(alpha, [1, -1, 1, -1])  # the sum of the three inputs
        >>> gq.theory.merge_orbits(total, rep).width, gq.theory.to_len(total, rep).width
        (24, 2)
    """
    frame = OrthogonalFrame(net, rep_in, None)
    if reason := why_not_equivariant(frame):
        raise InputError(
            f"The net is not invariant, so no LEN has its function. {reason} merge_orbits gives "
            "the LEN of its group average. If the gap is only rounding, build the ReluNet with a "
            "larger tolerance=."
        )
    channels = Channels(frame.net)
    planes = planes_of(channels)
    bent = planes.is_boundary[planes.labels]
    alpha, beta, bias = _merged(frame, channels, bent)
    normals, weights = _invariant_slope(frame, channels, ~bent, int((~planes.is_boundary).sum()))
    result = ReluNet(
        np.vstack([alpha, normals, -normals]),
        np.vstack([beta, weights, -weights]),
        np.r_[bias, np.zeros(2 * len(normals))],
        channels.constant + channels.offsets[~bent] @ channels.weights[~bent] / 2,
        tolerance=net.tolerance,
    )
    return frame.restore(result)


def _merged(
    frame: OrthogonalFrame, channels: Channels, chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """alpha, beta and bias of the chosen channels' group average, a neuron to each direction."""
    if not chosen.any():
        return channels.normals[chosen], channels.weights[chosen], channels.offsets[chosen]
    action = frame.inputs.plus_invariants(1)
    tolerance = channels.tolerance
    keys = points.closure(channels.keys[chosen], action, tolerance)
    labels = points.match(keys, action, tolerance)
    perms = labels[1:, points.firsts(labels[0])]
    count = perms.shape[1]
    orbits = orbit_labels(perms)
    keys = points.sums_by(labels[0], keys, count) / np.bincount(labels[0])[:, None]
    normals, offsets = channels.decode(keys)
    alpha = points.symmetrized(normals, perms, frame.inputs.action)

    units = output_units(channels.weights, frame.outputs.action)
    weights = channels.weights[chosen] / units
    homes = labels[0, : chosen.sum()]
    beta = points.symmetrized(points.sums_by(homes, weights, count), perms, frame.outputs.action)
    terms = points.orbit_means(orbits, points.sums_by(homes, points.row_norms(weights), count))
    order = points.orbit_order(perms)
    kept = order[(points.orbit_means(orbits, points.row_norms(beta)) > tolerance * terms)[order]]
    return alpha[kept], beta[kept] * units, points.orbit_means(orbits, offsets)[kept]


def _invariant_slope(
    frame: OrthogonalFrame, channels: Channels, flat: np.ndarray, max_rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fixed normals and weights with `x @ normals.T @ weights` the `flat` channels' mean slope."""
    units = output_units(channels.weights[flat])
    weights = channels.weights[flat] / units
    action = frame.inputs.action
    slope = [points.invariant_part(row, action) for row in weights.T @ channels.normals[flat] / 2]
    _, values, directions = np.linalg.svd(slope, full_matrices=False)
    rank = min(max_rank, (values > channels.tolerance * points.row_norms(weights).sum() / 2).sum())
    # A small singular value's vector is only roughly fixed, so it is averaged once more.
    fixed = [points.invariant_part(row, action) for row in directions[:rank]]
    normals = np.reshape(fixed, (rank, action.dim))
    return normals, normals @ np.transpose(slope) * units
