"""Read a config from a file or a dict, with one clear message for anything wrong in it."""

import math
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gequiv.config.molecule import add_defaults
from gequiv.config.section import hashable, to_plain
from gequiv.config.sweep import (
    DATA_OPTIONS,
    MODEL_OPTIONS,
    distinct_options,
    labelled_groups,
    with_dotted_keys,
)
from gequiv.config.tables import MAX_RUNS, SWEEPABLE, Config, SweepPoint
from gequiv.errors import InputError, LimitError, suggest
from gequiv.store.files import Json, expanded, is_url, location
from gequiv.store.text import read_toml

ConfigSource = str | os.PathLike[str] | Mapping[str, object]
SectionT = TypeVar("SectionT", bound=BaseModel)

PATH_KEYS = ("path", "test_path", "validation_path")
_SWEPT_BY_LAST_NAME = ("data.samples", "data.noise", "molecule.range")
_NOT_OF_A_SOLVER = {"seed", "init_from", "init_run", "checkpoint_every", "check_symmetry", "tuning"}


def read_config(source: ConfigSource, overrides: Sequence[str] = ()) -> Config:
    """Paths in a file are relative to it; those in a dict or an override, to the working directory.

    An override looks like "model.width=128". It takes the place of a swept list of that key.
    """
    tables: Json
    if isinstance(source, Mapping):
        if isinstance(swept := source.get("sweep"), Mapping):  # before a vast range becomes a list
            _limit_runs(len(values) for values in swept.values() if isinstance(values, range))
        tables = {name: to_plain(table) for name, table in source.items()}
        base = Path()
    elif isinstance(source, str | os.PathLike):
        file = location(source) if is_url(source) else expanded(source)
        tables = read_toml(file)
        base = file.parent if isinstance(file, Path) else Path()
    else:
        raise InputError(f"A config is the path of a TOML file, or a dict; got {type(source)}.")
    if isinstance(tables.get("sweep"), dict):
        tables["sweep"] = with_dotted_keys(tables["sweep"])
    overridden = {_override(tables, override) for override in overrides}
    _anchor(tables, base, overridden)
    if tables.get("molecule") is not None:
        add_defaults(tables)
    config = _validated(Config, tables)
    sweep = {key: _swept(key, values) for key, values in config.sweep.items()}
    _limit_runs(map(len, sweep.values()))
    config = config.model_copy(update={"sweep": sweep})
    names_solver = config.train.model_fields_set - _NOT_OF_A_SOLVER
    is_bare = {"model", "sweep"}.isdisjoint(tables) and not names_solver
    return config.with_defaults("model", kind="auto") if is_bare else config


def _limit_runs(lengths: Iterable[int]) -> None:
    if (count := math.prod(lengths)) > MAX_RUNS:
        raise LimitError(f"The sweep has {count:,} runs; the limit is {MAX_RUNS:,}. Split it.")


def _absolute(value: object, base: Path, may_be_url: bool) -> object:
    if isinstance(value, list):
        return [_absolute(path, base, may_be_url) for path in value]
    if not isinstance(value, str) or (may_be_url and is_url(value)):
        return value
    if is_url(value):
        raise InputError(f"{value} is a URL. Download it, and give the path of the copy.")
    path = _located(value, base)
    if "\\" in value and not os.path.lexists(path):  # written on Windows, and read elsewhere
        path = _located(value.replace("\\", "/"), base)
    if re.search(r"[\x00-\x1f]", value) and not os.path.lexists(path):
        raise InputError(
            f"The path {value!r} holds a control character, since TOML reads a backslash between "
            "double quotes as an escape. Write paths with / or in 'single quotes'."
        )
    return path


def _located(path: str, base: Path) -> str:
    if variable := re.match(r"\$(\w+)/", path):
        if not os.environ.get(variable[1]):
            raise InputError(f"{path} needs the environment variable {variable[1]}. Set it.")
        path = str(Path(os.environ[variable[1]]).absolute() / path[variable.end() :])
    return os.path.normpath((base / expanded(path)).absolute())


def _anchor(tables: Json, base: Path, overridden: set[str]) -> None:
    places = [("data", key) for key in PATH_KEYS]
    places += [("train", "tuning"), ("train", "init_from"), ("sweep", "init_from")]
    for name, key in places:
        if isinstance(table := tables.get(name), dict) and key in table:
            start = Path() if f"{name}.{key}" in overridden else base
            table[key] = _absolute(table[key], start, may_be_url=key == "init_from")


def _override(tables: Json, override: str) -> str:
    name, equals, text = override.partition("=")
    *parents, key = name.strip().split(".")
    if not equals or not parents:
        raise InputError(f"--set takes TABLE.KEY=VALUE, as in model.width=128; got {override!r}.")
    if parents[0] == "sweep":
        parents, key = ["sweep"], ".".join([*parents[1:], key]).replace('"', "")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
        if value.startswith("[") and value.endswith("]"):  # a shell has eaten the quotes
            value = [word.strip() for word in value[1:-1].split(",")]
    table = tables
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise InputError(f"--set cannot reach {name}: {parent} is not a table. Edit the file.")
    table[key] = value
    if value == "":
        del table[key]
    name = name.strip()
    if isinstance(swept := tables.get("sweep"), dict):
        is_short = parents[0] in ("model", "train") or name in _SWEPT_BY_LAST_NAME
        swept.pop(name.partition(".")[2] if is_short else name, None)
    return name


def _swept(key: str, values: object) -> list:
    is_option = key.startswith((MODEL_OPTIONS, DATA_OPTIONS))
    if key not in SWEEPABLE and not is_option:
        raise InputError(
            f"sweep.{key} cannot be swept. {suggest(key, SWEEPABLE)} An option of a target is "
            f'"{DATA_OPTIONS}NAME", and one of your own model "{MODEL_OPTIONS}NAME".'
        )
    if not isinstance(values, list) or not values:
        raise InputError(
            f"sweep.{key} must be a list of one or more values, such as {key} = [...]."
        )
    if any(value is None for value in values):
        raise InputError(f"sweep.{key} holds None. List values only.")
    if is_option:
        prefix, _, name = key.partition(MODEL_OPTIONS)
        _validated(SweepPoint, {"options": {name: values}}, f"sweep.{prefix}")
        return distinct_options(key, values)
    points = [_validated(SweepPoint, {key: value}, "sweep.") for value in values]
    if key == "group":
        return labelled_groups([point.group for point in points if point.group])
    checked = [point.model_dump(include={key}, exclude_none=True)[key] for point in points]
    return list({hashable(value): value for value in checked}.values())


def _validated(section: type[SectionT], values: Json, prefix: str = "") -> SectionT:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_message(section, problems[0], prefix)) from None


def _message(section: type[BaseModel], problem: ErrorDetails, prefix: str) -> str:
    path, kind, given = problem["loc"], problem["type"], problem["input"]
    name = prefix + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
    if kind == "extra_forbidden":
        known = _section_at(section, path[:-1]).model_fields
        tables = [table for table in Config.model_fields if table != "sweep"]
        homes = [table for table in tables if path[-1] in _section_at(Config, [table]).model_fields]
        if homes and len(path) <= 2:
            return f"Unknown key {name}. It belongs under [{homes[0]}]."
        return f"Unknown key {name}. {suggest(path[-1], known)}"
    if kind == "missing":
        return f"{name} is missing. Add it."
    if kind == "model_type":
        return f"{name} must be a table of keys, not {given!r}."
    text = problem["msg"].removeprefix("Value error, ").replace("Input should be", "give")
    text = text[0].lower() + text[1:].rstrip(".")
    if not text.endswith("?"):
        text += "."
    if isinstance(given, str) and re.fullmatch(r"[\d.]+(e-?\d+)?|true|false", given):
        text += " Numbers, true and false take no quotes."
    if kind == "string_type" and type(given) is int:
        text += " This takes a name in quotes, and not a number or a position."
    if isinstance(given, list) and path and path[-1] in {*SWEEPABLE} - {"orbits"} and not prefix:
        text += " A list of values to try goes under [sweep]."
    return f"{name}: {text}" if isinstance(given, dict) else f"{name} = {given!r:.80}: {text}"


def _section_at(section: Any, path: Sequence[str | int]) -> type[BaseModel]:
    for part in (part for part in path if isinstance(part, str)):
        pending = [section.model_fields[part].annotation]
        while not (isinstance(section := pending.pop(0), type) and issubclass(section, BaseModel)):
            pending += typing.get_args(section)
    return section
