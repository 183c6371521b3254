"""What a first config holds, for a table of examples or for a built-in source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gequiv.datasets.columns.giveaways import giveaways
from gequiv.datasets.columns.inference import doubt_about_text, holds_text, misspelt, plain_labels
from gequiv.datasets.columns.suspects import check_summary_rows, row_counters
from gequiv.datasets.io.cells import read_numbers
from gequiv.datasets.io.table import ARRAY_COLUMN, Table, by_array, listed, name_key
from gequiv.errors import InputError
from gequiv.starter.layout import comments, example_sweep, setting, toml_value

_TARGET_NAMES = ("target", "label", "class", "y")
_MOST_LISTED = 200

_SYNTHETIC = """\
[data]
target = "hexagon"     # a built-in source; `gequiv init FILE` starts from a file of your own
noise = 0.1
samples = 1000

# A built-in source brings its own symmetry. For a file, declare it:
# [[symmetry.generators]]
# cycles = [["left", "right"]]  # moves each column's value to the next
# negate = ["sideways"]  # then flips these signs
"""
_SPLIT_AND_SYMMETRY = """\
test = 0.2             # a fraction or a number of rows; or test_path = "..."
# validation = 0.1     # of the rest. Left out, a small table is cross-validated instead
split = "auto"         # at random, or a stretch of a recording; a row's images stay with it

# Until you declare a symmetry, the model has none. Give one table for each generator of the group,
# naming inputs and targets alike, then test it with `gequiv check`. Or let `gequiv find` search.
# [[symmetry.generators]]
# {example}\
# Its keys: cycles (each column's value moves to the next), negate (signs flip after the move),
# values (categories move) and classes (labels move). By position: perm, sign, matrix, output_perm,
# output_sign and output_matrix.
"""
_TRAINING = """
[model]
kind = "auto"          # tries some nets that suit the data, and averages the best
# A key that you add, such as depth = 2, binds every net. For one net of your own choice, set kind
# to "averaged", "len" or "residual". "plain" and "augmented" are the baselines.

"""


def synthetic_config() -> str:
    return _SYNTHETIC + _training(samples=[100, 1000])


def table_config(path: Path, table: Table) -> str:
    """On the columns of the `table` that was read from `path`."""
    notes = [*table.notes, *check_summary_rows(table)]
    counters = row_counters(table, table.columns, named_only=True)
    flaws = {name: _flaws(table, name) for name in table.columns if name not in counters}
    bad_rows = {name: rows for name, rows in flaws.items() if rows is not None}
    arrays = by_array(bad_rows)
    if len(arrays) < 2:
        raise InputError(
            f"{table.source} has {len(arrays)} usable column(s) or array(s), and needs an input "
            "and a target. Check that its cells are plain numbers or categories."
        )
    target = _likely_target(table, arrays)
    targets = arrays.pop(target)
    candidates = [name for names in arrays.values() for name in names]
    leaks = _leaks(table, candidates, targets)
    notes += [f"{toml_value(name)} is ignored, since it {why}." for name, why in leaks.items()]
    inputs = [name for name in candidates if name not in leaks]
    used = {*inputs, *targets}
    ignored = [name for name in table.columns if name not in used] + list(table.unusable)
    task = _task(table, targets)

    columns = listed([*arrays, target], _MOST_LISTED)
    contents = f"{table.source!r} has {len(table.frame):,} rows, and the columns {columns}."
    lines = [
        comments(contents, *notes),
        "[data]\n",
        setting("path", path.absolute().as_posix()),
        setting("targets", [target], "a guess: check it. The other columns are inputs"),
        setting("ignore", ignored, "columns to leave out, such as identifiers and other answers"),
        "# If some rows count more than others, name their column of weights in the key weight.\n",
        setting("task", task, '"regression" or "classification"'),
        _categorical(table, [*inputs, *targets]),
    ]
    if bad := int(np.any([bad_rows[name] for name in used], axis=0).sum()):
        reason = f"{bad:,} row(s) have a missing or non-numeric cell"
        lines.append(setting("drop_bad_rows", True, reason))
    example = setting("cycles", [inputs[:2]]) if inputs[1:] else setting("negate", inputs)
    lines.append(_SPLIT_AND_SYMMETRY.format(example=example))
    most = max(1, (len(table.frame) - bad) // 2)
    return "".join(lines) + _training(samples=sorted({max(1, most // 10), most}))


def _training(samples: list[int]) -> str:
    kinds = ["plain", "averaged"]
    return _TRAINING + example_sweep(
        kind=kinds, width=[8, 32, 128], samples=samples, seed=[0, 1, 2]
    )


def _leaks(table: Table, inputs: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """The inputs that would make the errors look too good, with why. One input always stays."""
    leaks = dict.fromkeys(row_counters(table, inputs), "seems to number the rows")
    if len(targets) == 1:
        lone = [name for name in inputs if name not in leaks and not ARRAY_COLUMN.fullmatch(name)]
        reason = f"gives {toml_value(targets[0])} away by itself"
        leaks |= dict.fromkeys(giveaways(table, lone, targets[0]), reason)
    if len(leaks) == len(inputs):
        leaks.popitem()
    return leaks


def _flaws(table: Table, name: str) -> np.ndarray | None:
    """A column's bad rows; None if it is better left out."""
    cells = table.frame[name]
    if not holds_text(table, name):
        bad = ~np.isfinite(read_numbers(cells, table.decimal))
    elif doubt_about_text(table, name):
        return None
    else:
        bad = plain_labels(table, name).isna()
    return None if bad.mean() > 0.5 else bad


def _categorical(table: Table, names: Sequence[str]) -> str:
    texts = [name for name in names if holds_text(table, name)]
    labels = {name: plain_labels(table, name).categories for name in texts}
    alike = {name: pair for name in texts if (pair := misspelt(list(labels[name])))}
    remark = "numeric columns to one-hot code, as text columns are"
    if alike:
        example = toml_value(next(iter(alike.values())))
        remark = f"keeps {example} apart; if they are one, mend the file"
    return setting("categorical", list(alike), remark)


def _likely_target(table: Table, arrays: dict[str, list[str]]) -> str:
    spelled = {name_key(name): name for name in arrays}
    is_coordinate = table.is_text and "x" in spelled
    names = [
        name for name in _TARGET_NAMES if name in spelled and (name != "y" or not is_coordinate)
    ]
    return spelled[names[0]] if names else list(arrays)[-1]


def _task(table: Table, targets: Sequence[str]) -> str:
    name = targets[0]
    labelled = name_key(name) in ("label", "class") and table.frame[name].nunique() <= 100
    return "classification" if labelled or holds_text(table, name) else "regression"
