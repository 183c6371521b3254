"""The examples of Brax and NetKet run with their other tests, in processes of their own."""

import importlib

import pytest

from tests.interop.examples import assert_examples_pass


@pytest.mark.parametrize("extra", ["ase", "mujoco", "sklearn"])
def test_the_examples_in_the_docstrings(extra, tmp_path, monkeypatch):
    pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    assert_examples_pass(importlib.import_module(f"gequiv.interop.{extra}"))
