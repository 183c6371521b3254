"""Tell callbacks of each record, once and in order."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gequiv import hosts
from gequiv.errors import InputError
from gequiv.store.checkpoints.state import RUNNING, TrainState
from gequiv.train.records import history


@dataclass(frozen=True)
class Event:
    """One record of a run's history, in plain numbers, as a callback is given it.

    `fit` and `run_sweep` call each function in their `callbacks` with an event for every record,
    the last step included. A run has up to 50 records. Use them to log or plot the training as it
    goes.

    Attributes:
        step: How many steps the run has taken.
        train_loss: The loss on the training rows, without the penalty. In a sweep, losses are in
            scaled units.
        val_loss: The loss on the validation rows, or None if there are none.
        terms: A dict of the loss's named terms, under the names that they have in the history.
        run: The run's id in results.csv, or None under `fit`.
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


Callback = Callable[[Event], object]
Label = tuple[str | None, float | None]
"""An event's `run` and `penalty`."""

_one_at_a_time = threading.RLock()
"""A CPU trains several packs at once, and a callback need not be thread-safe."""


def checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [None]
    if not all(callable(callback) and not isinstance(callback, type) for callback in listed):
        raise InputError("callbacks takes a list of functions of an event, as in [print].")
    return listed  # type: ignore[return-value]


class Watcher:
    """Follows a pack.

    `labels` has a list for each run of the pack, since it may stand for several rows of results.
    """

    def __init__(
        self,
        callbacks: Sequence[Callback],
        labels: Sequence[Sequence[Label]],
        columns: Mapping[str, int],
    ) -> None:
        self._callbacks, self._labels, self._columns = callbacks, labels, columns
        self._told = np.zeros(len(labels), int)

    def skip(self, states: TrainState, steps: np.ndarray) -> None:
        """Take it that an earlier attempt has told of all that was final in these states."""
        for number, state in enumerate(states.unstacked()):
            slots = history.final_slots(state, steps[number])
            self._told[number] = state.history_steps[slots].max(initial=0)

    def __call__(self, first: int, states: TrainState, steps: np.ndarray) -> None:
        """Tell of what is new in the states of the runs from number `first` on.

        A callback that raises is told no more. The others hear the rest first, since the checkpoint
        that follows is past these records.
        """
        if not hosts.is_primary():
            return
        failures: dict[int, Exception] = {}
        for event in self._news(first, states, steps):
            for position, callback in enumerate(self._callbacks):
                if position not in failures and (error := _tell(callback, event)):
                    failures[position] = error
        if failures:
            raise next(iter(failures.values()))

    def _news(self, first: int, states: TrainState, steps: np.ndarray) -> Iterator[Event]:
        for number, state in enumerate(states.unstacked(), first):
            for slot in history.final_slots(state, steps[number]):
                if (step := int(state.history_steps[slot])) <= self._told[number]:
                    continue
                self._told[number] = step
                terms = {name: float(state.history[slot, at]) for name, at in self._columns.items()}
                train_loss = terms.pop("train_loss")
                val_loss = terms.pop("val_loss", None)
                is_last = bool(state.status != RUNNING and step == state.step)
                for run, penalty in self._labels[number]:
                    yield Event(step, train_loss, val_loss, terms, run, penalty, is_last)


def _tell(callback: Callback, event: Event) -> Exception | None:
    """What the callback raised, if anything."""
    try:
        with _one_at_a_time:
            callback(replace(event, terms=dict(event.terms)))
    except Exception as error:
        name = getattr(callback, "__name__", type(callback).__name__)
        error.add_note(
            f"The callback {name} raised this at step {event.step}, which stopped the training. "
            "Any checkpoint is up to date: mend the callback, and the same call continues."
        )
        return error
    return None
