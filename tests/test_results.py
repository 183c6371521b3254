"""The accuracy on public data that the manual reports."""

from pathlib import Path

import pandas as pd
import pytest

import gequiv as gq
from gequiv.config.reading import read_config

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "target"), [([], 0.19), (["data.samples=500", "train.penalty=1e-5"], 0.26)]
)
def test_grid_stability(overrides, target, real_data, tmp_path):
    config = read_config(EXPERIMENTS / "grid_stability.toml", overrides).as_dict()
    gq.run_sweep(config, tmp_path, report=False)
    rows, predict = pd.read_csv(config["data"]["path"])[-2000:], gq.load(tmp_path)
    predicted = predict.predict(rows)["stab"]
    assert ((predicted - rows["stab"]) ** 2).mean() ** 0.5 / rows["stab"].std(ddof=0) <= target
    swap = {f"{name}{a}": f"{name}{b}" for name in ("tau", "p", "g") for a, b in ((2, 4), (4, 2))}
    gaps = predict.predict(rows.rename(columns=swap))["stab"] - predicted
    assert gaps.abs().max() <= 1e-5 * predicted.abs().max()
