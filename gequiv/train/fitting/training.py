"""Drive a fit's pack to its end, from its first weights or from a checkpoint."""

import math
import threading
from contextlib import ExitStack

import jax

from gequiv import hosts
from gequiv.store.checkpoints.state import RUNNING, TrainState, Weights
from gequiv.train.fitting.pack import FitPack
from gequiv.train.fitting.resuming import Checkpointing, continued, resume
from gequiv.train.records.events import Callback, Watcher
from gequiv.train.runtime.driver import Driver
from gequiv.train.runtime.progress import progress_bar
from gequiv.train.runtime.signals import stop_requests


def train(
    pack: FitPack,
    checkpointing: Checkpointing | None,
    callbacks: list[Callback],
    progress: bool,
    stack: ExitStack,
) -> TrainState:
    """The runs' last states. The directory and the signals are held until `stack` closes."""
    jobs = pack.jobs
    if checkpointing is None:
        program, states = pack.start(pack.optimizer_for_matrices())
        earlier_steps = pack.arguments.steps
        save = None
        stop = threading.Event()
    else:
        # A fit that is refused must not stop the one that is running there.
        program, states, earlier_steps, save = resume(pack, checkpointing)
        with hosts.together():
            stack.enter_context(checkpointing.writer.holding())
        if hosts.on_any(checkpointing.series.has_grown()):
            program, states, earlier_steps, save = resume(pack, checkpointing)
            hosts.barrier()  # all have read the checkpoint before any is written
        stop = stack.enter_context(stop_requests())
        stack.callback(checkpointing.series.wait)

    def model_of(run: int, variables: Weights) -> object:
        return pack.model.fitted(variables, alone=jax.process_count() > 1)

    watcher = None
    if callbacks:
        tried = pack.arguments.penalties if pack.arguments.penalty == "auto" else [None]
        watcher = Watcher(
            callbacks, [[(None, penalty)] for penalty in tried], pack.columns, model_of
        )
        watcher.skip(states)
    if earlier_steps < pack.arguments.steps:
        states = continued(states, earlier_steps, pack)
    was_finished = not (states.status == RUNNING).any()

    with progress_bar("Training", progress and hosts.is_primary()) as show_progress:
        driver = Driver(
            program,
            jobs,
            states,
            lanes=1,
            save=save,
            checkpoint_every=checkpointing.every if checkpointing else math.inf,
            stop=stop,
            feed=pack.feed,
            watcher=watcher,
            on_progress=show_progress,
        )
        del states  # the driver works on a copy, and one is enough to hold
        states = driver.run()
    if save is not None and not was_finished:
        save(states)
    if checkpointing:
        checkpointing.series.finish()
    return states
