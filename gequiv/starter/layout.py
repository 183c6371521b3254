"""The lines of a config, as TOML. Each ends in a line break."""

import json
import textwrap

_COMMENT_WIDTH = 96
_REMARK_COLUMN = 21


def setting(name: str, value: object, remark: str = "") -> str:
    """A key, with any `remark` as a comment on the same line."""
    line = f"{name} = {toml_value(value)}"
    return f"{line:<{_REMARK_COLUMN}}  # {remark}\n" if remark else f"{line}\n"


def comments(*notes: str) -> str:
    """Each note begins a line."""
    wrapped = (textwrap.wrap(note, _COMMENT_WIDTH, break_on_hyphens=False) for note in notes)
    return "".join(f"# {line}\n" for lines in wrapped for line in lines)


def example_sweep(**lists: object) -> str:
    keys = "".join(f"# {setting(name, values)}" for name, values in lists.items())
    return f"# `gequiv sweep` trains every combination of these lists.\n# [sweep]\n{keys}"


def toml_value(value: object) -> str:
    """Values are spelled in TOML as they are in JSON, but for tables and DEL."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml_value(part)}" for key, part in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
