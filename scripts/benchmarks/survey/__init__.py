"""Every feature through each of its interfaces, beside what a user would write by hand."""

import secrets
import sys
from argparse import Namespace

from benchmarks.survey import commands, frozen, interfaces, measures, runs, training
from benchmarks.survey.entries import HAND_LIMIT, SIZES, Draw, Entry, Timing
from benchmarks.survey.grids import LIMIT
from benchmarks.timing import geometric_mean, print_row

PARTS = interfaces, frozen, measures, training, runs, commands
ENTRIES = [entry for part in PARTS for entry in part.ENTRIES]
COLUMNS = "feature", "interface", "input", "sizes", "gequiv, ms", "other, ms", "ratio", "limit"

Row = tuple[Entry, str, Timing]


def name_of(entry: Entry, size: str) -> str:
    return f"{entry.feature}/{entry.interface}/{size}"


def chosen(texts: list[str] | None) -> list[tuple[Entry, str]]:
    """Entries and sizes, with those of one feature and size together, since they share a case."""
    features = list(dict.fromkeys(entry.feature for entry in ENTRIES))
    pairs = [(entry, size) for size in SIZES for entry in ENTRIES if size in entry.sizes]
    pairs.sort(key=lambda pair: features.index(pair[0].feature))
    return [pair for pair in pairs if any(text in name_of(*pair) for text in texts or [""])]


def excess(row: Row) -> float:
    """The ratio over its limit. A row without a limit comes last."""
    entry, _, timing = row
    return timing.ratio / entry.limit if entry.limit else 0


def print_rows(rows: list[Row]) -> None:
    print_row(*COLUMNS, header=True)
    for entry, size, timing in sorted(rows, key=excess, reverse=True):
        labels = entry.feature, entry.interface, size, timing.sizes
        times = (f"{value:,.3f}" for value in (timing.ours, timing.other))
        print_row(*labels, *times, f"{timing.ratio:.2f}", str(entry.limit or "none"))
    print(f"\nOf {len(rows)} rows, {sum(excess(row) > 1 for row in rows)} are above their limit.")
    if ratios := [timing.ratio for entry, _, timing in rows if entry.limit in (HAND_LIMIT, LIMIT)]:
        print(f"Beside hand-written code, the geometric mean is {geometric_mean(ratios):.2f}.")


def run(options: Namespace) -> None:
    if not (pairs := chosen(options.only)):
        raise SystemExit("No row's feature/interface/input holds the text of --only.")
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    print(f"--seed {seed} draws these sizes again. The ratio is gequiv's time over the other's.")
    print("The other side is written by hand, unless the interface names another.\n", flush=True)
    rows = []
    for entry, size in pairs:
        timing = entry.measure(Draw(seed, entry.feature, size))
        rows.append((entry, size, timing))
        done = f"{len(rows)} of {len(pairs)}: {name_of(entry, size)}, {timing.ratio:.2f}"
        print(done, file=sys.stderr)
    print_rows(rows)
