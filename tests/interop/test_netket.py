import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.skipif(importlib.util.find_spec("netket") is None, reason="needs netket")
def test_the_adapter_in_a_process_of_its_own():
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "tests/interop/netket_checks.py"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-5000:]
