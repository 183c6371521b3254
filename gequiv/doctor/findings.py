"""One row of the doctor's table."""

from collections.abc import Callable
from typing import Literal, NamedTuple

Result = Literal["ok", "FAILED", "skipped", ""]
Outcome = tuple[Result, str]
Check = tuple[str, Callable[[], Outcome]]
"""A name, and the work."""


class Finding(NamedTuple):
    check: str
    result: Result
    """Empty where the row only states a fact."""
    details: str


def verdict(passed: bool) -> Result:
    return "ok" if passed else "FAILED"
