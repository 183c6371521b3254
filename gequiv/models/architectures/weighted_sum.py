"""The result of a run of the kind "auto": a weighted sum of nets that were trained apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from gequiv.jax_tools.types import Params, PyTree
from gequiv.models.architectures.base import Architecture
from gequiv.ops.numerics import weighted_sum
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.models import Model

if TYPE_CHECKING:
    from flax import nnx


@dataclass(frozen=True)
class SumModel:
    """Its parameters are a list of its members', and its state is their shares and a shift."""

    members: tuple[Model, ...]
    network: None = None

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        pairs = zip(self.members, weights.params, strict=True)
        outputs = [member.outputs(Weights(params), x, training)[0] for member, params in pairs]
        return weighted_sum(outputs, *weights.state), weights.state

    def path_terms(self, weights: Weights, plus_one: bool) -> jax.Array:
        (member,), (params,), (shares, _) = self.members, *weights
        return shares * member.path_terms(Weights(params), plus_one)


class SumArchitecture(Architecture):
    """It is measured, loaded and exported, but never trained as a whole."""

    def __init__(self, members: Sequence[Architecture]) -> None:
        self.members = members
        self.model = SumModel(tuple(member.model for member in members))
        self.dtype = members[0].dtype
        self.neurons = sum(member.hidden_units for member in members)
        outputs = members[0].model.network.rep_out.dim  # type: ignore[union-attr]
        state = [jax.ShapeDtypeStruct((size,), self.dtype) for size in (len(members), outputs)]
        self.shapes = Weights([member.shapes.params for member in members], state)

    def joined(self, parts: Sequence[Weights], shares: np.ndarray, shift: np.ndarray) -> Weights:
        """Its weights, from those of its members."""
        state = [array.astype(self.dtype) for array in (shares, shift)]
        return Weights([part.params for part in parts], state)

    def module(self, weights: Weights) -> "nnx.Module":
        from gequiv.nn.weighted_sum import WeightedSum

        pairs = zip(self.members, weights.params, strict=True)
        members = [member.module(Weights(params)) for member, params in pairs]
        return WeightedSum(members, *jax.device_put(weights.state))

    def path_norm(self, weights: Weights, plus_one: bool) -> float | None:
        return super().path_norm(weights, plus_one) if len(self.members) == 1 else None

    def first_weights(self, seed: int) -> Weights:
        raise NotImplementedError

    def scales(self, output_gain: float) -> Params:
        raise NotImplementedError

    def implementation_for(self, rows: int) -> str:
        return ", ".join(member.implementation_for(rows) for member in self.members)

    @property
    def multiplications(self) -> int:
        return sum(member.multiplications for member in self.members)
