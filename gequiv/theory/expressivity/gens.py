"""A search for the best equivariant net of a width, whether or not its layers are equivariant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gequiv.errors import whole_number
from gequiv.groups.group import Rep
from gequiv.theory.expressivity.architectures import LENFit, search_len
from gequiv.theory.expressivity.classification import classify_net
from gequiv.theory.expressivity.fitting import Rows, best_net
from gequiv.theory.expressivity.frame import fitting_output
from gequiv.theory.expressivity.layouts import gen_layouts
from gequiv.theory.expressivity.net import ReluNet

_EXACT = 1e-24  # of the targets' mean square


@dataclass(frozen=True)
class GENFit:
    """What `search_gen` found.

    Attributes:
        net: The best equivariant net. It may have fewer neurons than were allowed.
        mse: Its mean squared error on the rows.
        best_len: What `search_len` finds at that width, whose error is never lower. That search
            is local too, so a gap counts only if `classify_net` finds `net` to be no LEN.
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
    """The best least-squares fit found among ReLU nets with `F(rho(g) x) = phi(g) F(x)` for all x.

    Such a net, a GEN, has one or two neurons on each hyperplane of some orbits, and pairs of
    neurons that cancel to a linear map. The search lists every such layout of up to `width`
    neurons, and fits each while it forces the net's affine part to be equivariant. The layouts
    cover all GENs, but each fit is local, so the result is the best found, not a proved optimum.

    Args:
        x: (n, inputs).
        y: (n, outputs), or (n,) for one output.
        rep_in: The action on the inputs.
        width: The most neurons that the net may have.
        rep_out: The action on the outputs. Default: they are invariant.
        use_bias: Whether the neurons and the outputs have biases.
        weights: (n,) non-negative weights of the rows, such as a quadrature rule's.
        restarts: The number of random starts for each layout.
        steps: The most steps that a start may take in each stage of its fit.
        seed: Picks the starts.

    Returns:
        The net, which `classify_net` finds equivariant, its error, and the best fit that
        `search_len` gives for the same arguments.

    >>> import gequiv as gq
    >>> x, turns = np.random.default_rng(0).normal(size=(50, 2)), gq.groups.plane_rotations(5)
    >>> fit = gq.theory.search_gen(x, x, turns, 4, turns)
    >>> fit.net.width, fit.mse < 1e-20, fit.best_len.mse > 0.5
    (4, True, True)
    """
    rows = Rows.checked(x, y, weights)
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
