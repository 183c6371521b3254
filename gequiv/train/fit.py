"""Train one model on a user's own data."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace

import chex
import jax
import optax
from jax.typing import ArrayLike

from gequiv.config.tables import DEFAULT_WEIGHT_DECAY
from gequiv.errors import InputError, non_negative, refusing
from gequiv.memory import within_memory
from gequiv.ops.losses import Loss
from gequiv.ops.trees import described
from gequiv.ops.types import PyTree
from gequiv.store.files import PathLike
from gequiv.store.models import require_module
from gequiv.train.arguments import Arguments
from gequiv.train.events import Callback, checked_callbacks
from gequiv.train.problem.sharing import NO_MESH
from gequiv.train.solvers import solver_for
from gequiv.train.sources.columns import Source, is_source
from gequiv.train.sources.rows import Rows, rows_of
from gequiv.train.work import FitResult, FitWork, Module


def fit(
    model: Module,
    x: PyTree,
    y: PyTree = None,
    *,
    sample_weight: ArrayLike | None = None,
    gradients: PyTree = None,
    gradient_weight: float | None = None,
    optimizer: str | optax.GradientTransformation = "adam",
    steps: int = 2000,
    penalty: float | str = 0.0,
    validation: tuple[PyTree, ...] | Source | None = None,
    validation_gradients: PyTree = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    schedule: str = "cosine",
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
    """Minimise `risk` for a copy of any NNX module. Nothing is scaled.

    Args:
        model: It is left unchanged. If its arrays are on a mesh, or `jax.set_mesh` has set one, the
            training keeps their sharding, and splits the rows along the mesh's other axes.
        x: (rows, ...) inputs, or any tree of them. A `np.memmap`, or a source with `__len__` and
            `__getitem__`, may stand for an array, and is read a few minibatches at a time.
        y: Targets, in the same forms. Leave it out if `x` is a source of `(x, y)` pairs.
        sample_weight: (rows,) numbers of at least 0. The loss is then the weighted mean.
        gradients: Targets for the derivatives of y in x, whose mean squared error joins the loss.
            They have the shape of x for one output, and (rows, outputs, inputs) for several. For
            a tree x, give the same tree, with None for an array that has none.
        gradient_weight: The factor on that term. The default is the variance of y over the mean
            square of the gradients, which makes both terms equal for the best constant.
        optimizer: "adam", "adamw", "sgd", or any Optax optimiser, which is used as it is. The
            others take the full batch and compute in float64: "lbfgs"; "lm", which is
            Levenberg-Marquardt; "exchange", which escapes the local minima of a two-layer net
            under "mse"; and "exchange+lm", which polishes that net if its activation is smooth.
        steps: The most to take. L-BFGS and Levenberg-Marquardt stop when they gain nothing more.
            With more than `checkpoint_dir` was given before, the fit goes on from there.
        penalty: The weight of the squared path norm, or "auto" to choose it on `validation`.
        validation: Held-out `(x, y)`, `(x, y, weights)` or a source of pairs, for `eval()` mode.
        validation_gradients: Those of the held-out rows. Without them, the validation loss has no
            such term.
        batch_size: Rows drawn, with replacement, for each step. Default: the full batch.
        learning_rate: Default: 0.03 for a `GroupAveragedMLP`, else 0.01. For such a net, Adam
            moves `a` eight times as far, and "sgd" multiplies the rate by the width.
        schedule: "cosine" decay to 0, or "constant".
        weight_decay: For "adamw".
        loss: As in `risk`. With weights, a function must give a value for each row.
        patience: Stop once this many steps bring no lower validation loss, and keep the best model.
        plus_one: As in `path_norm`.
        seed: Picks the batches, and the exchange's new units.
        checkpoint_dir: Where to save, and to resume from. SIGTERM or Ctrl-C then saves, and raises
            `Interrupted`. A checkpoint of another model, loss, optimiser or data is refused.
        checkpoint_every: Seconds between checkpoints.
        trust_checkpoint: Resume even if the model, its first weights, or a loss or optimiser of
            your own have another fingerprint, as they may after an upgrade of JAX.
        callbacks: Functions of an `Event`, called on the host for each record of the history.
        progress: Whether to show progress on standard error.

    Returns:
        The trained copy, with its history.

    >>> import numpy as np
    >>> from flax import nnx
    >>> import gequiv as gq
    >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
    >>> x = np.random.default_rng(0).normal(size=(200, 3))
    >>> result = gq.fit(net, x, x.max(axis=1))
    >>> bool(result.history["train_loss"][-1] < 1e-3)
    True
    """
    require_module(model, "fit")
    arguments = Arguments(
        optimizer=optimizer,
        steps=steps,
        penalty=penalty,
        batch_size=batch_size,
        learning_rate=learning_rate,
        schedule=schedule,
        weight_decay=weight_decay,
        loss=loss,
        patience=patience,
        plus_one=plus_one,
        seed=seed,
        gradient_weight=gradient_weight,
    )
    if validation is None and (penalty == "auto" or patience is not None):
        raise InputError('penalty="auto" and patience need held-out rows. Pass validation=(x, y).')
    listeners = checked_callbacks(callbacks)
    wide = solver_for(optimizer).needs_float64 or jax.config.jax_enable_x64  # type: ignore[attr-defined]
    with within_memory(), ExitStack() as stack:
        with jax.enable_x64(wide):
            data = [rows_of(x, y, sample_weight)]
            data += [] if validation is None else [_validation_rows(validation, data[0])]
            data = _with_gradients(data, gradients, validation_gradients, gradient_weight)
        work = FitWork(model, arguments, data, listeners)
        stack.enter_context(jax.set_mesh(NO_MESH))
        with jax.enable_x64(wide):
            work.prepare(stack)
            if checkpoint_dir is not None:
                every = non_negative("checkpoint_every", checkpoint_every)
                work.resume(checkpoint_dir, every, trust_checkpoint, stack)
            states = work.run(progress)
        return work.result(states)


def _with_gradients(
    data: list[Rows], gradients: PyTree, held_out: PyTree, weight: float | None
) -> list[Rows]:
    """A weight of 0 leaves them out, once they have been checked."""
    if gradients is None:
        if weight or held_out is not None:
            name = "gradient_weight" if weight else "validation_gradients"
            raise InputError(f"{name} needs the training rows' gradients. Pass gradients=dy_dx.")
        return data
    if held_out is not None and len(data) == 1:
        raise InputError("validation_gradients needs its rows. Pass validation=(x, y).")
    pairs = zip(data, (gradients, held_out), strict=False)
    own = [rows if given is None else rows.with_gradients(given) for rows, given in pairs]
    weight = own[0].balanced_weight() if weight is None else float(weight)
    return [replace(rows, gradient_weight=weight) for rows in own] if weight else data


def _validation_rows(given: tuple[PyTree, ...] | Source, training: Rows) -> Rows:
    if is_source(given):
        given = given, None
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError("validation takes a pair of arrays, (x, y), or (x, y, weights).")
    rows = rows_of(given[0], given[1], given[2] if len(given) == 3 else None, "validation ")
    ours, theirs = (own.blank(len(own))[:2] for own in (training, rows))
    with refusing(
        lambda: (
            f"The validation rows are {described(theirs)}, but the training rows are "
            f"{described(ours)}. Give both the same structure."
        )
    ):
        chex.assert_trees_all_equal_structs(ours, theirs)
    return rows
