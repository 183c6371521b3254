import importlib
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

import gequiv as gq

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("adapter", "extra"),
    [
        ("brax", "brax"),
        ("mujoco", "mujoco"),
        ("netket", "netket"),
        ("onnx.writing", "onnx"),
        ("sklearn", "sklearn"),
    ],
)
def test_a_missing_extra_gives_the_command_that_installs_it(adapter, extra):
    assert extra in PROJECT["optional-dependencies"]
    importlib.import_module(
        "gequiv.api.exporting"
    )  # what the adapters share must outlive the patch
    importlib.import_module("gequiv.linen")
    with mock.patch.dict(sys.modules):
        for name in list(sys.modules):
            if name.startswith((f"gequiv.interop.{extra}", extra)):
                del sys.modules[name]
        sys.modules[extra] = None
        with pytest.raises(gq.InputError, match=rf'pip install "gequiv\[{extra}\]"'):
            importlib.import_module(f"gequiv.interop.{adapter}")
