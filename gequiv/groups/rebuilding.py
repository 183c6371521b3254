"""Declarations that are refused for a new model, though stored weights may rest on them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gequiv.errors import InputError

_IS_REBUILDING = ContextVar("is_rebuilding", default=False)


class DegenerateError(InputError):
    """A declaration that is well defined, but surely not what was meant."""


@contextmanager
def rebuilding() -> Iterator[None]:
    """Accept degenerate declarations, for a model whose weights exist already."""
    token = _IS_REBUILDING.set(True)
    try:
        yield
    finally:
        _IS_REBUILDING.reset(token)


def is_rebuilding() -> bool:
    return _IS_REBUILDING.get()


def refuse_new(message: str) -> None:
    """Raise a `DegenerateError`, except while `rebuilding`."""
    if not is_rebuilding():
        raise DegenerateError(message)
