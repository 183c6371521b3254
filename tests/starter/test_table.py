import re
import tomllib

import numpy as np
import pandas as pd
import pytest

from gequiv.errors import InputError
from gequiv.starter.config import starter_config
from tests.datasets.helpers import configured, numbers, planned, serials


def loaded(text):
    tables = tomllib.loads(text)
    assert tables["model"] == {"kind": "auto"}
    return configured(tables)


def test_without_a_file():
    assert loaded(starter_config()).target.name == "hexagon"


def test_an_awkward_file_is_usable_as_printed_and_uncommented(tmp_path):
    frame = numbers('x y "größe\\ energy').assign(id=[f"r{n}" for n in range(40)], empty=np.nan)
    frame.insert(0, "piece", ["K", "k"] * 20)
    frame.loc[3, "x"] = np.nan
    frame.to_csv(tmp_path / "my file.csv", index=False)
    text = starter_config(tmp_path / "my file.csv")
    dataset = loaded(text)
    assert dataset.schema.inputs == ["piece", "x", "y", '"größe\\']
    assert dataset.schema.targets == ["energy"]
    assert "Dropped 1 of 40" in dataset.notes[0]
    uncommented = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", text)
    assert loaded(uncommented).rep_in.group.order == 2
    assert max(tomllib.loads(uncommented)["sweep"]["samples"]) <= dataset.available


def test_arrays_and_labels(tmp_path):
    np.savez(tmp_path / "a.npz", label=np.arange(30) % 3, X=numbers("a b", 30), masses=[1, 2])
    dataset = loaded(starter_config(tmp_path / "a.npz"))
    assert (dataset.schema.inputs, dataset.schema.classes) == (["X[0]", "X[1]"], ("0", "1", "2"))


@pytest.mark.parametrize("y", [np.linspace(0, 1, 50), np.tile(["ash", "elm"], 25), np.eye(50, 32)])
def test_any_target_gets_a_search(y, tmp_path):
    np.savez(tmp_path / "a.npz", X=numbers("a b", len(y)), y=y)
    (search,) = planned(tomllib.loads(starter_config(tmp_path / "a.npz"))).searches.values()
    assert search.folds == 5


def test_one_column_is_not_enough(tmp_path):
    numbers("a").to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="needs an input and a target"):
        starter_config(tmp_path / "a.csv")


def test_the_public_files(real_data):
    folders = ("bolt_momentum", "grid_stability", "poker_hand", "tic_tac_toe")
    paths = [path for folder in folders for path in (real_data / folder).iterdir()]
    targets = {loaded(starter_config(path)).schema.targets[0] for path in paths}
    assert targets == {"Y[0]", "stabf", "class", "result"}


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
