"""What a first config holds, for a table of examples or for a built-in source."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gequiv.datasets.columns.giveaways import giveaways
from gequiv.datasets.columns.inference import doubt_about_text, holds_text, misspelt, plain_labels
from gequiv.datasets.columns.suspects import check_summary_rows, row_counters
from gequiv.datasets.io.cells import read_numbers
from gequiv.datasets.io.table import ARRAY_COLUMN, Table, by_array, name_key
from gequiv.errors import InputError
from gequiv.starter.layout import ConfigKey, ConfigTable, example_sweep, toml_value

_TARGET_NAMES = ("target", "label", "class", "y")
_MOST_LISTED = 200
_MOST_EXCHANGED = 20_000
"""Rows times the cube of the outputs, as a step of the exchange costs if the group acts on those.
Beyond this, minibatches are faster."""

_SPLIT = (
    ConfigKey("test", 0.2, 'a fraction or a number of rows; or test_path = "..."'),
    ConfigKey("validation", 0.1, "of the rest; 0 for none"),
    ConfigKey(
        "split", "auto", "at random, or a stretch of a recording; a row's images stay with it"
    ),
)
_MODEL = (
    ConfigKey(
        "kind", "averaged", 'or "len" or "residual"; "plain" and "augmented" are the baselines'
    ),
    ConfigKey("width", 64, "orbits of neurons; for plain and augmented, neurons"),
    ConfigKey("depth", 1),
    ConfigKey("activation", "silu"),
)
_EXCHANGE = (
    'The exchange needs float64. On a TPU, use "adam", or run with JAX_PLATFORMS=cpu.',
    ConfigKey(
        "optimizer",
        "exchange",
        'for regression at depth 1; otherwise "adam", "adamw", "sgd", "lbfgs", "lm"',
    ),
    ConfigKey("steps", 1000),
)
_ADAM = (
    ConfigKey(
        "optimizer",
        "adam",
        'or "adamw", "sgd", "lbfgs", "lm"; for regression at depth 1, "exchange"',
    ),
    ConfigKey("steps", 6000),
    ConfigKey("batch_size", 256, "left out: the full batch"),
)


def synthetic_config() -> list[ConfigTable]:
    data = [
        ConfigKey(
            "target",
            "hexagon",
            "a built-in source; `gequiv init FILE` starts from a file of your own",
        ),
        ConfigKey("noise", 0.1),
        ConfigKey("samples", 1000),
    ]
    generator = [
        ConfigKey("cycles", [["left", "right"]], "moves each column's value to the next"),
        ConfigKey("negate", ["sideways"], "then flips these signs"),
    ]
    note = "A built-in source brings its own symmetry. For a file, declare it:"
    return [
        ConfigTable("[data]", data),
        ConfigTable("[[symmetry.generators]]", generator, [note], is_example=True),
        *_training(_EXCHANGE, samples=[100, 1000]),
    ]


def table_config(path: Path, table: Table) -> list[ConfigTable]:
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

    data: list[ConfigKey | str] = [
        ConfigKey("path", path.absolute().as_posix()),
        ConfigKey("targets", [target], "a guess: check it. The other columns are inputs"),
        ConfigKey("ignore", ignored, "columns to leave out, such as identifiers and other answers"),
        "If some rows count more than others, name their column of weights in the key weight.",
        ConfigKey("task", task, '"regression" or "classification"'),
        _categorical(table, [*inputs, *targets]),
    ]
    if bad := int(np.any([bad_rows[name] for name in used], axis=0).sum()):
        reason = f"{bad:,} row(s) have a missing or non-numeric cell"
        data.append(ConfigKey("drop_bad_rows", True, reason))
    is_small = len(table.frame) * len(targets) ** 3 <= _MOST_EXCHANGED
    solver = _EXCHANGE if task == "regression" and is_small else _ADAM
    most = max(1, (len(table.frame) - bad) // 2)
    return [
        ConfigTable("[data]", [*data, *_SPLIT], [_description(table, [*arrays], target), *notes]),
        _symmetry(inputs),
        *_training(solver, samples=sorted({max(1, most // 10), most})),
    ]


def _symmetry(inputs: Sequence[str]) -> ConfigTable:
    note = (
        "Until you declare a symmetry, the model has none. Give one table for each generator of "
        "the group, naming inputs and targets alike, then test it with `gequiv check`."
    )
    example = ConfigKey("cycles", [inputs[:2]]) if inputs[1:] else ConfigKey("negate", inputs)
    keys = (
        "Its keys: cycles (each column's value moves to the next), negate (signs flip after the "
        "move), values (categories move) and classes (labels move). By position: perm, sign, "
        "matrix, output_perm, output_sign and output_matrix."
    )
    return ConfigTable("[[symmetry.generators]]", [example, keys], [note], is_example=True)


def _training(solver: Sequence[ConfigKey | str], samples: list[int]) -> list[ConfigTable]:
    penalty = 'on the squared path norm; "auto" chooses it on the validation rows'
    train = [*solver, ConfigKey("penalty", 1e-5, penalty), ConfigKey("seed", 0)]
    return [
        ConfigTable("[model]", _MODEL),
        ConfigTable("[train]", train),
        example_sweep(
            kind=["plain", "averaged"], width=[8, 32, 128], samples=samples, seed=[0, 1, 2]
        ),
    ]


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


def _categorical(table: Table, names: Sequence[str]) -> ConfigKey:
    texts = [name for name in names if holds_text(table, name)]
    labels = {name: plain_labels(table, name).categories for name in texts}
    alike = {name: pair for name in texts if (pair := misspelt(list(labels[name])))}
    remark = "numeric columns to one-hot code, as text columns are"
    if alike:
        example = toml_value(next(iter(alike.values())))
        remark = f"keeps {example} apart; if they are one, mend the file"
    return ConfigKey("categorical", list(alike), remark)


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


def _description(table: Table, inputs: Sequence[str], target: str) -> str:
    def shown(name: str) -> str:
        columns = table.names.find(name)
        if len(columns) > 1:
            return f"{toml_value(columns[0])} to {toml_value(columns[-1])}"
        return f"{toml_value(name)} (text)" if holds_text(table, columns[0]) else toml_value(name)

    names = ", ".join(map(shown, [*inputs[:_MOST_LISTED], target]))
    if len(inputs) > _MOST_LISTED:
        names += f", and {len(inputs) - _MOST_LISTED:,} more"
    return f"{toml_value(table.source)} has {len(table.frame):,} rows, and the columns {names}."
