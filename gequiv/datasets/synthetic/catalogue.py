"""The built-in targets that a config names with `[data] target`.

Saved runs hold their fingerprints, so a name's function, domain and defaults must never change.
"""

import inspect
import itertools
from collections.abc import Callable

import numpy as np

from gequiv.datasets.molecules.pairs import pair_permutation
from gequiv.datasets.synthetic.barron import (
    MAX_WEIGHTS,
    BarronMeasure,
    BarronTarget,
    no_symmetry,
    responses,
)
from gequiv.datasets.synthetic.domains import domain_for, stream, unit_ball
from gequiv.datasets.synthetic.target import Target
from gequiv.errors import InputError, LimitError, non_negative, suggest, whole_number
from gequiv.groups import Rep, plane_rotations, symmetric
from gequiv.ops.activations import Activation, canonical
from gequiv.store.files import Json

Declare = Callable[[int], Rep] | None

_PROBES = 512  # rows on which a random target is scaled
_WAVE_NUMBER = 6.0
_WAVES = np.array([[1, 0], [0.5, 0.75**0.5], [-0.5, 0.75**0.5]])
_PAIRS = np.array(list(itertools.combinations(range(5), 2)))  # atom 0 is the central one
_MOLECULE = np.array([[0, 0, 0], [1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5


def make_target(
    name: str, *, noise: float = 0.0, options: Json | None = None, declare: Declare = None
) -> Target:
    """A built-in target, by the name that a config's `[data] target` uses.

    Use one to try a model on a known function. These are the targets:

    - "hexagon" is three plane waves 60 degrees apart on the unit disk, invariant under D6.
    - "atoms" is the energy of four like atoms round a fifth, from their ten distances. It is
      invariant under S4.
    - "example_5_1" is `max(abs(a), abs(b), abs(a - b))`, invariant under swapping its inputs and
      under negating both. Its one option is `domain` ("cube").
    - "swirl" is a vector field on the unit disk that turns with its input under C4.
    - "barron" is a sum of random neurons, averaged over the declared group, with a root mean square
      near 1. It has no group of its own. Its options are `dim` (2), `domain`
      (one that the group preserves), `atoms` (16), `activation` ("relu"), `seed` (0) and
      `rim` (0). Each neuron bends at a random input. `rim`, from 0 to below 1, moves that bend this
      share of the way to the domain's edge, so that a ReLU's images overlap less. The target is
      then 0 on more of the domain, and its `barron_norm` is much larger.

    Args:
        name: One of the names above.
        noise: The standard deviation of the uniform noise; see `Target`. Default: 0.0.
        options: A dict of the target's options, as in the config's `[data.options]` table.
            Default: the values in brackets above.
        declare: A function from the number of inputs to the `Rep` that acts on them. It replaces
            the target's own group. Default: the target keeps its own.

    Returns:
        A `Target`, which for "barron" is a `gq.theory.BarronTarget`.

    Raises:
        InputError: If the target does not have the declared symmetry.

    Example:
        >>> import gequiv as gq
        >>> gq.data.make_target("atoms").rep_in
        Rep(dim=10, group=Group(S4))
        >>> gq.data.make_target("example_5_1")([2.0, -1.0]).tolist()
        [3.0]
    """
    if not isinstance(name, str) or name not in TARGETS:
        raise InputError(f"Unknown target {name!r}. {suggest(name, TARGETS)}")
    known = list(inspect.signature(TARGETS[name]).parameters)[2:]
    for key in options or {}:
        if key not in known:
            fix = suggest(key, known) if known else "It takes none: remove [data.options]."
            raise InputError(f"The target {name!r} has no option {key!r}. {fix}")
    return TARGETS[name](noise, declare, **(options or {}))


def _hexagon(noise: float, declare: Declare) -> Target:
    """Three plane waves 60 degrees apart, on the unit disk. Invariant under D6."""
    rep = declare(2) if declare else plane_rotations(6, reflections=True)
    # For |t| <= 1, cos(kt) = 1 - int_0^1 k^2 cos(ks) (relu(t - s) + relu(-t - s)) ds.
    kinks = (np.arange(10_000) + 0.5) / 10_000
    weights = 2 * _WAVE_NUMBER**2 * np.abs(np.cos(_WAVE_NUMBER * kinks))
    costs = 1 + (weights * (np.abs(_WAVES).sum(axis=1)[:, None] + kinks)).mean(axis=1)
    norm = float(np.ceil(costs.sum()))
    return Target(_waves, rep, domain="disk", noise=noise, name="hexagon", barron_norm=norm)


def _waves(x: np.ndarray) -> np.ndarray:
    return np.cos(_WAVE_NUMBER * x @ _WAVES.T).sum(axis=1)


def _atoms(noise: float, declare: Declare) -> Target:
    """The energy of four like atoms round a central one, from the ten distances. S4-invariant."""
    group = symmetric(4)
    perms = [pair_permutation(np.append(0, 1 + perm)) for perm in group.generators.perms]
    rep = declare(len(_PAIRS)) if declare else Rep.from_permutations(perms, group=group)
    return Target(_energy, rep, domain=_distances, noise=noise, name="atoms")


def _distances(rng: np.random.RandomState, n: int) -> np.ndarray:
    """Each atom moves from the regular tetrahedron, whose bonds are 1, by up to 0.3."""
    steps = unit_ball(3, rng, 5 * n).reshape(n, 5, 3)
    places = _MOLECULE + 0.3 * steps
    return np.linalg.norm(places[:, _PAIRS[:, 0]] - places[:, _PAIRS[:, 1]], axis=2)


def _energy(distances: np.ndarray) -> np.ndarray:
    """Morse bonds, repulsion between the outer atoms, and a bending term for each pair of bonds."""
    bonds, across = distances[:, :4], distances[:, 4:]
    first, second = bonds[:, _PAIRS[4:, 0] - 1], bonds[:, _PAIRS[4:, 1] - 1]
    cosines = (first**2 + second**2 - across**2) / (2 * first * second)
    stretching = 2 * (1 - np.exp(1.5 * (1 - bonds))) ** 2
    repulsion = 5 * np.exp(-2 * across)
    bending = 2 * (cosines + 1 / 3) ** 2 * np.exp(2 - first - second)
    return stretching.sum(axis=1) + (repulsion + bending).sum(axis=1)


def _example_5_1(noise: float, declare: Declare, domain: str = "cube") -> Target:
    """max(|a|, |b|, |a - b|). Invariant under the swap and under negating both inputs."""
    rep = declare(2) if declare else Rep.from_permutations([[1, 0], [0, 1]], [[1, 1], [-1, -1]])
    # It equals relu(a) + relu(-b) + relu(b - a), whose weights have 1-norms that sum to 4.
    return Target(_largest, rep, domain=domain, noise=noise, name="example_5_1", barron_norm=4.0)


def _largest(x: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(x).max(axis=1), np.abs(x[:, 0] - x[:, 1]))


def _swirl(noise: float, declare: Declare) -> Target:
    """A vector field on the unit disk that turns with its input under C4, and has no mirror."""
    rep = declare(2) if declare else plane_rotations(4)
    return Target(_field, rep, rep, domain="disk", noise=noise, name="swirl")


def _field(x: np.ndarray) -> np.ndarray:
    z = x[:, 0] + 1j * x[:, 1]
    velocity = z.conj() ** 3 + 3j * z * np.exp(-3 * np.abs(z) ** 2)
    return np.stack([velocity.real, velocity.imag], axis=1)


def _barron(
    noise: float,
    declare: Declare,
    dim: int = 2,
    domain: str | None = None,
    atoms: int = 16,
    activation: Activation = "relu",
    seed: int = 0,
    rim: float = 0.0,
) -> Target:
    """Random neurons, averaged over the declared group, with a root mean square near 1."""
    dim, atoms = whole_number("dim", dim), whole_number("atoms", atoms)
    if (rim := non_negative("rim", rim)) >= 1:
        raise InputError(f"rim must be below 1, where a ReLU is hardly ever active; got {rim:g}.")
    if max(atoms, _PROBES) * max(dim, _PROBES) > MAX_WEIGHTS:
        raise LimitError(
            f"A Barron target of {atoms:,} atoms and {dim:,} inputs is too large. Each may be up "
            f"to {MAX_WEIGHTS // _PROBES:,}, and their product up to {MAX_WEIGHTS:,}."
        )
    try:
        rep = declare(dim) if declare else no_symmetry(dim)
    except InputError as error:
        hint = "The target's number of inputs is `dim` in [data.options]."
        raise type(error)(f"{error} {hint}") from None
    inputs = domain_for(rep, domain)
    rng = stream(seed, "barron")
    x = inputs.sample(max(_PROBES, atoms), (seed, 1))
    w = rng.standard_normal((atoms, dim))
    w *= 2 / (x[:_PROBES] @ w.T).std(axis=0)[:, None]
    b = -(w * x[:atoms]).sum(axis=1)  # every neuron bends inside the domain
    b = (1 - rim) * b - rim * (x[:_PROBES] @ w.T).max(axis=0)
    unit = BarronMeasure(1.0, w, b).symmetrized(rep)
    parts = responses(unit, canonical(activation), x[:_PROBES])
    neurons = np.concatenate([part.reshape(len(part), atoms, -1).mean(axis=2) for part in parts])
    a = rng.standard_normal(atoms)
    means = neurons.mean(axis=0)
    if atoms > 1 and means.any():
        a -= means * (a @ means) / (means @ means)  # averaging would leave mostly a constant
    size = np.sqrt(np.mean((neurons @ a / atoms) ** 2))
    if size < 1e-9:
        raise InputError(
            f"Averaging over this group cancels the target's {activation} neurons. Choose another "
            "activation, or more atoms."
        )
    measure = BarronMeasure(a / size, w, b).symmetrized(rep)
    return BarronTarget(measure, activation=activation, domain=inputs, noise=noise)


TARGETS: dict[str, Callable[..., Target]] = {
    "hexagon": _hexagon,
    "atoms": _atoms,
    "example_5_1": _example_5_1,
    "swirl": _swirl,
    "barron": _barron,
}
