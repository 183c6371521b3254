"""What `fit` returns."""

import warnings
from dataclasses import dataclass
from typing import Generic

import numpy as np

from gequiv.store.checkpoints.state import DIVERGED, TrainState
from gequiv.train.fitting.modes import Module
from gequiv.train.fitting.pack import FitPack
from gequiv.train.fitting.unscaled import warn_if_unscaled
from gequiv.train.problem.derivatives import VALUES


@dataclass(frozen=True)
class FitResult(Generic[Module]):
    """The trained model and the record of its training, which `fit` returns.

    Take the model from `model`, since `fit` leaves the one that it was given unchanged.

    Attributes:
        model: A trained copy of the model, in `eval()` mode and in its original dtypes and
            shardings.
        history: A dict of arrays of shape (records,). A short fit has up to 50 records, a long one
            up to one in 100 steps, and every epoch ends with one. Its keys are "step", "train_loss"
            and the name of each named term of the loss. Validation rows add "val_loss", and each
            term and metric with `val_` before its name. No loss here includes the penalty. With
            `gradients`, their weighted term is "gradients", and a loss that names none is "values".
            A first-order optimiser's training losses are means since the record before, and are
            never those of the `ema` average. The exchange's belong to its best net so far.
        status: "done", or "diverged" if the training blew up, as it does on a loss or a gradient
            that is not finite.
        penalty: The penalty that was given, or the one that "auto" chose.
        gradient_weight: The weight of the gradients' term that was given, or the default that was
            worked out. It is 0 without gradients.
        optimizer: The name of the solver that was given, or of the one that "auto" chose. It is
            "custom" for an Optax optimiser.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> result = gq.fit(net, x, x.max(axis=1), steps=100)
        >>> result.status, list(result.history)
        ('done', ['step', 'train_loss'])
        >>> steps, losses = result.history["step"], result.history["train_loss"]
        >>> int(steps[-1]), bool(losses[-1] < losses[0])
        (100, True)
    """

    model: Module
    history: dict[str, np.ndarray]
    status: str
    penalty: float
    gradient_weight: float = 0.0
    optimizer: str = "adam"


def make_result(pack: FitPack, states: TrainState) -> FitResult:
    """That of the pack's best run, with a warning if it went wrong."""
    penalty, state = pack.best_run(states)
    recorded = state.history_steps > 0
    losses = {name: np.asarray(state.history[recorded, at]) for name, at in pack.columns.items()}
    targets = pack.feed.targets if pack.feed else pack.job.rows
    if state.status == DIVERGED:
        warnings.warn(
            f"Training diverged by step {state.step}. Lower the learning rate, or look for what "
            "makes the loss or its gradient infinite or NaN.",
            stacklevel=3,
        )
    elif pack.arguments.loss == "mse" and targets:
        reached = losses.get(VALUES, losses["train_loss"]).min()
        warn_if_unscaled(reached, targets.y, targets.weight)
    rows = pack.data.training
    return FitResult(
        pack.model.fitted(state.result),
        history={"step": np.asarray(state.history_steps[recorded])} | losses,
        status="diverged" if state.status == DIVERGED else "done",
        penalty=penalty,
        gradient_weight=0.0 if rows.gradients is None else rows.gradient_weight,
        optimizer=pack.arguments.to_json()["optimizer"],
    )
