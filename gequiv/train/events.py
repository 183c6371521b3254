"""Tell callbacks of each record, once and in order."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gequiv import hosts
from gequiv.errors import InputError
from gequiv.store.state import RUNNING, TrainState
from gequiv.train import history


@dataclass(frozen=True)
class Event:
    """What a callback is given: one record of a run's history, as plain numbers."""

    step: int
    """How many steps the run has taken."""
    train_loss: float
    """Without the penalty. In a sweep, losses are in scaled units."""
    val_loss: float | None
    """None without validation rows."""
    terms: dict[str, float]
    """The loss's named terms, under their names in the history."""
    run: str | None
    """The run's id in results.csv, or None under `fit`."""
    penalty: float | None
    """Under `penalty="auto"`, the value being tried. Otherwise None."""
    is_last: bool
    """Whether the run ends here."""


Callback = Callable[[Event], object]
Label = tuple[str | None, float | None]
"""An event's `run` and `penalty`."""

_one_at_a_time = threading.RLock()
"""A CPU trains several packs at once, and a callback need not be thread-safe."""


def checked_callbacks(callbacks: Iterable[Callback]) -> list[Callback]:
    found = list(callbacks) if isinstance(callbacks, Iterable) else [None]
    if not all(map(callable, found)):
        raise InputError("callbacks takes a list of functions of an event, as in [print].")
    return found  # type: ignore[return-value]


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
        failures: dict[int, Exception] = {}
        for event in self._news(first, states, steps) if hosts.is_primary() else ():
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
                losses = terms.pop("train_loss"), terms.pop("val_loss", None)
                is_last = bool(state.status != RUNNING and step == state.step)
                for label in self._labels[number]:
                    yield Event(step, *losses, terms, *label, is_last)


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
