"""The sizes past which data are refused."""

from gequiv.errors import LimitError
from gequiv.memory import require_bytes

MAX_FEATURES = 100_000
MAX_VALUES = 2**30
MAX_CATEGORIES = 1000
WORKING_COPIES = 3
"""How many times over a coded table is held while it is split and scaled."""

_FEWER = "Use fewer rows or columns. Each category of a column counts as one feature."


def check_shape(rows: int, features: int, source: str, copies: int = 1) -> None:
    """Refuse a table that is past a limit, or whose `copies` in float64 do not fit in memory."""
    if features > MAX_FEATURES:
        raise LimitError(
            f"{source} has {features:,} features, and the limit is {MAX_FEATURES:,}. Use fewer "
            "columns, and check that each row is one example."
        )
    if rows * features > MAX_VALUES:
        raise LimitError(
            f"{source} has {rows:,} rows of {features:,} features, which would need "
            f"{rows * features / 2**27:,.1f} GiB, and the limit is {MAX_VALUES:,} values in all. "
            f"{_FEWER}"
        )
    what = f"{source}, with {rows:,} rows of {features:,} features,"
    require_bytes(8 * copies * rows * features, what, _FEWER)
