import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.train.settings import AUTO_PENALTIES
from tests.sweep.configs import config

GRID = config(train={"steps": 120}, width=[2, 4], seed=[0, 1])


def sweep(tables, folder, *callbacks):
    return gq.run_sweep(tables, folder, callbacks=callbacks, report=False)


def assert_are_the_history(events, folder):
    wanted = pd.read_csv(folder / "history.csv").set_index(["run", "step"]).sort_index()
    got = pd.DataFrame(events).set_index(["run", "step"]).sort_index()
    pd.testing.assert_frame_equal(got[wanted.columns], wanted)


@pytest.fixture(scope="module")
def unwatched(tmp_path_factory):
    sweep(GRID, folder := tmp_path_factory.mktemp("grid"))
    return folder


@pytest.mark.costly
def test_each_record_is_told_once_across_a_stop(unwatched, tmp_path, sigterm_after):
    events = []
    sigterm_after(2)
    with pytest.raises(gq.Interrupted):
        sweep(GRID | {"train": {"steps": 120, "checkpoint_every": 0}}, tmp_path, events.append)
    for _ in range(2):
        results = sweep(GRID, tmp_path, events.append)
    assert_are_the_history(events, unwatched)
    assert sorted(event.run for event in events if event.is_last) == sorted(results["run"])


def test_a_callback_that_raises_stops_the_sweep_and_loses_nothing(unwatched, tmp_path):
    with pytest.raises(ZeroDivisionError, match="The callback <lambda> raised this at step"):
        sweep(GRID, tmp_path, lambda event: 1 / 0)
    assert any(tmp_path.glob("checkpoints/*/0*"))
    sweep(GRID, tmp_path)
    for name in ("results.csv", "history.csv"):
        assert (tmp_path / name).read_bytes() == (unwatched / name).read_bytes()


def test_a_chosen_penalty_is_told_of_under_the_runs_id(tmp_path):
    events = []
    row = sweep(config(train={"penalty": "auto"}), tmp_path, events.append).iloc[0]
    assert sorted(event.penalty for event in events if event.is_last) == list(AUTO_PENALTIES)
    assert_are_the_history([event for event in events if event.penalty == row["penalty"]], tmp_path)


@pytest.mark.costly
def test_an_events_model_is_its_own_runs_without_the_padding(tmp_path):
    models = {}

    def keep(event):
        if event.is_last:
            models[event.run] = event.model

    results = gq.run_sweep(config(width=[3, 4]), tmp_path, callbacks=[keep], report=False)
    x = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
    for run, width in zip(results["run"], (3, 4), strict=True):
        assert len(models[run].b[...]) == width
        np.testing.assert_allclose(models[run](x), gq.load(tmp_path, run).model(x), atol=1e-6)
