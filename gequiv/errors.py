"""The exceptions that gequiv raises on purpose, and helpers that word them."""

import difflib
import importlib
import math
import numbers
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """A `ValueError` for bad input, whose message names the cause and the fix.

    gequiv raises it for a wrong argument, config, data file or run directory. Catch it to show the
    message without a traceback, as the command line does before it exits with status 2.

    Example:
        >>> import gequiv as gq
        >>> try:
        ...     gq.run_sweep({"train": {"step": 100}}, "runs")
        ... except gq.InputError as error:
        ...     print(error)
        Unknown key train.step. Did you mean 'steps'?
    """


class LimitError(InputError):
    """An `InputError` for a request that is valid, but past one of the documented size limits.

    It is also raised for work that does not fit in the free memory. Catch it apart from other bad
    input if your program can fall back on a smaller request.

    Example:
        >>> import gequiv as gq
        >>> counts = list(range(1, 1001))
        >>> try:
        ...     gq.run_sweep({"sweep": {"width": counts, "seed": counts}}, "runs")
        ... except gq.LimitError as error:
        ...     print(error)
        The sweep has 1,000,000 runs; the limit is 200,000. Split it.
    """


class StorageError(OSError):
    """An `OSError` for stored work that could not be written or read, as on a full disk.

    What was saved before is intact. Once you have mended the cause, make the same call again, and
    training continues from its last checkpoint.

    Example:
        >>> from pathlib import Path
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> Path("notes").touch()  # a file stands where a folder is needed
        >>> try:
        ...     gq.save_model(nnx.Linear(2, 1, rngs=nnx.Rngs(0)), "notes/model")
        ... except gq.StorageError as error:
        ...     print(error)
        Could not write ... What was saved before is intact. ...
    """


class Interrupted(KeyboardInterrupt):
    """A `KeyboardInterrupt` for training that saved a checkpoint and stopped on a signal.

    `run_sweep` raises it after SIGTERM or Ctrl-C, and so does `fit` if it has a `checkpoint_dir`.
    The same call continues the training. Like any `KeyboardInterrupt`, it passes through
    `except Exception`. The command line turns it into exit status 75.

    XLA cannot be interrupted, so Python waits at its exit for a step that was abandoned. The
    checkpoint is saved by then, and `os._exit` loses nothing.

    Example:
        A script can tell its job scheduler that it should be started again.

        >>> import numpy as np
        >>> from flax import nnx
        >>> import gequiv as gq
        >>> net = gq.nn.GroupAveragedMLP(gq.groups.symmetric(3).natural(), 32, rngs=nnx.Rngs(0))
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> try:
        ...     result = gq.fit(net, x, x.max(axis=1), steps=100, checkpoint_dir="saved")
        ... except gq.Interrupted:
        ...     raise SystemExit(75)
        >>> result.status  # no signal came
        'done'
    """


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """A module that an extra brings, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'{purpose} needs {module}. Install it with: pip install "gequiv[{extra}]"'
        ) from None


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that points from a wrong name to the right one."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    if close:
        return f"Did you mean {names[close[0]]!r}?"
    shown = list(names.values())
    return f"Choose from: {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """`value` as an int, or an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    """`value` as a float, or an error that names the argument."""
    number = value.item() if getattr(value, "shape", None) == () else value
    if type(number) not in (int, float) or not 0 <= number < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(number)
