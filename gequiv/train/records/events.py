"""Tell callbacks of each record, once and in order."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from gequiv import hosts
from gequiv.errors import InputError
from gequiv.store.checkpoints.state import RUNNING, TrainState, Weights
from gequiv.train.records.history import Cadence


@dataclass(frozen=True)
class Event:
    """One record of a run's history, in plain numbers, as a callback is given it.

    `fit` and `run_sweep` call each function in their `callbacks` with an event for every record,
    the last step included. Use them to log or plot the training as it goes, or to evaluate `model`
    in your own way.

    Callbacks run one at a time, on the first host alone, so with several hosts they must not call
    `save_model`. If one raises, training saves any checkpoint and passes the exception on. A
    resumed run tells only of the records that are newer than its checkpoint.

    Attributes:
        step: How many steps the run has taken.
        train_loss: The loss on the training rows, without the penalty. In a sweep, losses are in
            scaled units.
        val_loss: The loss on the validation rows, or None if there are none.
        terms: A dict of the loss's named terms and the metrics, under their names in the history.
        run: The run's id in results.csv, or None under `fit`. Each candidate of the kind "auto"
            has an id of its own.
        penalty: The value being tried under `penalty="auto"`, and otherwise None.
        is_last: Whether the run ends with this record.

    Example:
        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> events = []
        >>> result = gq.fit(net, x, x.max(axis=1), steps=3, callbacks=[events.append])
        >>> [(event.step, event.is_last) for event in events]
        [(1, False), (2, False), (3, True)]
    """

    step: int
    train_loss: float
    val_loss: float | None
    terms: dict[str, float]
    run: str | None
    penalty: float | None
    is_last: bool

    @cached_property
    def model(self) -> Any:
        """A copy of the model at this step, in `eval()` mode. Under `ema` it is the average.

        It is made when it is first read, which must be during the callback. It may then be kept.
        The first reading may repeat half a second of training, which then pauses at every record.
        """
        if id(self) not in _models:
            raise InputError(
                "event.model is made on demand, and the training has moved on. Read it inside the "
                "callback, as in models.append(event.model)."
            )
        return _models[id(self)]()


Callback = Callable[[Event], object]
Label = tuple[str | None, float | None]
"""An event's `run` and `penalty`."""

_one_at_a_time = threading.RLock()
"""A CPU trains several packs at once, and a callback need not be thread-safe."""
_models: dict[int, Callable[[], object]] = {}
"""By the id of an event that is being told. An event that is kept thus holds on to no weights."""


def checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [None]
    if not all(callable(callback) and not isinstance(callback, type) for callback in listed):
        raise InputError("callbacks takes a list of functions of an event, as in [print].")
    return listed  # type: ignore[return-value]


class Watcher:
    """Follows a pack.

    `labels` has a list for each run of the pack, since it may stand for several rows of results.
    `model_of` makes an event's `model`, from a run's number in the pack and its solver's variables.
    """

    def __init__(
        self,
        callbacks: Sequence[Callback],
        labels: Sequence[Sequence[Label]],
        columns: Mapping[str, int],
        model_of: Callable[[int, Weights], object],
    ) -> None:
        self._callbacks, self._labels, self._columns = callbacks, labels, columns
        self._model_of = model_of
        self._told = np.zeros(len(labels), int)

    def skip(self, states: TrainState) -> None:
        """Take it that an earlier attempt has told of all up to these states."""
        self._told[:] = states.step

    def __call__(
        self,
        first: int,
        states: TrainState,
        cadences: Sequence[Cadence],
        weights_at: Callable[[int], Weights],
    ) -> None:
        """Tell of what is new in the states of the runs from number `first` on.

        `weights_at` gives those runs' weights at a step, and is asked in the order of the steps.
        A callback that raises is told no more. The others hear the rest first, since the checkpoint
        that follows is past these records.
        """
        if not hosts.is_primary():
            return

        def model(lane: int, step: int) -> object:
            weights = jax.tree.map(lambda leaf: np.array(leaf[lane]), weights_at(step))
            return self._model_of(first + lane, weights)

        failures: dict[int, Exception] = {}
        for step, lane, event in sorted(self._news(first, states, cadences), key=itemgetter(0)):
            make = partial(model, lane, step)
            for position, callback in enumerate(self._callbacks):
                if position not in failures and (error := _tell(callback, event, make)):
                    failures[position] = error
        if failures:
            raise next(iter(failures.values()))

    def _news(
        self, first: int, states: TrainState, cadences: Sequence[Cadence]
    ) -> Iterator[tuple[int, int, Event]]:
        """Each with its step, and its run's place in `states`."""
        for lane, (state, cadence) in enumerate(zip(states.unstacked(), cadences, strict=True)):
            number, slots = first + lane, cadence.final_slots(state)
            for slot in slots[state.history_steps[slots] > self._told[number]]:
                step = self._told[number] = int(state.history_steps[slot])
                terms = {name: float(state.history[slot, at]) for name, at in self._columns.items()}
                train_loss = terms.pop("train_loss")
                val_loss = terms.pop("val_loss", None)
                is_last = bool(state.status != RUNNING and step == state.step)
                for run, penalty in self._labels[number]:
                    yield (
                        step,
                        lane,
                        Event(step, train_loss, val_loss, terms, run, penalty, is_last),
                    )


def _tell(callback: Callback, event: Event, model: Callable[[], object]) -> Exception | None:
    """What the callback raised, if anything."""
    event = replace(event, terms=dict(event.terms))
    _models[id(event)] = model
    try:
        with _one_at_a_time:
            callback(event)
    except Exception as error:
        name = getattr(callback, "__name__", type(callback).__name__)
        error.add_note(
            f"The callback {name} raised this at step {event.step}, which stopped the training. "
            "Any checkpoint is up to date: mend the callback, and the same call continues."
        )
        return error
    finally:
        del _models[id(event)]
    return None
