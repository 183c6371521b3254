"""The exceptions that gequiv raises on purpose, and helpers that word them."""

import difflib
import importlib
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command line exits with status 2."""


class LimitError(InputError):
    """A request that is valid, but past one of the documented size limits."""


class StorageError(OSError):
    """A result could not be written. What was saved before is intact."""


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal after saving a checkpoint. The same call continues it."""


@contextmanager
def refusing(message: Callable[[], str]) -> Iterator[None]:
    """Turn a failed chex assertion into an `InputError`."""
    try:
        yield
    except AssertionError:
        raise InputError(message()) from None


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
