import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[3] / "experiments" / "barron.py"


@pytest.mark.slow
def test_quick_mode(tmp_path):
    command = [sys.executable, SCRIPT, "--quick", "--out", tmp_path]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert len(list(tmp_path.glob("barron_*.png"))) == 4
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    factors = tables["delta"].dropna()
    np.testing.assert_allclose(factors.supremum, factors.expected)
    np.testing.assert_allclose(tables["approximation_slopes"].slope, -1, atol=0.1)
    assert (tables["approximation_slopes"].error_over_bound < 1).all()
    assert (tables["complexity_slopes"].most_over_bound < 1).all()
