"""Coordinates in which the input and output representations are orthogonal.

There the group keeps lengths and angles, so a tolerance means the same all along an orbit.
"""

import numpy as np

from gequiv.errors import InputError
from gequiv.groups.generators import Generators
from gequiv.groups.group import Rep, require_real
from gequiv.theory.expressivity.net import ReluNet, require_net


class Axes:
    """One representation's orthogonal coordinates: `x @ forward`, undone by `@ backward`."""

    def __init__(self, rep: Rep, tolerance: float) -> None:
        self.action = rep.generators
        self.forward = self.backward = Generators.identity(1, rep.dim).matrices[0]
        if not rep.is_orthogonal:
            matrices = rep.matrices().reshape(-1, rep.dim)
            self.forward = np.linalg.cholesky(matrices.T @ matrices / rep.group.order)
            self.backward = np.linalg.inv(self.forward)
            rough = self.forward.T @ rep.generator_matrices() @ self.backward.T
            self.action = Generators(rough)
            error = np.abs(rough @ rough.mT - np.eye(rep.dim)).max()
            if error > min(tolerance, 1e-8) / 4:
                raise InputError(
                    f"{rep!r} is so far from orthogonal that its matrices are accurate only to "
                    f"{error:.1g}, too little for a tolerance of {tolerance:.1g}. Change to a "
                    "basis in which they are nearer to orthogonal."
                )

    def plus_invariants(self, count: int) -> Generators:
        """The action with `count` invariant coordinates appended."""
        return Generators.direct_sum([self.action, Generators.identity(len(self.action), count)])


class OrthogonalFrame:
    """A net and its symmetry. `net` is the given net in the orthogonal coordinates."""

    def __init__(self, net: ReluNet, rep_in: Rep, rep_out: Rep | None) -> None:
        require_net(net)
        self.rep_out = fitting_output(net.alpha.shape[1], net.beta.shape[1], rep_in, rep_out)
        self.inputs = Axes(rep_in, net.tolerance)
        self.outputs = Axes(self.rep_out, net.tolerance)
        self.net = _transformed(net, self.inputs.backward, self.outputs.forward)

    def restore(self, net: ReluNet) -> ReluNet:
        """A net in the orthogonal coordinates, in the user's."""
        return _transformed(net, self.inputs.forward, self.outputs.backward)


def _transformed(net: ReluNet, before: np.ndarray, after: np.ndarray) -> ReluNet:
    """The net `x -> net(x @ before) @ after`."""
    alpha, beta, output_bias = net.alpha @ before.T, net.beta @ after, net.output_bias @ after
    return ReluNet(alpha, beta, net.bias, output_bias, tolerance=net.tolerance)


def fitting_output(inputs: int, outputs: int, rep_in: Rep, rep_out: Rep | None) -> Rep:
    """`rep_out`, or invariant outputs for None, once both are seen to fit these sizes."""
    require_real(rep_in)
    rep_out = rep_in.group.trivial(outputs) if rep_out is None else rep_out
    require_real(rep_in, rep_out)
    for side, rep, size in [("in", rep_in, inputs), ("out", rep_out, outputs)]:
        if rep.dim != size:
            raise InputError(
                f"The {side}put representation acts on {rep.dim} features, but there are {size} "
                f"{side}puts. Give the action on the {side}puts."
            )
    return rep_out


def output_units(weights: np.ndarray, action: Generators | None = None) -> np.ndarray:
    """(outputs,): the size of each output's weights, shared by the outputs that `action` mixes.

    Comparing in these units keeps a large output from hiding a fault in a small one.
    """
    units = np.abs(weights).max(axis=0, initial=0.0)
    for mixed in action.components() if action else []:
        units[mixed] = units[mixed].max()
    return np.where(units > 0, units, 1)
