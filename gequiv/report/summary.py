"""The few lines of plain text that the command line prints."""

import os
import textwrap

from gequiv.report.comparisons import Gain, gains, savings
from gequiv.report.reading import what_was_read
from gequiv.report.study import Study
from gequiv.report.text import findings, targets
from gequiv.report.text.headlines import headlines, left_out
from gequiv.report.text.tables import TextTable, mean_error, table
from gequiv.report.wording import ABSENT, clip, number, power, spread, wrap_list

COLUMNS = 100
MAX_KINDS = 6
MAX_ROWS = 12
MAX_NOTES = 4
MAX_TARGETS = 8
MAX_NAMES = 12


def summarize(directory: str | os.PathLike[str]) -> str:
    """Describe a run directory's best run, gains and errors in plain text.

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
    sentence, scores = findings.best(study)
    head = [findings.progress(study), *wrap_list(sentence, COLUMNS)]
    listed = ", ".join(f"{name} {value}" for name, value in scores.items())
    head += [f"  {line}" for line in wrap_list(listed, COLUMNS - 2)]
    by_width, gained = gains(study, "width"), []
    series = headlines(study, by_width, gains(study, "neurons"), savings(study))
    for title, lines in series.items():
        gained += [clip(title, 2 * COLUMNS) + ":", *(f"  {line}" for line in lines)]
    if any("[" in line for line in gained):
        gained.append("Brackets are 95% intervals over seeds.")
    recorded = [*study.manifest.data.notes, *study.manifest.notes]
    notes = [*study.caveats(), *left_out(by_width), *recorded[:MAX_NOTES]]
    notes = [clip(note, 3 * COLUMNS) for note in notes]
    if len(recorded) > MAX_NOTES:
        notes.append(f"The report has {len(recorded) - MAX_NOTES:,} more notes.")
    alarms = [f"Warning: {clip(text, 5 * COLUMNS)}" for text in study.manifest.alarms]
    each = _aligned(targets.of_run(study, study.best_run, MAX_TARGETS)) if study.best_run else []
    read = what_was_read(study.manifest.data, MAX_NAMES) if study.manifest.data.files else {}
    blocks = [
        _wrap([f"{heading}: {clip(text, 3 * COLUMNS)}" for heading, text in read.items()]),
        _wrap(alarms),
        _wrap(head),
        each,
        _wrap(gained),
        _wrap(findings.plain_shares(study)),
        _errors(study, by_width),
        _wrap(notes),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrap(lines: list[str]) -> list[str]:
    return [textwrap.fill(line, COLUMNS, subsequent_indent="    ") for line in lines]


def _errors(study: Study, by_width: list[Gain]) -> list[str]:
    """The kinds side by side, at evenly spaced sizes if there are too many."""
    if len(study.results) == 1 or study.chosen.empty:
        return []
    points = dict.fromkeys(
        zip(*(study.chosen[key] for key in ("variant", "samples", "width")), strict=True)
    )
    variants = list(study.grids)[:MAX_ROWS]
    room = MAX_ROWS // len(variants)
    sizes = sorted({size for _, size, _ in points})
    widths = sorted({width for _, _, width in points})
    sizes = spread(sizes, max(min(3, room), room // len(widths)))
    widths = spread(widths, room // len(sizes))
    kinds = study.kinds[:MAX_KINDS]
    compared = [kind for kind in kinds if any(gain.kind == kind for gain in by_width)]
    signs = {"": "", "at least": "> ", "at most": "< "}
    ratios = {gain[:4]: f"{signs[gain.bound]}{power(gain.ratio.value)}x" for gain in by_width}
    ratios |= {gain[:4]: f"{gain.scatter('x')}*" for gain in by_width if gain.disagree}
    rows = []
    for variant in variants:
        grids = study.grids[variant]
        for size, width in ((n, m) for n in sizes for m in widths if (variant, n, m) in points):
            i, j = int(study.widths.searchsorted(width)), int(study.samples.searchsorted(size))
            errors = [mean_error(grids[kind], i, j) if kind in grids else ABSENT for kind in kinds]
            gained = [ratios.get((variant, kind, width, size), ABSENT) for kind in compared]
            rows.append([clip(variant, 48), number(size), number(width), *errors, *gained])
    if not rows:
        return []
    names = [f"{kind} gain" if len(compared) > 1 else "gain" for kind in compared]
    caption = study.measure.label[0].upper() + study.measure.label[1:]
    caption += ", geometric mean over seeds" if study.chosen["seed"].nunique() > 1 else ""
    if len(rows) < len(points):
        caption += f" ({len(rows)} of {len(points):,} rows; the report has them all)"
    if len(kinds) < len(study.kinds):
        caption += f" ({len(kinds)} of {len(study.kinds):,} kinds; the report has them all)"
    lines = _aligned(table(caption, ["setting", "samples", "width", *kinds, *names], rows))
    if any(cell.endswith("*") for row in rows for cell in row[1:]):
        lines.append("* The seeds disagree. These are the least and the greatest of their gains.")
    return lines


def _aligned(shown: TextTable) -> list[str]:
    if not shown.rows:
        return []
    lines = [shown.header, *shown.rows]
    spans = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
    return [f"{shown.caption}:", *("".join(map(str.rjust, line, spans)) for line in lines)]
