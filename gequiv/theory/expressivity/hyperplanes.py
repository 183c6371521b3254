"""Where a net bends (Theorem 4.2), and the width that symmetric bends cost (Theorem 4.3)."""

import numpy as np

from gequiv.errors import InputError, suggest
from gequiv.groups.group import Rep
from gequiv.groups.orbits import orbit_labels
from gequiv.theory.expressivity.geometry.channels import Channels, Planes, group_planes
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame, output_units
from gequiv.theory.expressivity.geometry.points import closure, firsts, match, row_norms
from gequiv.theory.expressivity.net import ReluNet, require_net


def boundary_hyperplanes(
    net: ReluNet, *, closed_under: Rep | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The hyperplanes `normal . x + offset = 0` across which a net's slope changes (Theorem 4.2).

    Use it to see where a net bends. A hyperplane is a boundary if the sum of `|alpha_i| beta_i`
    over its neurons is not zero, so neurons that cancel, such as `relu(t) - relu(-t)`, give none.
    Both "the same hyperplane" and "zero" are judged at `net.tolerance`.

    Args:
        net: The `ReluNet` to inspect.
        closed_under: An input representation, to add the hyperplanes' images under its group. An
            equivariant net has them all already. Default: no images are added.

    Returns:
        (N, inputs) unit normals whose first non-zero entry is positive, and (N,) offsets, in the
        order of their first neurons. Added images come last.

    Example:
        >>> import gequiv as gq
        >>> net = gq.theory.ReluNet([[1, 0], [-2, 0], [0, -2]], [2, -1, 1], bias=[0, 0, 6])
        >>> gq.theory.boundary_hyperplanes(net)
        (array([[0., 1.]]), array([-3.]))
    """
    if closed_under is None:
        require_net(net)
        channels = Channels(net)
        chosen = _boundary_channels(channels)
        return _oriented(channels.normals[chosen], channels.offsets[chosen], net.tolerance)
    frame = OrthogonalFrame(net, closed_under, None)
    channels, keys = _closed_keys(frame)
    normals, offsets = channels.decode(keys[firsts(_plane_labels(keys, net.tolerance))])
    return _oriented(normals @ frame.inputs.forward.T, offsets, net.tolerance)


def width_lower_bound(net: ReluNet, rep_in: Rep, kind: str = "GEN") -> int:
    """The fewest neurons with which a net of some kind can bend wherever `net` does.

    Use it to see what a symmetry costs in width. The bounds hold for any output representation.
    They leave out the neurons that a linear part may need.

    Args:
        net: The `ReluNet` whose boundary hyperplanes are to be matched.
        rep_in: The action on its inputs.
        kind: "GN", any net, needs a neuron for each boundary hyperplane. "GEN", an equivariant net,
            needs one for each of their images too. "LEN", whose every layer is equivariant, needs
            two on a hyperplane that some element turns over. Default: "GEN".

    Returns:
        The number of neurons.

    Example:
        >>> import gequiv as gq
        >>> klein = gq.Rep.from_matrices([[[0, 1], [1, 0]], [[-1, 0], [0, -1]]])
        >>> net = gq.theory.ReluNet([[1, 0]], [1])
        >>> [gq.theory.width_lower_bound(net, klein, kind) for kind in ("GN", "GEN", "LEN")]
        [1, 2, 4]
    """
    if kind not in ("GN", "GEN", "LEN"):
        raise InputError(f"Unknown kind {kind!r}. {suggest(kind, ['GN', 'GEN', 'LEN'])}")
    frame = OrthogonalFrame(net, rep_in, None)
    if kind == "GN":
        return len(_boundary_channels(Channels(frame.net)))
    keys = _closed_keys(frame)[1]
    planes = _plane_labels(keys, net.tolerance)
    if kind == "GEN" or not len(keys):
        return len(firsts(planes))
    labels = match(keys, frame.inputs.plus_invariants(1), net.tolerance)
    leaders = firsts(labels[0])
    orbits = orbit_labels(labels[1:, leaders])
    # Two orbits of channels may be the two sides of one orbit of hyperplanes; either will do.
    lowest_plane = np.full(orbits.max() + 1, len(keys))
    np.minimum.at(lowest_plane, orbits, planes[leaders])
    return int(np.bincount(orbits)[firsts(lowest_plane)].sum())


def planes_of(channels: Channels) -> Planes:
    """A net's channels grouped by hyperplane, with each output in its own unit."""
    weights = channels.weights / output_units(channels.weights)
    return group_planes(channels.keys, weights, channels.tolerance)


def _boundary_channels(channels: Channels) -> np.ndarray:
    planes = planes_of(channels)
    return firsts(planes.labels)[planes.is_boundary]


def _closed_keys(frame: OrthogonalFrame) -> tuple[Channels, np.ndarray]:
    channels = Channels(frame.net)
    keys = channels.keys[_boundary_channels(channels)]
    return channels, closure(keys, frame.inputs.plus_invariants(1), channels.tolerance)


def _plane_labels(keys: np.ndarray, tolerance: float) -> np.ndarray:
    return group_planes(keys, np.ones((len(keys), 1)), tolerance).labels


def _oriented(
    normals: np.ndarray, offsets: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals that start with a positive entry. Rounding noise must not decide the sign."""
    noise = tolerance / 2 * row_norms(normals)[:, None] / normals.shape[1] ** 0.5
    started = np.logical_or.accumulate(np.abs(normals) > noise, axis=1)
    normals = np.where(started, normals, 0)
    scales = row_norms(normals) * np.sign(normals[np.arange(len(normals)), started.argmax(axis=1)])
    return normals / scales[:, None] + 0.0, offsets / scales + 0.0
