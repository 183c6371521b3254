"""Lay out a config's tables, keys and comments as TOML."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_COMMENT_WIDTH = 96
_REMARK_COLUMN = 21


class ConfigKey(NamedTuple):
    name: str
    value: object
    remark: str = ""
    """A comment on the same line."""
    is_example: bool = False
    """Whether it is commented out."""


class ConfigTable(NamedTuple):
    header: str
    """With its brackets, as in "[data]"."""
    entries: Sequence[ConfigKey | str]
    """Its keys, and any comments between them."""
    notes: Sequence[str] = ()
    """The comments above it."""
    is_example: bool = False
    """Whether it is commented out, with all its keys."""


def example_sweep(**lists: Sequence[object]) -> ConfigTable:
    note = "`gequiv sweep` trains every combination of these lists."
    keys = [ConfigKey(name, values) for name, values in lists.items()]
    return ConfigTable("[sweep]", keys, [note], is_example=True)


def laid_out(tables: Sequence[ConfigTable]) -> str:
    """The text of a config.

    >>> keys = [ConfigKey("width", 64, "orbits"), "Or go deeper:", ConfigKey("depth", 2, "", True)]
    >>> print(laid_out([ConfigTable("[model]", keys)]), end="")
    [model]
    width = 64             # orbits
    # Or go deeper:
    # depth = 2
    """
    return "\n".join("".join(f"{line}\n" for line in _lines(table)) for table in tables)


def toml_value(value: object) -> str:
    """Values are spelled in TOML as they are in JSON, but for DEL."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text.replace("e-0", "e-") if isinstance(value, float) else text


def _lines(table: ConfigTable) -> Iterator[str]:
    for note in table.notes:
        yield from _comment(note)
    yield f"# {table.header}" if table.is_example else table.header
    for entry in table.entries:
        if isinstance(entry, str):
            yield from _comment(entry)
            continue
        line = f"{entry.name} = {toml_value(entry.value)}"
        if table.is_example or entry.is_example:
            line = f"# {line}"
        yield f"{line:<{_REMARK_COLUMN}}  # {entry.remark}" if entry.remark else line


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(text, _COMMENT_WIDTH, break_on_hyphens=False)]
