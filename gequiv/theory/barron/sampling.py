"""Theorem 1's construction: a net whose neurons are drawn from the target's measure."""

import jax.numpy as jnp
import numpy as np
from flax import nnx

from gequiv.datasets.synthetic.barron import BarronTarget, no_symmetry, responses
from gequiv.datasets.synthetic.domains import Seed
from gequiv.errors import InputError, whole_number
from gequiv.nn import GroupAveragedMLP
from gequiv.theory.barron.estimates import Estimate, mean_variance


def sample_network(
    target: BarronTarget, width: int, *, averaged: bool = True, seed: Seed = 0
) -> GroupAveragedMLP:
    """A net of independent neurons drawn from a target's measure, with no training.

    This is the net of Theorem 1, so use it to see the approximation that the theorem promises. At
    least one draw in six meets both of the theorem's inequalities.

    Args:
        target: The `BarronTarget` whose measure the neurons are drawn from.
        width: The number of neurons before averaging.
        averaged: Whether to average the net over the target's group. False gives the plain net of
            Corollary 1, with the same neurons. Default: True.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        A `gequiv.nn.GroupAveragedMLP` from (..., dim) to (..., 1), with the target's activation.
        Its weights have JAX's default float type.

    Example:
        >>> import gequiv as gq
        >>> corner = gq.theory.BarronMeasure(1.0, [1.0, 1.0], -1.0)
        >>> target = gq.theory.BarronTarget(corner.symmetrized(gq.groups.plane_rotations(4)))
        >>> net = gq.theory.sample_network(target, 8)
        >>> net.width, gq.theory.to_relu_net(net)([1, 1]).tolist(), target([1, 1]).tolist()
        (8, [0.25], [0.25])
    """
    a, w, b = _checked(target).measure.sample(whole_number("width", width), seed)
    rep = target.rep_in if averaged else no_symmetry(target.rep_in.dim)
    dtype = jnp.result_type(float)
    net = GroupAveragedMLP(
        rep, width, activation=target.activation, param_dtype=dtype, rngs=nnx.Rngs(0)
    )
    net.a[...], net.w[...], net.b[...] = (jnp.asarray(v, dtype) for v in (a[:, None], w, b))
    return net


def sampling_error(
    target: BarronTarget,
    width: int,
    *,
    averaged: bool = True,
    trials: int = 256,
    points: int = 4096,
    seed: Seed = 0,
) -> Estimate:
    """The measured mean squared difference between `sample_network`'s nets and the target.

    Use it to compare averaged nets with plain ones by experiment. `delta` predicts the result
    without any net.

    Args:
        target: The `BarronTarget` whose measure the neurons are drawn from.
        width: The number of neurons in each net, before averaging.
        averaged: Whether the nets are averaged over the target's group. Default: True.
        trials: The number of nets, at least 2. Trial t is the net that `sample_network` gives for
            the seed `(seed, t)`. Default: 256.
        points: The number of inputs drawn from the target's domain, at least 2. Default: 4096.
        seed: An int or a tuple of ints. Default: 0.

    Returns:
        An `Estimate`, whose standard error counts the choice of both the nets and the inputs.

    Example:
        >>> import gequiv as gq
        >>> corners = gq.theory.BarronMeasure(1.0, [1.0, 1.0], [-1.0, -0.5])
        >>> target = gq.theory.BarronTarget(corners.symmetrized(gq.groups.plane_rotations(4)))
        >>> averaged = gq.theory.sampling_error(target, 8, trials=32, points=256)
        >>> plain = gq.theory.sampling_error(target, 8, averaged=False, trials=32, points=256)
        >>> averaged.value < plain.value / 4
        True
    """
    measure = _checked(target).measure
    order = target.rep_in.group.order
    seeds = seed if isinstance(seed, tuple) else (seed,)
    width = whole_number("width", width)
    atoms = len(measure.a)
    picks = [
        measure.pick_atoms(width, (*seeds, t)) for t in range(whole_number("trials", trials, 2))
    ]
    weights = np.array([np.bincount(row, minlength=atoms) for row in picks]) * measure.a / width
    neurons = measure.symmetrized(target.rep_in) if averaged else measure
    if averaged and neurons is measure:
        weights = weights.reshape(trials, -1, order).sum(axis=2)  # images share their average
    x = target.domain.sample(whole_number("points", points, 2), seed)
    by_trial = np.zeros(trials)
    by_point = []
    for rows in np.array_split(x, min(points, 1 + points * trials // 2**22)):
        values = target(rows)
        start = 0
        for run in responses(neurons, target.activation, rows):
            features = run.reshape(len(run), weights.shape[1], -1).mean(axis=2)
            squares = (features @ weights.T - values[start : start + len(run)]) ** 2
            by_trial += squares.sum(axis=0) / points
            by_point.append(squares.mean(axis=1))
            start += len(run)
    variance = mean_variance(by_trial) + mean_variance(np.concatenate(by_point))
    return Estimate(float(by_trial.mean()), variance**0.5)


def _checked(target: BarronTarget) -> BarronTarget:
    if not isinstance(target, BarronTarget):
        raise InputError(
            f"Neurons are drawn from a BarronTarget's measure, and {target!r} has none. Build one "
            "with BarronTarget(measure)."
        )
    return target
