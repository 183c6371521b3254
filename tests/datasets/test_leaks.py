"""No held-out row may be one that training has in effect met."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, spatial

import gequiv as gq
from gequiv.errors import InputError
from tests.datasets.helpers import load, numbers, serials, whole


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
