"""Whether a net's function is equivariant, decided from its weights."""

import numpy as np

from gequiv.theory.expressivity.geometry.channels import Channels, group_planes
from gequiv.theory.expressivity.geometry.frame import OrthogonalFrame, output_units
from gequiv.theory.expressivity.geometry.points import row_norms


def why_not_equivariant(frame: OrthogonalFrame) -> str | None:
    """A sentence on how the function breaks the symmetry, or None if it does not.

    For each generator, the net minus its transformed copy must have no boundary hyperplane, no
    linear part and no constant part.
    """
    channels = Channels(frame.net)
    weights = channels.weights / output_units(channels.weights, frame.outputs.action)
    slope = channels.normals.T @ weights
    size = row_norms(weights).sum()
    pairs = zip(frame.inputs.action.matrices, frame.outputs.action.matrices, strict=True)
    for generator, (rho, phi) in enumerate(pairs):
        moved = np.column_stack([channels.normals @ rho, channels.keys[:, -1]])
        if reason := _unequal_bends(channels, weights, moved, weights @ phi):
            return f"Generator {generator} {reason}"
        if (gap := np.linalg.norm(rho.T @ slope @ phi - slope)) > channels.tolerance * size:
            return (
                f"Generator {generator} keeps the net's bends, but changes its linear part "
                f"({beyond(gap / size, channels.tolerance)})."
            )
    level = channels.constant + channels.offsets @ channels.weights / 2
    return why_not_fixed(frame, channels, level, "net's constant part")


def why_not_fixed(
    frame: OrthogonalFrame, channels: Channels, value: np.ndarray, name: str
) -> str | None:
    """A sentence on how the group moves an output value, judged against the net's usual outputs."""
    net, action = frame.net, frame.outputs.action
    terms = [net.output_bias, net.bias[:, None] * net.beta, channels.length * channels.weights]
    relative = value / output_units(np.abs(np.vstack(terms)).sum(axis=0, keepdims=True), action)
    for generator, phi in enumerate(action.matrices):
        if (gap := np.abs(relative @ phi - relative).max()) > net.tolerance:
            return f"Generator {generator} changes the {name} ({beyond(gap, net.tolerance)})."
    return None


def _unequal_bends(
    channels: Channels, weights: np.ndarray, moved: np.ndarray, moved_weights: np.ndarray
) -> str | None:
    keys, tolerance = channels.keys, channels.tolerance
    planes = group_planes(np.vstack([keys, moved]), np.vstack([weights, -moved_weights]), tolerance)
    if not planes.is_boundary.any():
        return None
    originals, images = planes.labels.reshape(2, -1)
    bends = group_planes(keys, weights, tolerance)
    bent = bends.is_boundary[bends.labels]
    lost = np.flatnonzero(bent & ~np.isin(images, originals[bent]))
    if len(lost):
        gaps = [
            np.linalg.norm(keys[bent] - side * moved[lost[0]], axis=1).min() for side in (1, -1)
        ]
        return (
            f"moves the boundary hyperplane of neuron {channels.neurons[lost[0]]} to where the net "
            "does not bend, so the hyperplanes are not closed under the group (to the nearest, "
            f"{beyond(min(gaps), tolerance)})."
        )
    worst = planes.imbalance.argmax()
    neuron = channels.neurons[np.flatnonzero(planes.labels == worst)[0] % len(keys)]
    return (
        "permutes the boundary hyperplanes, but changes the jump in slope across that of neuron "
        f"{neuron} ({beyond(planes.imbalance[worst], tolerance)})."
    )


def beyond(gap: float, tolerance: float) -> str:
    """Words for a gap that is too large, from which a user can tell a fault from rounding."""
    return f"a relative gap of {gap:.2g}, against a tolerance of {tolerance:.2g}"
