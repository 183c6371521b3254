"""A search for the best equivariant net of a width, whether or not its layers are equivariant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import whole_number
from gequiv.groups.group import Rep
from gequiv.theory.expressivity.architectures import LENFit, search_len
from gequiv.theory.expressivity.classification import classify_net
from gequiv.theory.expressivity.fitting.layouts import gen_layouts
from gequiv.theory.expressivity.fitting.least_squares import WeightedSample, best_net
from gequiv.theory.expressivity.geometry.frame import fitting_output
from gequiv.theory.expressivity.net import ReluNet

_EXACT = 1e-24  # of the targets' mean square


@dataclass(frozen=True)
class GENFit:
    """The best equivariant net that `search_gen` found, beside the best LEN of that width.

    Compare the two errors to see what it costs to make every layer equivariant.

    Attributes:
        net: The best equivariant `ReluNet`. It may have fewer neurons than were allowed.
        mse: Its mean squared error on the rows.
        best_len: The best `LENFit` that `search_len` finds at that width, whose error is never
            lower. That search is local too, so a gap counts only if `classify_net` finds `net` to
            be no LEN.

    Example:
        >>> import gequiv as gq
        >>> mirror = gq.groups.sign_flips(1).natural()
        >>> fit = gq.theory.search_gen([[-1.0], [2.0]], [1.0, 2.0], mirror, 2, restarts=4)
        >>> fit.net.width, fit.mse < 1e-12, fit.best_len.architecture.orbit_sizes
        (2, True, (2,))
    """

    net: ReluNet
    mse: float
    best_len: LENFit


def search_gen(
    x: ArrayLike,
    y: ArrayLike,
    rep_in: Rep,
    width: int,
    rep_out: Rep | None = None,
    *,
    use_bias: bool = False,
    weights: ArrayLike | None = None,
    restarts: int = 32,
    steps: int = 100,
    seed: int = 0,
) -> GENFit:
    """The best least-squares fit found among equivariant ReLU nets of up to a given width.

    Use it to learn whether a small net that is equivariant only as a whole beats every LEN. Such a
    net, a GEN, has `F(rho(g) x) = phi(g) F(x)` for all x. It has one or two neurons on each
    hyperplane of some orbits, and pairs of neurons that cancel to a linear map. The search lists
    every such layout of up to `width` neurons, and fits each while it forces the net's affine part
    to be equivariant. The layouts cover all GENs, but each fit is local, so the result is the best
    found, not a proved optimum.

    Args:
        x: (n, inputs) rows.
        y: (n, outputs) targets, or (n,) for one output.
        rep_in: The action rho on the inputs.
        width: The most neurons that the net may have.
        rep_out: The action phi on the outputs. Default: they are invariant.
        use_bias: Whether the neurons and the outputs have biases. Default: False.
        weights: (n,) non-negative weights of the rows, such as a quadrature rule's. Default: equal.
        restarts: The number of random starts for each layout. Default: 32.
        steps: The most steps that a start may take in each stage of its fit. Default: 100.
        seed: Picks the starts. Default: 0.

    Returns:
        A `GENFit`, with the net, which `classify_net` finds equivariant, its error, and the best
        fit that `search_len` gives for the same arguments.

    Raises:
        LimitError: If the width is above 64, or has more than 1,000 layouts.

    Example:
        >>> import gequiv as gq
        >>> import numpy as np
        >>> x, turns = np.random.default_rng(0).normal(size=(50, 2)), gq.groups.plane_rotations(5)
        >>> fit = gq.theory.search_gen(x, x, turns, 4, turns, restarts=4)  # fit the identity
        >>> fit.net.width, fit.mse < 1e-20, fit.best_len.mse > 0.5
        (4, True, True)
    """
    rows = WeightedSample.checked(x, y, weights)
    rep_out = fitting_output(rows.x.shape[1], rows.y.shape[1], rep_in, rep_out)
    layouts = gen_layouts(rep_in, whole_number("width", width), rep_out, use_bias)
    options: dict[str, Any] = {
        "use_bias": use_bias,
        "restarts": restarts,
        "steps": steps,
        "seed": seed,
    }
    best_len = search_len(x, y, rep_in, width, rep_out, weights=weights, **options)[0]
    best = GENFit(best_len.net, best_len.mse, best_len)
    for layout in layouts:
        if best.mse <= _EXACT * rows.weights @ np.square(rows.y).mean(axis=1):
            break
        net = best_net(rows, rep_in, layout, rep_out, **options)
        if (mse := rows.mse(net)) < best.mse and classify_net(net, rep_in, rep_out).kind != "GN":
            best = GENFit(net, mse, best_len)
    return best
