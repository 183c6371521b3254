"""The accuracy on public data that the manual reports."""

import runpy
from pathlib import Path

import numpy as np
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


@pytest.mark.slow
def test_formaldehyde_beats_its_authors_network_and_vibrates_as_it_should(real_data, tmp_path):
    """In a sixth of the config's steps. The errors are KerNN's, from 3,200 rows."""
    pytest.importorskip("ase")
    config = read_config(EXPERIMENTS / "h2co_1000.toml", ["train.steps=500"])
    gq.run_sweep(config, tmp_path, report=False)
    data, rows = np.load(config.data.path), np.random.RandomState(143).permutation(4001)[-401:]
    energies, forces = (surface := gq.load(tmp_path)).energies_and_forces(data["R"][rows])
    assert np.square(energies[:, 0] - data["E"][rows]).mean() ** 0.5 * 8065.543937 < 0.196
    assert np.square(forces - data["F"][rows]).mean() ** 0.5 * 8065.543937 < 2.47
    script = runpy.run_path(EXPERIMENTS / "h2co.py")
    found = script["frequencies"](script["relaxed"](surface))
    np.testing.assert_allclose(found, [1186.8, 1268.4, 1532.9, 1777.0, 2933.8, 3005.9], 0, atol=1)
