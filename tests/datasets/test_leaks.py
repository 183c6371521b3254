"""No held-out row may be one that training has in effect met."""

import itertools
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, spatial

import gequiv as gq
from gequiv.errors import InputError
from gequiv.starter.table import starter_config
from tests.datasets.helpers import load, numbers, whole


def signals(rows=900, columns=5, seed=0):
    noise = np.random.default_rng(seed).normal(size=(rows, columns))
    smooth = ndimage.gaussian_filter1d(noise, 8, axis=0)
    return smooth / smooth.std(axis=0)


def lookup_error(dataset, images=lambda x: x):
    """The relative RMSE of answering with the nearest training row's target."""
    pool, test = dataset.pool, dataset.test
    nearest = spatial.KDTree(images(pool.x)).query(test.x)[1] % len(pool.x)
    return np.sqrt(np.mean((pool.y[nearest] - test.y) ** 2) / test.y.var())


@pytest.mark.parametrize("seed", range(3))
def test_a_recording_is_held_out_in_stretches(seed):
    rows = signals(seed=seed)
    recording = rows[:, :4], rows[:, 4]
    dataset = load(recording, seed=seed)
    assert (dataset.config.split, len(dataset.test.x), dataset.available) == ("stretches", 180, 648)
    assert lookup_error(load(recording, split="orbit")) < 0.5 < 0.9 < lookup_error(dataset)


def test_a_recording_keeps_its_images_and_every_class():
    x = signals()[:, :2]
    x = np.stack([x, x[:, ::-1]], axis=1).reshape(-1, 2)
    labels = np.repeat(["a", "b", "c"], 600)
    dataset = load((x, labels), {"group": "S2"}, task="classification")
    assert (dataset.config.split, dataset.notes) == ("stretches", [])
    np.testing.assert_allclose(dataset.test.y.mean(axis=0), 1 / 3, atol=0.01)


def test_a_clock_beside_noise_makes_a_sequence():
    x = numbers("a b", 900).assign(time=np.arange(900) / 50, y=signals()[:, 0])
    assert load(x).config.split == "stretches"


@pytest.mark.parametrize("sensors", [2, 7])
def test_recordings_that_take_turns_are_in_sequence(sensors):
    rows = np.stack([signals(300, seed=seed) for seed in range(sensors)], axis=1).reshape(-1, 5)
    assert lookup_error(load((rows[:, :4], rows[:, 4]))) > 0.9


def test_sorting_by_a_target_makes_no_sequence_but_a_countdown_is_one():
    frame = numbers("a b", 600).eval("y = a + 0.05 * b")
    assert load(frame.sort_values("y")).config.split == "orbit"
    assert load((signals(), np.arange(900)[::-1])).config.split == "stretches"


def test_sorted_tables_and_grids_are_no_recordings():
    frame = numbers("a b c", 600).eval("y = a + b * c")
    tables = [frame, frame.sort_values("a"), frame.sort_values("y")]
    grid = np.array(list(itertools.product(np.linspace(0, 1, 25), repeat=2)))
    tables += [(grid, grid.sum(axis=1)), (np.linspace(0, 1, 200)[:, None], np.arange(200))]
    assert {load(table).config.split for table in tables} == {"orbit"}
    kinds = np.repeat(range(12), 50)
    by_class = frame.assign(a=frame["a"] + 9 * np.sin(kinds), y=kinds)
    assert load(by_class, task="classification").config.split == "orbit"


@pytest.mark.parametrize("rows", [200, 12_000])
@pytest.mark.parametrize("rounded", [np.float32, lambda x: x.round(4)])
def test_a_rounded_image_stays_with_its_row(rows, rounded):
    rep = gq.Rep.from_permutations([[1, 0, 2, 3]], signs=[[1, 1, -1, 1]])
    x = np.random.default_rng(0).normal(size=(rows, 4))
    table = np.vstack([x, rounded(rep.act(x, 0))]), np.tile(np.arange(rows), 2)
    dataset = load(table, [{"perm": [1, 0, 2, 3], "sign": [1, 1, -1, 1]}])
    assert len(dataset.test.y) == 0.4 * rows
    assert not np.isin(dataset.test.y, dataset.pool.y).any()


def serials():
    steps = np.random.default_rng(0).integers(1, 9, 60)
    return numbers("a b", 60).assign(ticket=steps.cumsum(), y=np.repeat(["p", "q", "p"], 20))


def test_a_rising_number_must_be_named():
    frame, task = serials(), {"task": "classification"}
    with pytest.raises(InputError, match="'ticket' seems to number the rows.*data.ignore"):
        whole(frame, **task)
    assert whole(frame, ignore=["ticket"], **task).schema.inputs == ["a", "b"]
    assert whole(frame, inputs=["a", "ticket"], **task).schema.inputs == ["a", "ticket"]
    assert "ticket" in whole(frame, [{"negate": ["ticket"]}], **task).schema.inputs
    with pytest.raises(InputError, match="'ticket' seems to number the rows"):
        whole(frame, [{"cycles": [["a", "b"]]}], **task)


@pytest.mark.parametrize("ticket", [np.arange(60) / 2, np.arange(60) // 2])
def test_a_clock_must_be_named_where_the_classes_come_in_blocks(ticket):
    frame, task = serials().assign(ticket=ticket), {"task": "classification"}
    with pytest.raises(InputError, match="'ticket' seems to number the rows"):
        whole(frame, **task)
    assert "ticket" in whole(frame.assign(y=["p", "q"] * 30), **task).schema.inputs


def started(frame, tmp_path):
    frame.to_csv(tmp_path / "t.csv", index=False)
    text = starter_config(tmp_path / "t.csv")
    return text, tomllib.loads(text)["data"]["ignore"]


def test_init_ignores_a_rising_number(tmp_path):
    text, ignored = started(serials(), tmp_path)
    assert (ignored, '"ticket" is ignored, since it seems to' in text) == (["ticket"], True)


MARGIN = numbers("a b margin", 300)
FORMS = {
    "sign": np.where(MARGIN["margin"] > 0, "up", "down"),
    "bands": pd.cut(MARGIN["margin"], [-9, -0.5, 0.7, 9], labels=["low", "fair", "high"]),
    "flag": (MARGIN["margin"] > 1).astype(int),
    "other units": (32 - 1.8 * MARGIN["margin"]).round(2),
}


@pytest.mark.parametrize("form", FORMS)
def test_init_ignores_what_gives_the_target_away(form, tmp_path):
    frame = MARGIN.assign(state=FORMS[form])
    text, ignored = started(frame, tmp_path)
    assert (ignored, 'since it gives "state" away' in text) == (["margin"], True)
    assert started(frame[["a", "b", "state", "margin"]], tmp_path)[1] == ["state"]


def test_init_keeps_inputs_that_only_help(tmp_path):
    close = MARGIN["margin"] + 0.2 * MARGIN["a"]
    frame = MARGIN.assign(site=np.where(close > 0.5, "n", "s"), rare=np.arange(300) == 7)
    for target in (close, np.where(close > 0, "up", "down")):
        assert started(frame.drop(columns="site").assign(y=target), tmp_path)[1] == []
    assert started(frame.assign(y=close + MARGIN["b"]), tmp_path)[1] == []
    assert started(frame[["margin"]].assign(y=FORMS["sign"]), tmp_path)[1] == []
