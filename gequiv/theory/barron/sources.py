"""The neurons and the inputs that delta is taken over, from whatever holds them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gequiv.chunks import chunks
from gequiv.datasets.synthetic.barron import BarronMeasure, BarronTarget, responses
from gequiv.datasets.synthetic.domains import BLOCK, Domain, Sampler, Seed, domain_for
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, whole_number
from gequiv.groups.bases.averages import group_mean
from gequiv.groups.group import Rep, require_real
from gequiv.ops.activations import Activation, canonical
from gequiv.theory.barron.estimates import as_rows
from gequiv.theory.barron.networks import LoadedRun, Training, is_model, read_model

ROUNDING = 1e-12


class NeuronSet(NamedTuple):
    values: Callable[[np.ndarray], Iterator[np.ndarray]]  # runs of (rows, neurons, elements)
    probabilities: np.ndarray
    symmetric: bool  # whether a neuron stands for all its images, or for the first alone
    draws: int | None
    w: np.ndarray  # (neurons, dim), or no rows for a function that is not given by weights


class NeuronSource(NamedTuple):
    neurons: NeuronSet
    x: np.ndarray
    fixed: np.ndarray  # inputs that the group fixes
    peaks: np.ndarray  # inputs at which a neuron's w . x is largest
    order: int


def read_source(
    source: object,
    inputs: ArrayLike | Domain | str | Sampler | None,
    rep: Rep | None,
    activation: Activation | None,
    points: int,
    seed: Seed,
) -> NeuronSource:
    """The neurons and the inputs that `delta`'s arguments stand for."""
    if activation is not None and not isinstance(source, BarronMeasure):
        raise InputError("activation= is for a BarronMeasure. Other sources bring their own.")
    source_rep: Rep | None = None
    run: LoadedRun | None = None
    if isinstance(source, BarronTarget):
        inputs = source.domain if inputs is None else inputs
        source_rep = source.rep_in
        activation = source.activation
        source = source.measure
    elif is_model(source):
        net = read_model(source)
        if (run := net.run) is not None:
            source_rep = run.loaded.rep_in
        activation = net.activation
        source = net.neurons.symmetrized(net.rep)
    elif isinstance(source, Target) or not (callable(source) or isinstance(source, BarronMeasure)):
        raise InputError(
            f"delta needs neurons, and {source!r} has none. Pass a BarronTarget, a BarronMeasure, "
            "or a net with its inputs; an untrained GroupAveragedMLP gives a first idea."
        )
    if rep is None:
        rep = source_rep or getattr(source, "rep", None)
        if rep is None or rep.group.order == 1:
            raise InputError("These neurons have no symmetry of their own. Name one with rep=.")
    require_real(rep)
    if isinstance(source, BarronMeasure):
        neurons = _of_measure(source, rep, canonical(activation or "relu"))
    else:
        neurons = _of_function(source, rep)
    peaks = np.empty((0, rep.dim))
    if run and inputs is None:
        rows = run.training(Training()).rows
        assert rows is not None
        x = rows[0]
        convex = True
    elif isinstance(inputs, Domain | str | None) or callable(inputs):
        # A plain net's run may be measured on a domain that the group does not preserve.
        domain = domain_for(net.rep if run else rep, inputs)
        x = domain.sample(whole_number("points", points, 2), seed)
        convex = _is_convex(domain, rep)
        w = neurons.w[:points]
        peaks = _peaks(domain, w)
        if convex:  # the fixed points at which the neurons are largest
            peaks = np.vstack([peaks, group_mean(rep, _peaks(domain, group_mean(rep, w)))])
    else:
        x = as_rows("inputs", run.by_name(inputs) if run else inputs, rep.dim)
        convex = False
    if run:
        x, peaks = run.scaled_inputs(x), run.scaled_inputs(peaks)
    # Random rows never land on the fixed points, which a convex domain holds.
    fixed = group_mean(rep, x[: BLOCK if convex else 0])
    return NeuronSource(neurons, x, fixed, peaks, rep.group.order)


def all_silent(inputs: int) -> InputError:
    return InputError(
        f"Every neuron is 0 on all {inputs:,} inputs, so delta is 0 / 0. Raise points, or check "
        "that the neurons' supports meet the domain."
    )


def _is_convex(domain: Domain, rep: Rep) -> bool:
    """The named domains are, and so is the ellipsoid that a skewed action gets by default."""
    if domain.name != "custom":
        return domain.is_preserved_by(rep)
    return np.array_equal(domain.sample(BLOCK), domain_for(rep, None).sample(BLOCK))


def _peaks(domain: Domain, w: np.ndarray) -> np.ndarray:
    """For each row of `w`, a point of a cube or a ball where w . x is largest. Others give none."""
    if domain.name in ("ball", "disk"):
        lengths = np.linalg.norm(w, axis=1, keepdims=True)
        return w / np.where(lengths > 0, lengths, 1)
    if domain.name in ("cube", "positive_cube"):
        return np.where(w > 0, 1.0, -1.0 if domain.name == "cube" else 0.0)
    return w[:0]


def _of_measure(measure: BarronMeasure, rep: Rep, activation: Activation) -> NeuronSet:
    images = measure.symmetrized(rep)
    order = rep.group.order

    def values(x: np.ndarray) -> Iterator[np.ndarray]:
        for run in responses(images, activation, x):
            yield (run * images.a).reshape(len(run), -1, order)

    probabilities = images.probabilities.reshape(-1, order).sum(axis=1)
    return NeuronSet(values, probabilities, images is measure, measure.draws, images.w[::order])


def _of_function(function: Callable[[np.ndarray], ArrayLike], rep: Rep) -> NeuronSet:
    neuron = Target(function, rep, check=False)

    def values(x: np.ndarray) -> Iterator[np.ndarray]:
        for chunk in chunks(len(x), 2**20 // (rep.group.order * rep.dim)):
            yield neuron(rep.orbit(x[chunk])).swapaxes(1, 2)

    return NeuronSet(values, np.ones(1), True, None, np.empty((0, rep.dim)))
