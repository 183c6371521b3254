"""Train one model on a user's own data."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace

import jax
import optax
from jax.typing import ArrayLike

from gequiv.config.tables import DEFAULT_WEIGHT_DECAY
from gequiv.errors import InputError, non_negative
from gequiv.jax_tools.types import PyTree
from gequiv.losses.terms import Loss
from gequiv.memory import within_memory
from gequiv.signature.modules import require_module
from gequiv.store.files import PathLike, location
from gequiv.train.fitting.arguments import FitArguments
from gequiv.train.fitting.data import FitData, make_data
from gequiv.train.fitting.model import FitModel
from gequiv.train.fitting.modes import Module, as_trained
from gequiv.train.fitting.pack import make_pack, suited_solver
from gequiv.train.fitting.result import FitResult, make_result
from gequiv.train.fitting.resuming import Checkpointing
from gequiv.train.fitting.training import train
from gequiv.train.problem.augmentation import Augment
from gequiv.train.problem.metrics import checked_metrics
from gequiv.train.problem.problem import Metric
from gequiv.train.problem.sharing import NO_MESH
from gequiv.train.records.events import Callback, checked_callbacks
from gequiv.train.runtime.signals import held_among_hosts
from gequiv.train.solver_choice import leaves_choice
from gequiv.train.solvers import solver_for
from gequiv.train.sources.columns import RecordSource

DEFAULT_STEPS = 2000


def fit(
    model: Module,
    x: PyTree,
    y: PyTree = None,
    *,
    sample_weight: ArrayLike | None = None,
    gradients: PyTree = None,
    gradient_weight: float | None = None,
    optimizer: str | optax.GradientTransformation = "auto",
    steps: int | None = None,
    epochs: int | None = None,
    penalty: float | str = 0.0,
    validation: tuple[PyTree, ...] | RecordSource | None = None,
    validation_gradients: PyTree = None,
    metrics: Mapping[str, Metric] | None = None,
    batch_size: int | None = None,
    augment: Augment | None = None,
    learning_rate: float | None = None,
    schedule: str | None = None,
    warmup: int = 0,
    ema: float | None = None,
    weight_decay: float = DEFAULT_WEIGHT_DECAY,
    loss: Loss = "mse",
    patience: int | None = None,
    plus_one: bool = True,
    seed: int = 0,
    checkpoint_dir: PathLike | None = None,
    checkpoint_every: float = 60.0,
    trust_checkpoint: bool = False,
    callbacks: Iterable[Callback] = (),
    progress: bool = True,
) -> FitResult[Module]:
    """Train a copy of any NNX module on your own data, by minimising `risk`.

    Use it for one model that you have built yourself. It scales nothing, so standardise the data
    first if they need it, as `gequiv.data.Scaling` does. To build and compare many models from a
    config, use `run_sweep`.

    Args:
        model: An NNX module, which is called with a batch of `x` and is left unchanged. If its
            arrays are on a mesh, or `jax.set_mesh` has set one, the training keeps their sharding,
            and splits the rows along the mesh's other axes.
        x: Inputs of shape (rows, ...), or any tree of such arrays. A `np.memmap`, or a source with
            `__len__` and `__getitem__`, may stand for an array. With `batch_size`, it is then read
            a few minibatches at a time. A list of equally shaped arrays holds rows, and a tuple of
            arrays is a tree. In memory, integers that are too wide for JAX become floats.
        y: Targets of shape (rows, ...), in the same forms. Leave it out only if `x` is a source of
            `(x, y)` pairs.
        sample_weight: Numbers of at least 0, of shape (rows,). The loss is then the weighted mean
            over the rows. A row of weight 0 is left out, and may hold NaN. Minibatches draw the
            others with equal chances. By default all rows count alike.
        gradients: Targets for the derivatives of `y` in `x`, whose mean squared error joins the
            loss. They have the shape of `x` for one output, and (rows, outputs, inputs) for
            several. For a tree `x`, give the same tree, with None for an array that has none.
            If the model mixes rows, as `BatchNorm` does, its derivative is that of the batch's sum.
        gradient_weight: The factor on the gradients' term, where 0 leaves them out. The default is
            the variance of `y` over the mean square of the gradients, which makes both terms equal
            for the best constant. Set it yourself if the loss is not a squared error.
        optimizer: "adam", "adamw", "sgd", or any Optax optimiser, which sees kernels as matrices,
            as under `with_matrices`. Four more take the full batch and compute in float64: "lbfgs";
            "lm", which is Levenberg-Marquardt; "exchange", which escapes the local minima of a
            two-layer net under "mse"; and "exchange+lm", which polishes that net if its activation
            is smooth. "auto", the default, is the exchange if there is a `penalty`, and the
            exchange takes the model at no more than 30 times Adam's estimated cost. Otherwise it is
            Adam, as it is whenever `batch_size`, `learning_rate`, `schedule`, `warmup`, `ema` or
            `augment` is given. A checkpoint keeps the solver that it began with.
        steps: The most steps to take, 2,000 by default. L-BFGS and Levenberg-Marquardt stop sooner
            when they gain nothing more. If `checkpoint_dir` holds the same fit with fewer steps,
            the fit goes on from there, unless it had converged, diverged or run out of `patience`.
            Steps count from the first call, and `model` may be that call's model or its result.
        epochs: In place of `steps`, the number of passes over the rows. Each takes every row once,
            in a new order, and ends with a record. Without `batch_size`, an epoch is one step.
            A short last batch is filled up with the epoch's first rows, which the model and
            `augment` get, and the loss does not.
        penalty: The weight of the squared path norm, 0 by default. "auto" trains with 0 and with
            each power of ten from 1e-8 to 1e-3, and keeps the best model on `validation`.
        validation: Held-out rows, as `(x, y)`, `(x, y, weights)` or a source of pairs. Their loss
            is measured with the model in `eval()` mode, and in batches if `batch_size` is set. The
            columns of a DataFrame are matched to the training rows' by name. By default there are
            none.
        validation_gradients: The gradients of the held-out rows, in the form of `gradients`.
            Without them, the validation loss has no such term.
        metrics: A dict of functions of the outputs and the targets, each of which gives a value for
            each row. Their weighted means over `validation` are in the history, with `val_` before
            their names. They are no part of the loss.
        batch_size: The number of rows in each step. They are drawn with replacement, unless
            `epochs` is given. By default every step takes all the rows.
        augment: A JAX function `f(key, x, y)` that returns a changed `(x, y)` of the same shapes.
            It is applied to each training batch, with a key that follows from `seed` and the step.
            It needs a first-order optimiser, and cannot go with `gradients`.
        learning_rate: The first step size of "adam", "adamw" and "sgd". The default is 0.03 for a
            `GroupAveragedMLP`, and 0.01 otherwise. For such a net, Adam moves the output weights
            `a` eight times as far, and "sgd" multiplies the rate by the width.
        schedule: How that rate changes. "cosine" (the default) lowers it to 0 over `steps`, and
            "constant" keeps it.
        warmup: The number of steps over which that rate rises linearly, 0 by default. The schedule
            spans the remaining steps.
        ema: The decay of a running average of the weights and batch statistics, such as 0.999. The
            average is then what is validated and returned. The first weights have no part in it.
            It needs a first-order optimiser. In a fit of under `1 / (1 - ema)` steps it is nearly
            the plain mean of them all, so use less there. By default none is kept.
        weight_decay: The weight decay of "adamw", 1e-4 by default. Other optimisers ignore it.
        loss: "mse" (the default), "cross_entropy", or a function of the outputs and the targets, as
            in `risk`. A function may return a dict of named terms, whose means are summed. With
            `sample_weight`, it must give a value for each row.
        patience: Stop once this many steps bring no lower validation loss, and keep the best model.
            It needs `validation`. By default the last model is kept.
        plus_one: Whether the path norm in the penalty has its `+ 1`, as in `path_norm`. The default
            is True.
        seed: The seed of the minibatches, of `augment` and of the exchange's new units, 0 by
            default.
        checkpoint_dir: A directory to save in and to resume from, or any URL of fsspec, such as
            "s3://bucket/run". SIGTERM or Ctrl-C then saves, and raises `Interrupted`. A checkpoint
            of another model, loss, optimiser or data is refused. A fit that is still working there
            stops at its next save. By default nothing is saved.
        checkpoint_every: The seconds between checkpoints, 60 by default.
        trust_checkpoint: Whether to resume even if the model, its first weights, or a loss,
            optimiser or `augment` of your own are not those of the checkpoint. The default is
            False.
        callbacks: Functions of an `Event`, called on the host for each record of the history.
        progress: Whether to show progress on standard error. The default is True.

    Returns:
        A `FitResult`, whose `model` is the trained copy and whose `history` holds the losses. The
        copy is in `eval()` mode, and a further `fit` trains it in the modes that this one did. A
        fit that diverges gives a warning, and returns with the `status` "diverged".

    Raises:
        InputError: If the data hold NaN, infinity or masked values, or the optimiser cannot train
            this model with these arguments. Also for training in float64 on a TPU.
        LimitError: If the fit needs more memory than is free, or is too large for its optimiser.
        StorageError: If a checkpoint cannot be written, or a newer fit has taken `checkpoint_dir`.
        Interrupted: If a signal stopped a fit that has a `checkpoint_dir`.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> result = gq.fit(net, x, x.max(axis=1))
        >>> bool(result.history["train_loss"][-1] < 1e-3)
        True
        >>> round(result.model(np.array([[0.2, 1.0, -0.5]])).item(), 1)
        1.0
    """
    require_module(model, "fit")
    if steps is not None and epochs is not None:
        raise InputError("steps and epochs both set the length of the fit. Give one of them.")
    arguments = FitArguments(
        optimizer="adam" if optimizer == "auto" else optimizer,
        steps=DEFAULT_STEPS if steps is None else steps,
        penalty=penalty,
        batch_size=batch_size,
        learning_rate=learning_rate,
        schedule="cosine" if schedule is None else schedule,
        weight_decay=weight_decay,
        loss=loss,
        patience=patience,
        plus_one=plus_one,
        seed=seed,
        gradient_weight=gradient_weight,
        epochs=epochs,
        warmup=warmup or 0,
        ema=ema or None,
        augment=augment,
        metrics=checked_metrics(metrics),
    )
    if validation is None and (penalty == "auto" or patience is not None):
        raise InputError('penalty="auto" and patience need held-out rows. Pass validation=(x, y).')
    if validation is None and metrics:
        raise InputError("metrics are measured on held-out rows. Pass validation=(x, y).")
    if augment is not None and gradients is not None:
        raise InputError(
            "augment changes x and y, and would leave gradients behind. Leave out one of them."
        )
    callbacks = checked_callbacks(callbacks)
    checkpointing = None
    if checkpoint_dir is not None:
        every = non_negative("checkpoint_every", checkpoint_every)
        checkpointing = Checkpointing(location(checkpoint_dir), every, trust_checkpoint)

    def precision(arguments: FitArguments) -> AbstractContextManager:
        is_wide = solver_for(arguments.optimizer).needs_float64
        return jax.enable_x64(is_wide or jax.config.jax_enable_x64)  # type: ignore[attr-defined]

    def prepared(arguments: FitArguments) -> tuple[FitModel, FitData]:
        with precision(arguments):
            data = make_data(
                x,
                y,
                sample_weight=sample_weight,
                gradients=gradients,
                gradient_weight=gradient_weight,
                validation=validation,
                validation_gradients=validation_gradients,
            )
        return FitModel(as_trained(model), arguments, data.training), data

    with within_memory(), ExitStack() as stack:
        if checkpointing:
            stack.enter_context(held_among_hosts())
        fit_model, data = prepared(arguments)
        arguments = arguments.for_rows(len(data.training))
        adams_settings = batch_size, learning_rate, schedule, warmup or None, ema or None, augment
        if optimizer == "auto" and leaves_choice(penalty, *adams_settings):
            began_with = checkpointing and checkpointing.solver()
            if (began_with or suited_solver(fit_model, arguments, data)) == "exchange":
                arguments = replace(arguments, optimizer="exchange")
                fit_model, data = prepared(arguments)
        stack.enter_context(jax.set_mesh(NO_MESH))
        with precision(arguments):
            pack = make_pack(fit_model, arguments, data, stack)
            states = train(pack, checkpointing, callbacks, progress, stack)
        return make_result(pack, states)
