"""What a problem needs of a model, and a pure network as one."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import jax
import numpy as np

from gequiv.jax_tools.types import Params, PyTree
from gequiv.pure.network import Network
from gequiv.store.checkpoints.state import Weights


class Model(Protocol):
    """Pure functions of its weights."""

    @property
    def network(self) -> Network | None:
        """If it is a pure network, its loss can be tiled."""

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        """The outputs, and the model's state after the call."""

    def path_terms(self, weights: Weights, plus_one: bool) -> jax.Array:
        """A vector whose 2-norm is the path norm."""


@dataclass(frozen=True)
class NetworkModel:
    network: Network

    def outputs(self, weights: Weights, x: PyTree, training: bool) -> tuple[PyTree, PyTree]:
        return self.network.apply(self._params(weights), x), weights.state

    def path_terms(self, weights: Weights, plus_one: bool) -> jax.Array:
        return self.network.path_terms(self._params(weights), float(plus_one))

    def _params(self, weights: Weights) -> Params:
        """A fit may hold them as a list."""
        return self.network.as_parameter_tree(weights.params)


def promotion_for(weights: Weights) -> AbstractContextManager[None]:
    """For a user's code, which cannot foresee that a solver widens its parameters to float64."""
    is_wide = any(leaf.dtype == np.float64 for leaf in jax.tree.leaves(weights))
    return jax.numpy_dtype_promotion("standard") if is_wide else nullcontext()


def guessed_neurons(parameters: int) -> int:
    """For estimates of the work in a module that does not say how many it has."""
    return parameters // 64 + 1
