"""The few lines of plain text that the command line prints."""

import os
import textwrap
from collections.abc import Iterable
from itertools import product

import numpy as np

from gequiv.report.comparisons import Gain, gains, savings
from gequiv.report.reading import what_was_read
from gequiv.report.study import Study
from gequiv.report.text import findings, searches, targets
from gequiv.report.text.flags import row_flags
from gequiv.report.text.headlines import headlines, left_out
from gequiv.report.text.notes import caveats
from gequiv.report.text.tables import TextTable, mean_error, table
from gequiv.report.wording import ABSENT, clip, number, power, spread, wrap_list

COLUMNS = 100
MAX_ROWS = 12
MAX_NOTES = 4
MAX_TARGETS = 8
MAX_NAMES = 12

Point = tuple[str, float, float]
"""A variant, a sample size and a width."""


def summarize(directory: str | os.PathLike[str]) -> str:
    """Describe a run directory's gains, best run and errors in plain text.

    This is the summary that the command line prints after training. It stays short for a sweep of
    any size, and the page of `write_report` has the rest. Nothing is written.

    Args:
        directory: The run directory. Its sweep need not be finished.

    Returns:
        The text, as one string of several lines.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> print(gq.report.summarize("runs"))
        Read for training: the data, 100 rows
        Inputs: x[0], x[1]
        Targets: y
        <BLANKLINE>
        1 of 1 run finished on arrays (group: S2, order 2).
        Run r... (averaged, width 8, 72 samples, seed 0).
          test MSE ...
    """
    study = Study(directory)
    data, by_width = study.manifest.data, gains(study, "width")
    bought = headlines(study, by_width, gains(study, "neurons"), savings(study))
    errors = _errors(study, by_width)
    explained = list(dict.fromkeys(line for headline in bought for line in headline.legend))
    read = what_was_read(data, MAX_NAMES) if data.files else {}
    blocks = [
        _wrap(f"Warning: {clip(text, 5 * COLUMNS)}" for text in study.manifest.alarms),
        _headline_lines(bought) + _wrap(explained),
        _wrap(f"{heading}: {clip(text, 3 * COLUMNS)}" for heading, text in read.items()),
        _wrap(_best_run_lines(study)),
        _aligned(targets.of_run(study, study.best_run, MAX_TARGETS)) if study.best_run else [],
        *_search_blocks(study),
        _wrap(findings.plain_shares(study)),
        _aligned(errors) + _wrap(line for line in errors.legend if line not in explained),
        _wrap(_notes(study, by_width)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrap(lines: Iterable[str]) -> list[str]:
    return [textwrap.fill(line, COLUMNS, subsequent_indent="    ") for line in lines]


def _headline_lines(bought: list[TextTable]) -> list[str]:
    lines = [line for headline in bought for line in _aligned(headline)]
    if any("[" in cell for headline in bought for row in headline.rows for cell in row):
        lines.append("Brackets are 95% intervals over seeds.")
    return lines


def _best_run_lines(study: Study) -> list[str]:
    sentence, scores = findings.best(study)
    listed = ", ".join(f"{name} {value}" for name, value in scores.items())
    indented = [f"  {line}" for line in wrap_list(listed, COLUMNS - 2)]
    return [findings.progress(study), *wrap_list(sentence, COLUMNS), *indented]


def _search_blocks(study: Study) -> list[list[str]]:
    if (account := searches.account(study)) is None:
        return []
    config = [*_wrap([account.best]), "", account.config] if account.config else []
    return [_wrap([account.chosen]), config, _aligned(account.tried)]


def _notes(study: Study, by_width: list[Gain]) -> list[str]:
    recorded = [*study.manifest.data.notes, *study.manifest.notes]
    notes = [*caveats(study), *left_out(study, by_width), *recorded[:MAX_NOTES]]
    if len(recorded) > MAX_NOTES:
        notes.append(f"The report has {len(recorded) - MAX_NOTES:,} more notes.")
    return [clip(note, 3 * COLUMNS) for note in notes]


def _errors(study: Study, by_width: list[Gain]) -> TextTable:
    """The kinds side by side, at evenly spaced sizes if there are too many."""
    if len(study.results) == 1 or study.chosen.empty:
        return TextTable("", [], [])
    points = set(study.chosen[["variant", "samples", "width"]].itertuples(index=False, name=None))
    kinds = study.kinds
    compared = [kind for kind in kinds if any(gain.kind == kind for gain in by_width)]
    if len(study.groups) > 1:  # the headline has the gains, and the groups' names need the room
        compared = []
    ratios = {gain.place: gain for gain in by_width}
    rows = []
    for variant, samples, width in _spread_points(points, list(study.grids)[:MAX_ROWS]):
        grids = study.grids[variant]
        i, j = int(study.widths.searchsorted(width)), int(study.samples.searchsorted(samples))
        errors = [mean_error(grids[kind], i, j) if kind in grids else ABSENT for kind in kinds]
        gained = [ratios.get((variant, kind, width, samples)) for kind in compared]
        stalled = np.any([grids[kind].stalled[:, i, j] for kind in kinds if kind in grids], axis=0)
        flags = row_flags(stalled.sum(), any(gain.disagree for gain in gained if gain))
        size = [number(samples), number(width)]
        rows.append([clip(variant, 48), *size, *errors, *map(_short, gained), flags])
    names = [f"{kind} gain" if len(compared) > 1 else "gain" for kind in compared]
    caption = study.measure.label[0].upper() + study.measure.label[1:]
    if study.chosen["seed"].nunique() > 1:
        caption += ", geometric mean over seeds"
    if len(rows) < len(points):
        caption += f" ({len(rows)} of {len(points):,} rows; the report has them all)"
    return table(caption, ["setting", "samples", "width", *kinds, *names, "flags"], rows)


def _spread_points(points: set[Point], variants: list[str]) -> list[Point]:
    """At most `MAX_ROWS` of them."""
    room = MAX_ROWS // len(variants)
    sizes = sorted({samples for _, samples, _ in points})
    widths = sorted({width for _, _, width in points})
    sizes = spread(sizes, max(min(3, room), room // len(widths)))
    widths = spread(widths, room // len(sizes))
    return [point for point in product(variants, sizes, widths) if point in points]


def _short(gain: Gain | None) -> str:
    """Without its interval."""
    if gain is None:
        return ABSENT
    if gain.disagree:
        return gain.text("x")
    sign = {"": "", "at least": "> ", "at most": "< "}[gain.bound]
    return f"{sign}{power(gain.ratio.value)}x"


def _aligned(shown: TextTable) -> list[str]:
    if not shown.rows:
        return []
    lines = [shown.header, *shown.rows]
    spans = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    aligned = ["".join(map(str.rjust, line, spans)).rstrip() for line in lines]
    return [*_wrap([f"{clip(shown.caption, 2 * COLUMNS)}:"]), *aligned]
