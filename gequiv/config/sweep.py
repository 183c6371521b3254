"""The keys of `[sweep]` that are no setting of a model or of its training."""

import json
from collections.abc import Mapping
from contextlib import suppress

from gequiv.config.symmetry import SymmetryConfig
from gequiv.errors import InputError
from gequiv.store.files import Json

MODEL_OPTIONS, DATA_OPTIONS = "options.", "data.options."
"""How a swept option's key begins."""
MAX_CASES = 1000


def with_dotted_keys(table: Mapping[str, object], prefix: str = "") -> Json:
    """TOML reads `options.dropout = [...]`, without quotes, as a table inside a table."""
    flat: Json = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and key in ("data", "options"):
            flat |= with_dotted_keys(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def options_in(point: Mapping[str, object], prefix: str) -> Json:
    """The options among some keys of a sweep, by their own names."""
    return {key.removeprefix(prefix): v for key, v in point.items() if key.startswith(prefix)}


def distinct_options(key: str, values: list) -> list:
    """Without repeats. Two that differ must also differ as cells of results.csv."""
    by_cell: dict[object, object] = {}
    for value in values:
        cell: object = value if isinstance(value, str) else json.dumps(value)
        with suppress(ValueError):
            cell = float(str(cell))
        if (first := by_cell.setdefault(cell, value)) != value:
            raise InputError(
                f"sweep.{key} has {first!r} and {value!r}, which look alike. Keep one."
            )
    return list(by_cell.values())


def labelled_groups(groups: list[SymmetryConfig]) -> list[str | Json]:
    """Each as a catalogue's name, or as a table with a `name` that no other has."""
    labelled: dict[str, str | Json] = {}
    for number, group in enumerate({g.model_dump_json(): g for g in groups}.values(), 1):
        table = group.model_dump(exclude_none=True)
        label = group.label or f"group {number}"
        while label in labelled:
            label += f" ({number})"
        labelled[label] = label if table == {"group": label} else table | {"name": label}
    return list(labelled.values())
