"""Reading a run directory's files, with one clear error for each way that they can be damaged."""

import contextlib
import csv
import io
import json
import tomllib
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from gequiv.errors import InputError

FORMAT_VERSION = 1


class Data(BaseModel):
    source: str | None = None
    task: str = "regression"
    inputs: list[str] = []
    targets: list[str] = []
    rows: dict[str, NonNegativeInt | None] = {}
    notes: list[str] = []


class Symmetry(BaseModel):
    name: str | None = None
    order: PositiveInt | None = None


class Manifest(BaseModel):
    """The parts of manifest.json that the report shows."""

    format_version: int
    data: Data
    group: Symmetry = Symmetry()
    versions: dict[str, Any] = {}
    devices: dict[str, Any] = {}
    implementations: dict[str, str] = {}
    notes: list[str] = []


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged: {cause}. Restore it from a copy, or train again in a new directory."
    )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{path} is missing. Give a run directory: the --out of gequiv train or gequiv sweep."
        ) from None
    except UnicodeDecodeError:
        raise damaged(path, "it is not UTF-8 text") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_csv(path: Path, required: Iterable[str], numeric: Container[str]) -> pd.DataFrame:
    """A table with the `required` columns, in which those named in `numeric` hold numbers.

    pandas' own reader pads a row that was cut short, and in older versions rounds the last digit.
    """
    lines = csv.reader(io.StringIO(read_text(path)), strict=True)
    try:
        header, *rows = [cells for cells in lines if cells] or [[]]
    except csv.Error as error:
        raise damaged(path, f"it is not CSV ({error})") from None
    if absent := [name for name in required if name not in header]:
        raise damaged(path, f"it has no column {absent[0]!r}")
    for line, cells in enumerate(rows, start=2):
        if len(cells) != len(header):
            raise damaged(path, f"line {line} has {len(cells)} cells, not {len(header)}")
    columns = {}
    for index, name in enumerate(header):
        cells = [row[index] for row in rows]
        numbers = None if name == "run" else _numbers(cells)
        if numbers is None and name in numeric:
            raise damaged(path, f"column {name!r} must hold numbers")
        columns[name] = [cell or None for cell in cells] if numbers is None else numbers
    return pd.DataFrame(columns)


def _numbers(cells: list[str]) -> np.ndarray | None:
    with contextlib.suppress(ValueError, OverflowError):
        return np.array([int(cell) for cell in cells], np.int64)
    with contextlib.suppress(ValueError):
        return np.array([float(cell or "nan") for cell in cells])
    return None


def read_history(directory: Path) -> pd.DataFrame:
    path, numeric = directory / "history.csv", ["step", "train_loss", "val_loss"]
    history = read_csv(path, ["run", *numeric], numeric)
    if not np.isfinite(history["step"]).all():
        raise damaged(path, "a row has no step")
    return history


def read_config(directory: Path) -> tuple[str, list[str]]:
    """The config's text, and the keys that it sweeps."""
    path = directory / "config.toml"
    text = read_text(path)
    try:
        sweep = tomllib.loads(text).get("sweep", {})
    except tomllib.TOMLDecodeError as error:
        raise damaged(path, f"it is not TOML ({error})") from None
    if not isinstance(sweep, dict):
        raise damaged(path, "[sweep] is not a table")
    return text, list(sweep)


def read_manifest(directory: Path) -> Manifest:
    path = directory / "manifest.json"
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise damaged(path, f"it is not JSON ({error})") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, which is newer than the format {FORMAT_VERSION} that "
            "this gequiv reads. Upgrade gequiv."
        )
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its content"
        raise damaged(path, f"{place}: {first['msg'].lower()}") from None
