"""The sizes past which a group or a representation is refused, before any memory is taken."""

import math

from gequiv.errors import LimitError
from gequiv.memory import require_bytes

MAX_FEATURES = 2**24
MAX_ENTRIES = 2**27


def spell_count(count: int) -> str:
    """A count for a message. Python refuses to print the digits of a very large one."""
    return f"{count:,}" if count < 10**30 else f"about 10^{round(math.log10(count))}"


def require_entries(entries: int, what: str, advice: str, bytes_each: int = 8) -> None:
    if entries > MAX_ENTRIES:
        raise LimitError(
            f"{what} would take {spell_count(entries)} entries, and the limit is "
            f"{MAX_ENTRIES:,}. {advice}"
        )
    require_bytes(entries * bytes_each, what, advice)


def require_size(dim: int, entries: int) -> None:
    """Refuse generators on `dim` features that hold `entries` non-zero entries in all."""
    advice = "Use a smaller group, fewer copies or shorter orbits, such as G.cosets(H)."
    if dim > MAX_FEATURES:
        raise LimitError(
            f"This would have {spell_count(dim)} features, and the limit is {MAX_FEATURES:,}. "
            + advice
        )
    require_entries(entries, f"The generators on {dim:,} features", advice, bytes_each=16)
