import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

SCRIPT = Path(__file__).parents[3] / "experiments" / "barron.py"


@pytest.mark.slow
def test_quick_mode(tmp_path):
    command = [sys.executable, SCRIPT, "--quick", "--out", tmp_path]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "shrinks the fit almost to zero" in finished.stdout
    assert len(list(tmp_path.glob("barron_*.png"))) == 8
    tables = {path.stem: pd.read_csv(path) for path in tmp_path.glob("*.csv")}
    factors = tables["delta"].dropna()
    np.testing.assert_allclose(factors.supremum, factors.expected)
    np.testing.assert_allclose(tables["approximation_slopes"].slope, -1, atol=0.1)
    assert (tables["approximation_slopes"].error_over_bound < 1).all()
    assert (tables["complexity_slopes"].most_over_bound < 1).all()
    assert set(tables["learning_points"].status) == {"done"}
    runs = tables["learning_points"].query("width == 4 and samples == 64")
    risks = runs.pivot_table("excess_risk", "seed", "kind")
    logs, gain = np.log(risks.plain / risks.averaged), tables["learning_gains"].iloc[0]
    expected = np.exp([logs.mean(), *stats.ttest_1samp(logs, 0).confidence_interval()])
    np.testing.assert_allclose(gain[["gain", "low", "high"]].astype(float), expected)
    trained = tables["trained"]
    assert (trained.trained_averaged < trained.sampled_averaged).all()
    covered = tables["theorem_2_points"]
    assert (covered.excess_risk < covered.bound).all()
