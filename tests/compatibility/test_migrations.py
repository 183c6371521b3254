"""Directories as format 1 had them, for data on which today's defaults would decide otherwise."""

import json

import numpy as np
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.datasets import dataset
from gequiv.datasets.splitting import orbits
from gequiv.store.run_directory.manifest import Manifest
from gequiv.store.run_directory.splits import SPLIT
from gequiv.store.writers import Writer
from gequiv.sweep.execution.run_directory import claimed
from gequiv.sweep.planning.plan import plan
from tests.compatibility.cases import FIXTURES
from tests.datasets.helpers import numbers


def claim(folder, data):
    tables = {"data": {"path": folder.parent / "t.csv", "targets": ["y"], **data}}
    tables |= {"train": {"check_symmetry": False, "steps": 1}}
    sweep = plan(read_config(tables), directory=folder)
    with claimed(Writer(folder), sweep):
        return sweep.dataset


def set_back(folder, edit=lambda data: None):
    (folder / SPLIT).unlink()
    manifest = json.loads((folder / "manifest.json").read_text()) | {"format_version": 1}
    del manifest["absent_metrics"], manifest["data"]["exact_copies"], manifest["data"]["read_by"]
    manifest["config"]["data"].pop("inputs", None)
    manifest["config"]["data"].pop("comments", None)
    edit(manifest["data"])
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_the_first_command_resumes_with_its_own_split_and_inputs(tmp_path, monkeypatch):
    walk = numbers("a b y", 200).cumsum().assign(shot=range(200))
    walk.iloc[1::10, :2] = walk.iloc[::10, :2].to_numpy() + 1e-7
    walk.to_csv(tmp_path / "t.csv", index=False)
    with monkeypatch.context() as then:
        then.setattr(dataset, "row_orbits", lambda x, rep, _: orbits.row_orbits(x, rep, True))
        first = claim(tmp_path / "run", {"split": "orbit", "inputs": ["a", "b", "shot"]})
    set_back(tmp_path / "run")
    for _ in range(2):  # the first stores it in the current format
        assert claim(tmp_path / "run", {}).fingerprint == first.fingerprint
    assert json.loads((tmp_path / "run/manifest.json").read_text())["format_version"] == 2


def test_rounded_copies_stay_where_they_were_put(tmp_path, monkeypatch):
    rows = numbers("a b y", 100)
    rows.iloc[50:] = rows.iloc[:50].to_numpy(np.float32)
    rows.to_csv(tmp_path / "t.csv", index=False)
    with monkeypatch.context() as then:
        then.setattr(dataset, "row_orbits", lambda x, rep, _: orbits.row_orbits(x, rep, True))
        first = claim(tmp_path / "run", {})
    set_back(tmp_path / "run")
    assert claim(tmp_path / "run", {}).fingerprint == first.fingerprint
    assert claim(tmp_path / "new", {}).fingerprint != first.fingerprint


def test_labels_that_release_0_1_spelled_otherwise_still_resume(tmp_path):
    def as_0_1(data):
        del data["schema"]["found"], data["files"]
        data["schema"]["inputs"][2]["categories"] = ["1", "2"]

    rows = numbers("a y").assign(code=["01", "02"] * 20)
    rows.insert(0, "shade", ["#f00", "red", "red", "#f00"] * 10)
    rows.to_csv(tmp_path / "t.csv", index=False)
    first = claim(tmp_path / "run", {"categorical": ["code"], "comments": False})
    set_back(tmp_path / "run", as_0_1)
    for _ in range(2):
        again = claim(tmp_path / "run", {"categorical": ["code"]})
        assert again.fingerprint == first.fingerprint
        assert again.schema.features[-2:] == ["code=1", "code=2"]
    np.testing.assert_array_equal(again.schema.read_inputs(tmp_path / "t.csv")[:2, -2:], np.eye(2))


def test_only_a_directory_of_an_older_reader_blames_it(tmp_path):
    numbers("a b y").to_csv(tmp_path / "t.csv", index=False)
    claim(tmp_path / "run", {})
    numbers("a b y", 39).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(gq.InputError, match="data have changed.*Undo that"):
        claim(tmp_path / "run", {})
    set_back(tmp_path / "run")
    with pytest.raises(gq.InputError, match="data have changed.*gequiv 0.2 misread them"):
        claim(tmp_path / "run", {})


def test_each_release_keeps_its_columns():
    assert "objective" in Manifest.read(FIXTURES / "run").absent_metrics
    assert Manifest.read(FIXTURES.parent / "release-0.2/finished/own").absent_metrics == ["chosen"]
