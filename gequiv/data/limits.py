"""The sizes past which data are refused."""

from gequiv.errors import LimitError

MAX_FEATURES = 100_000
MAX_VALUES = 2**30
MAX_CATEGORIES = 1000


def check_shape(rows: int, features: int, source: str) -> None:
    if features > MAX_FEATURES:
        raise LimitError(
            f"{source} has {features:,} features, and the limit is {MAX_FEATURES:,}. Use fewer "
            "columns, and check that each row is one example."
        )
    if rows * features > MAX_VALUES:
        raise LimitError(
            f"{source} has {rows:,} rows of {features:,} features, and the limit is "
            f"{MAX_VALUES:,} values in all. Use fewer rows or columns."
        )
