"""The experiments that neither the manual's own commands nor the theory's tests run."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
pytestmark = pytest.mark.slow


def output_of(script, *options, needs="gequiv"):
    if importlib.util.find_spec(needs) is None:
        pytest.skip(f"needs {needs}")
    command = [sys.executable, EXPERIMENTS / script, *options]
    return subprocess.check_output(command, text=True)


def test_the_ant():
    assert "symmetric: mean return" in output_of("ant.py", "--quick", needs="brax")


def test_the_heisenberg_model():
    assert "| gequiv |" in output_of("heisenberg.py", "--quick", needs="netket")


def test_the_pictures_of_the_concepts(tmp_path):
    output_of("concepts.py", "--out", tmp_path)
    shown = (EXPERIMENTS.parent / "docs/figures").glob("concepts_*")
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in shown}
