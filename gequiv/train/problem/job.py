"""The part of a run that is data to its compiled program."""

from typing import NamedTuple

import jax

from gequiv.jax_tools.types import Array, Params
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem.batch import Batch


class Job(NamedTuple):
    """Everything that may differ between runs that share a compiled program."""

    rows: Batch
    validation: Batch | None
    steps: Array
    patience: Array
    """0 for no early stopping."""
    learning_rate: Array
    weight_decay: Array
    penalty: Array | None
    """None if no run of the program has one."""
    seed: Array
    scales: Params
    """Factors from the solver's variables to the model's parameters. They are 0 on padding."""
    epochs: Array | None = None
    """It divides `steps`. It and the next two are None for all of a program's runs, or for none."""
    warmup: Array | None = None
    """The steps before the schedule begins."""
    average_rate: Array | None = None
    """1 - ema, which keeps its digits in 32 bits."""

    def effective(self, weights: Weights) -> Weights:
        """The model's weights, from the solver's."""

        def scaled(variable: jax.Array, scale: jax.Array) -> jax.Array:
            return variable * scale.astype(variable.dtype)

        return weights._replace(params=jax.tree.map(scaled, weights.params, self.scales))
