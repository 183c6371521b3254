"""The flags by which a table says how far to trust a row."""

from gequiv.report.comparisons import Gain, Saving, Slope
from gequiv.report.wording import number

MEANINGS = {
    "stalled": "that many seeds rest on a stalled run, whose error describes the optimiser.",
    "seeds disagree": "their own least and greatest are given, and no mean. Sweep over more seeds.",
    "includes 1": "the interval does not show which net is better.",
    "flat from": "plain does as well with that many samples, so the factor overstates the saving.",
}


def flags(comparison: Gain | Saving | Slope) -> str:
    """The cell of a column that is headed "flags"."""
    doubt = ""
    if isinstance(comparison, Gain) and comparison.includes_one:
        doubt = "includes 1"
    elif isinstance(comparison, Saving) and comparison.enough < comparison.samples:
        doubt = f"flat from {number(comparison.enough)}"
    return row_flags(comparison.stalled, comparison.disagree, doubt)


def row_flags(stalled: int, disagree: bool = False, doubt: str = "") -> str:
    """`doubt` is about the estimate, which is not given where the seeds disagree."""
    raised = [f"{stalled:,} stalled" if stalled else "", "seeds disagree" if disagree else doubt]
    return ", ".join(filter(None, raised))
