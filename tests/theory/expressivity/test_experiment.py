import runpy
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[3] / "experiments" / "expressivity.py"

# Least errors by width, from closed forms and exact kernels. They are 0 from there on.
BEST = {
    ("gaussian", "GN"): [1.3136436456, 0.1723576327],
    ("gaussian", "GEN"): [2.4549296586, 0.1723576327],
    ("gaussian", "LEN"): [2.4549296586, 0.1723576327, 0.1723576327, 0.0143239406, 0.0143239406],
    ("uniform", "GN"): [0.4535351901, 0.0737370469],
    ("uniform", "GEN"): [5 / 6, 31 / 384],
    ("uniform", "LEN"): [5 / 6, 31 / 384, 31 / 384, 0.0045051513, 0.0045051513],
}


@pytest.mark.slow
def test_quick_mode_reproduces_the_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(SCRIPT.parent)
    monkeypatch.setattr("sys.argv", [str(SCRIPT), "--quick"])
    with matplotlib.rc_context():
        runpy.run_path(str(SCRIPT), run_name="__main__")
    out = tmp_path / "runs" / "expressivity"
    assert len(list(out.glob("*.png"))) == 4

    example = pd.read_csv(out / "example.csv")
    assert example.kind.tolist() == ["GN", "GEN", "LEN", "LEN"]
    assert example.width.tolist() == [1, 3, 12, 6]

    searched = pd.read_csv(out / "best_error.csv")
    assert set(searched.query("kind == 'GEN' and width == 3").classified_as) == {"GEN"}
    errors = searched.groupby(["inputs", "kind"]).mse
    for key, best in BEST.items():
        expected = pytest.approx(best + [0] * (6 - len(best)), rel=0.01, abs=1e-6)
        assert errors.get_group(key).tolist() == expected

    averaging = pd.read_csv(out / "compensation.csv").groupby("data")
    assert averaging.risk_rose.sum()["symmetric"] == 0 < averaging.risk_rose.sum()["asymmetric"]
    assert averaging.largest_change.max()["the point (1, 1)"] == pytest.approx(0.25)

    samples = pd.read_csv(out / "generalization.csv").set_index(["model", "samples"])
    assert samples.parameters[:, 128].to_dict() == {"GN": 9, "GN, averaged": 9, "LEN": 5}
    assert samples["median"]["LEN", 128] < samples["median"]["GN", 128]
    assert (samples["median"].between(samples.low, samples.high)).all()
