"""The commented config that `gequiv init` prints."""

import json
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gequiv.datasets.columns.giveaways import giveaways
from gequiv.datasets.columns.inference import doubt_about_text, holds_text, misspelt, plain_labels
from gequiv.datasets.columns.suspects import check_summary_rows, row_counters
from gequiv.datasets.io.cells import read_numbers
from gequiv.datasets.io.reading import read_table
from gequiv.datasets.io.table import ELEMENT, Table, name_key
from gequiv.errors import InputError

_TARGET_NAMES = ("target", "label", "class", "y")
_MOST_LISTED = 200
_MOST_EXCHANGED = 20_000
"""Rows times the cube of the outputs, as a step of the exchange costs if the group acts on those.
Beyond this, minibatches are faster."""

_SYNTHETIC = """\
[data]
target = "hexagon"     # a built-in source; `gequiv init FILE` starts from a file of your own
noise = 0.1
samples = 1000

# A built-in source brings its own symmetry. For a file, declare it:
# [[symmetry.generators]]
# cycles = [["left", "right"]]     # moves each column's value to the next
# negate = ["sideways"]            # then flips these signs
"""

_SPLIT = """\
test = 0.2             # a fraction or a number of rows; or test_path = "..."
validation = 0.1       # of the rest; 0 for none
split = "auto"         # at random, or a stretch of a recording; a row's images stay with it
"""

_SYMMETRY = """\
# Until you declare a symmetry, the model has none. Give one table for each generator of the
# group, naming inputs and targets alike, then test it with `gequiv check`.
# [[symmetry.generators]]
# {example}
# Its keys: cycles (each column's value moves to the next), negate (signs flip after the move),
# values (categories move) and classes (labels move). By position: perm, sign, matrix,
# output_perm, output_sign and output_matrix.
"""

_EXCHANGE = """\
# The exchange needs float64. On a TPU, use "adam", or run with JAX_PLATFORMS=cpu.
optimizer = "exchange" # for regression at depth 1; otherwise "adam", "adamw", "sgd", "lbfgs", "lm"
steps = 1000"""

_ADAM = """\
optimizer = "adam"     # or "adamw", "sgd", "lbfgs", "lm"; for regression at depth 1, "exchange"
steps = 6000
batch_size = 256       # left out: the full batch"""

_REST = """\
[model]
kind = "averaged"      # or "len" or "residual"; "plain" and "augmented" are the baselines
width = 64             # orbits of neurons; for plain and augmented, neurons
depth = 1
activation = "silu"

[train]
{solver}
penalty = 1e-5         # on the squared path norm; "auto" chooses it on the validation rows
seed = 0

# `gequiv sweep` trains every combination of these lists.
# [sweep]
# kind = ["plain", "averaged"]
# width = [8, 32, 128]
# samples = {samples}
# seed = [0, 1, 2]
"""


def starter_config(path: str | os.PathLike[str] | None = None, table: Table | None = None) -> str:
    """A config that runs as it stands: on a file's own columns, or on a built-in source.

    `table` is the file's, if it has been read already.
    """
    if path is None:
        return f"{_SYNTHETIC}\n{_REST.format(solver=_EXCHANGE, samples=[100, 1000])}"
    table = table or read_table(path)
    notes = [*table.notes, *check_summary_rows(table)]
    flaws = {name: _flaws(table, name) for name in table.columns}
    flaws |= dict.fromkeys(row_counters(table, table.columns, named_only=True))
    groups: dict[str, list[str]] = {}
    for name in table.columns:
        match = ELEMENT.fullmatch(name)
        if flaws[name] is not None:
            groups.setdefault(match[1] if match else name, []).append(name)
    if len(groups) < 2:
        raise InputError(
            f"{table.source} has {len(groups)} usable column(s) or array(s), and needs an input "
            "and a target. Check that its cells are plain numbers or categories."
        )
    target = _likely_target(table, groups)
    inputs = [name for group, names in groups.items() if group != target for name in names]
    for name, reason in _leaks(table, inputs, groups[target]).items():
        notes.append(f"{toml_value(name)} is ignored, since it {reason}.")
        flaws[name] = None
        inputs.remove(name)
    bad = np.zeros(len(table.frame), bool)
    for rows in flaws.values():
        bad |= False if rows is None else rows
    task = _task(table, groups[target])
    lines = [
        *_description(table, [name for name in groups if name != target], target),
        *(f"# {line}" for note in notes for line in textwrap.wrap(note, 96)),
        "[data]",
        f"path = {toml_value(Path(path).absolute().as_posix())}",
        commented(
            f"targets = {toml_value([target])}", "a guess: check it. The other columns are inputs"
        ),
        commented(
            f"ignore = {toml_value([n for n in flaws if flaws[n] is None] + list(table.unusable))}",
            "columns to leave out, such as identifiers and other answers",
        ),
        "# If some rows count more than others, name their column of weights in the key weight.",
        commented(f'task = "{task}"', '"regression" or "classification"'),
        _categorical(table, [*inputs, *groups[target]]),
    ]
    if bad.any():
        reason = f"{bad.sum():,} row(s) have a missing or non-numeric cell"
        lines.append(commented("drop_bad_rows = true", reason))
    example = (
        f"cycles = {toml_value([inputs[:2]])}" if inputs[1:] else f"negate = {toml_value(inputs)}"
    )
    most = max(1, int((~bad).sum()) // 2)
    samples = sorted({max(1, most // 10), most})
    parts = ["\n".join([*lines, _SPLIT]), _SYMMETRY.format(example=example)]
    is_small = len(table.frame) * len(groups[target]) ** 3 <= _MOST_EXCHANGED
    solver = _EXCHANGE if task == "regression" and is_small else _ADAM
    return "\n".join([*parts, _REST.format(solver=solver, samples=samples)])


def _leaks(table: Table, inputs: Sequence[str], targets: Sequence[str]) -> dict[str, str]:
    """The inputs that would make the errors look too good, with why. One input always stays."""
    leaks = dict.fromkeys(row_counters(table, inputs), "seems to number the rows")
    if len(targets) == 1:
        lone = [name for name in inputs if name not in leaks and not ELEMENT.fullmatch(name)]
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
    comment = "numeric columns to one-hot code, as text columns are"
    if alike:
        comment = (
            f"keeps {toml_value(next(iter(alike.values())))} apart; if they are one, mend the file"
        )
    return commented(f"categorical = {toml_value(list(alike))}", comment)


def _likely_target(table: Table, groups: dict[str, list[str]]) -> str:
    spelled = {name_key(name): name for name in groups}
    is_coordinate = table.is_text and "x" in spelled
    names = [
        name for name in _TARGET_NAMES if name in spelled and (name != "y" or not is_coordinate)
    ]
    return spelled[names[0]] if names else list(groups)[-1]


def _task(table: Table, targets: Sequence[str]) -> str:
    name = targets[0]
    labelled = name_key(name) in ("label", "class") and table.frame[name].nunique() <= 100
    return "classification" if labelled or holds_text(table, name) else "regression"


def _description(table: Table, inputs: Sequence[str], target: str) -> list[str]:
    def shown(name: str) -> str:
        columns = table.names.find(name)
        if len(columns) > 1:
            return f"{toml_value(columns[0])} to {toml_value(columns[-1])}"
        return toml_value(name) + " (text)" * holds_text(table, columns[0])

    more = [f"and {len(inputs) - _MOST_LISTED:,} more"] * (len(inputs) > _MOST_LISTED)
    names = ", ".join([*map(shown, [*inputs[:_MOST_LISTED], target]), *more])
    text = f"{toml_value(table.source)} has {len(table.frame):,} rows, and the columns {names}."
    return [f"# {line}" for line in textwrap.wrap(text, 96, break_on_hyphens=False)]


def toml_value(value: object) -> str:
    """Strings and lists of them are spelled in TOML as they are in JSON, but for DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def commented(setting: str, comment: str) -> str:
    return f"{setting:<21}  # {comment}"
