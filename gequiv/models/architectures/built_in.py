"""The networks of the built-in kinds, from a run's settings."""

import json
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gequiv import pure
from gequiv.errors import InputError, LimitError, suggest
from gequiv.groups import Rep, cyclic
from gequiv.groups.generators import Generators
from gequiv.groups.rebuilding import is_rebuilding
from gequiv.models.architectures.base import Architecture, DataSymmetry
from gequiv.models.architectures.pure_network import Net, NetworkArchitecture
from gequiv.pure.deep_averaged import DeepAveraged
from gequiv.pure.linear import MAX_WEIGHTS
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Run, stored_dtype

MAX_NEURONS = 2**24


class Design(NamedTuple):
    """The settings of a run that shape a built-in network."""

    width: int
    depth: int
    orbits: str | None
    activation: str
    dtype: str
    precision: str
    implementation: str
    residual_penalty: float | None

    @classmethod
    def of(cls, run: Run) -> "Design":
        return cls(*(getattr(run, key) for key in cls._fields))

    @property
    def options(self) -> Json:
        stored = stored_dtype(self.dtype)
        return {
            "dtype": None if self.dtype == stored else self.dtype,
            "param_dtype": stored,
            "precision": self.precision,
            "implementation": self.implementation,
        }


def network(
    build: Callable[[Design, DataSymmetry], Any],
    architecture: Callable[[Any], Architecture] = NetworkArchitecture,
) -> Callable[[Run, DataSymmetry], Architecture]:
    """A kind's `build`, from a function that makes a pure network. Equal nets are made once."""

    @lru_cache(maxsize=1024)
    def built(design: Design, symmetry: DataSymmetry, _is_rebuilding: bool) -> Architecture:
        """The flag keys the cache, so that a stored degenerate net never excuses a new one."""
        return architecture(build(design, symmetry))

    return lambda run, symmetry: built(Design.of(run), symmetry, is_rebuilding())


def plain_net(design: Design, symmetry: DataSymmetry) -> pure.GroupAveragedMLP | pure.LEN:
    if design.depth > 1:
        return plain_stack(design, symmetry)
    _limit_neurons(design.width)
    rep_in, rep_out = map(cyclic(1).trivial, (symmetry.rep_in.dim, symmetry.rep_out.dim))
    return pure.GroupAveragedMLP(rep_in, design.width, rep_out, design.activation, **design.options)


def plain_stack(design: Design, symmetry: DataSymmetry) -> pure.LEN:
    """A LEN of the trivial group."""
    _limit_neurons(design.width)
    _limit_weights(design, 1)
    sizes = symmetry.rep_in.dim, design.width, symmetry.rep_out.dim
    rep_in, hidden, rep_out = map(cyclic(1).trivial, sizes)
    return pure.LEN(rep_in, [hidden] * design.depth, rep_out, design.activation, **design.options)


def averaged_net(design: Design, symmetry: DataSymmetry) -> Net:
    rep_in, rep_out = symmetry.rep_in, symmetry.rep_out
    _limit_neurons(design.width * rep_in.group.order)
    if isinstance(plain := plain_net(design, symmetry), pure.LEN):
        return DeepAveraged(plain, rep_in, rep_out, **design.options)
    return pure.GroupAveragedMLP(rep_in, design.width, rep_out, design.activation, **design.options)


def len_net(design: Design, symmetry: DataSymmetry) -> pure.LEN:
    orbits = json.loads(design.orbits) if design.orbits else [{"count": design.width}]
    parts = [(orbit["count"], rep) for orbit in orbits for rep in _orbits(orbit, symmetry)]
    _limit_neurons(sum(count * rep.dim for count, rep in parts))
    if not design.orbits:
        _limit_weights(design, symmetry.rep_in.group.order)
    first, *others = (count * rep for count, rep in parts)
    hidden = [sum(others, first)] * design.depth
    return pure.LEN(symmetry.rep_in, hidden, symmetry.rep_out, design.activation, **design.options)


def _limit_neurons(neurons: int) -> None:
    if neurons > MAX_NEURONS:
        raise LimitError(
            f"This width makes {neurons:,} neurons a layer; the limit is {MAX_NEURONS:,}. Lower "
            'it, or use kind = "len" with short orbits.'
        )


def _limit_weights(design: Design, order: int) -> None:
    """Between layers of regular orbits. The layer would refuse too, after a long look at them."""
    if design.depth > 1 and (weights := design.width**2 * order) > MAX_WEIGHTS:
        size = weights * np.dtype(stored_dtype(design.dtype)).itemsize
        raise LimitError(
            f"This width makes {weights:,} free weights a layer, which alone would need "
            f"{size / 2**30:,.1f} GiB; the limit is "
            f"{MAX_WEIGHTS:,}. Lower it to {math.isqrt(MAX_WEIGHTS // order):,} or less."
        )


@lru_cache(maxsize=64)
def _feature_orbits(name: str, symmetry: DataSymmetry, is_signed: bool) -> list[Rep]:
    """That of one coded input, or each one among those of a categorical column or an array.

    In a signed orbit, an input and its negative are two neurons.
    """
    rep, features = symmetry.rep_in, symmetry.features
    prefixes = f"{name}=", f"{name}["
    coded = {index for index, feature in enumerate(features) if feature.startswith(prefixes)}
    if name in features:
        firsts = [features.index(name)]
    elif coded:
        firsts = [min(common) for orbit in rep.orbits() if (common := coded & {*orbit.tolist()})]
    else:
        raise InputError(f"orbits: there is no input {name!r}. {suggest(name, features)}")
    if is_signed and rep.is_signed_permutation:
        rep = Rep(rep.group, Generators.from_permutations(rep.generators.signed_points()))
    return [rep.group.cosets(rep.stabilizer(first)) for first in firsts]


def _orbits(orbit: Json, symmetry: DataSymmetry) -> list[Rep]:
    group = symmetry.rep_in.group
    if "feature" in orbit:
        return _feature_orbits(orbit["feature"], symmetry, bool(orbit.get("signed")))
    if not (words := orbit.get("stabilizer")):
        return [group.regular()]
    if all([letter] in words for letter in range(group.num_generators)):
        return [group.trivial()]  # which needs no list of the elements
    return [group.cosets(group.subgroup(words))]
