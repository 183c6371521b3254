"""A run's model as its solver sees it: inside its pack's widest, and in the solver's variables."""

import jax
import numpy as np

from gequiv.jax_tools.types import Params
from gequiv.models.architectures.base import Architecture
from gequiv.store.checkpoints.state import Weights


class PaddedModel:
    """A `narrow` model, with silent neurons that give it the shapes of a `wide` one."""

    def __init__(self, narrow: Architecture, wide: Architecture, output_gain: float) -> None:
        self.narrow, self._wide, self._gain = narrow, wide, output_gain
        self._places = wide.places_of(narrow)
        self.path_factor = wide.path_factor(narrow)

    def variables(self, weights: Weights) -> Weights:
        """The solver's, from the model's own weights."""
        params = jax.tree.map(np.divide, weights.params, self.narrow.scales(self._gain))
        return weights._replace(params=self._padded(params))

    def weights(self, variables: Weights) -> Weights:
        """The inverse of `variables`, with each parameter flat."""
        params = jax.tree.map(np.take, variables.params, self._places)
        return variables._replace(
            params=jax.tree.map(np.multiply, params, self.narrow.scales(self._gain))
        )

    def scales(self) -> Params:
        """Factors that silence the padding, and undo the wider net's division by its width."""
        ones = self._padded(jax.tree.map(lambda _: np.ones(1), self._places))
        gain = self._gain * self._wide.hidden_units / self.narrow.hidden_units
        return jax.tree.map(np.multiply, ones, self._wide.scales(gain))

    def _padded(self, params: Params) -> Params:
        def place(values: np.ndarray, places: np.ndarray, like: jax.ShapeDtypeStruct) -> np.ndarray:
            leaf = np.zeros(like.shape, like.dtype)
            leaf.flat[places] = np.ravel(values)
            return leaf

        return jax.tree.map(place, params, self._places, self._wide.shapes.params)
