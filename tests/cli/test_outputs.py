"""No command or call writes over an input, or over a run directory's own files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gequiv as gq
from gequiv.cli import main

X = np.random.default_rng(0).normal(size=(40, 2))
ARRAYS = {"a": X[:, 0], "b": X[:, 1], "y": X.sum(axis=1)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    np.savez(folder / "data.npz", **ARRAYS)
    pd.DataFrame(ARRAYS).add(0.5).to_csv(folder / "held.csv", index=False)
    pd.DataFrame(ARRAYS).head(3).to_csv(folder / "new.csv", index=False)
    (folder / "link.csv").symlink_to("held.csv")
    (folder / "hard.csv").hardlink_to(folder / "held.csv")
    (folder / "c.toml").write_text(
        '[data]\npath = "data.npz"\ntest_path = "held.csv"\ntargets = ["y"]\n'
        '[model]\nkind = "plain"\nwidth = 2\n[train]\nsteps = 2\n'
    )
    gq.run_sweep(folder / "c.toml", folder / "run", report=False)
    shutil.copytree(folder / "run", folder / "other")
    return folder


@pytest.fixture
def home(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(trained))
    monkeypatch.chdir(tmp_path)
    return trained


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "export ~/run --out=~/data.npz",
        "export ~/run --out=~/run/checkpoints/m.jax",
        "tune ~/c.toml --out=~/run/parity.csv",
        *(
            f"predict ~/run ~/new.csv --out=~/{name}"
            for name in ("new.csv", "data.npz", "run/../held.csv", "link.csv", "hard.csv")
        ),
        *(
            f"predict ~/run ~/new.csv --out=~/{name}"
            for name in ("run/parity.csv", "run/parity.csv/p.csv", "other/results.csv")
        ),
    ],
)
def test_a_command_spares_inputs_and_results(home, capsys, command):
    before = contents(home)
    assert status(command) == 2
    assert "overwrite" in capsys.readouterr().err
    assert contents(home) == before


def test_an_export_replaces_only_an_export(home):
    np.savez("arrays.npz", **ARRAYS)
    for path in (home / "data.npz", Path("arrays.npz")):
        with pytest.raises(gq.InputError, match="would overwrite"):
            gq.export(home / "run", path)
        assert list(np.load(path)) == list(ARRAYS)
    for dtype in ("float64", "float32"):
        gq.export(home / "run", "model.npz", dtype=dtype)
        assert np.load("model.npz")["W0"].dtype == dtype


def test_data_that_have_moved_are_known_by_their_name(home, capsys):
    command = "predict ~/run ~/new.csv --out held.csv"
    assert [status(command), status(command)] == [0, 0]
    shutil.move(home / "held.csv", "held.csv")
    try:
        assert status(command) == 2
    finally:
        (home / "held.csv").hardlink_to(home / "hard.csv")
    assert "have moved" in capsys.readouterr().err
    assert len(pd.read_csv("held.csv")) == len(X)


@pytest.mark.parametrize("name", ["~/p.csv", "~/p.npz", "~/run/p.tsv", "~nobody-here.csv"])
def test_a_tilde_is_the_home_directory(home, name):
    assert status(f"predict ~/run ~/new.csv --out={name}") == 0
    assert (home / name[2:] if name.startswith("~/") else Path(name)).is_file()
    assert not Path("~").exists()


def test_a_url_makes_no_folder(home, capsys):
    assert status("predict ~/run ~/new.csv --out file://folder/p.csv") == 2
    assert "is a URL" in capsys.readouterr().err
    assert not any(Path().iterdir())


def test_training_spares_data_that_have_the_name_of_its_results(home, capsys):
    shutil.copytree(home / "run", "run")
    shutil.copy(home / "held.csv", "run/history.csv")
    assert status("resume run --set data.test_path=run/history.csv") == 2
    assert "overwrite its own data" in capsys.readouterr().err
    assert Path("run/history.csv").read_bytes() == (home / "held.csv").read_bytes()


def test_predictions_that_were_saved_as_parity_block_nothing(home, monkeypatch):
    monkeypatch.setattr("gequiv.api.sweeping.write_report", lambda directory: None)
    shutil.copytree(home / "run", "run")
    Path("run/parity.csv").write_text("y\n1.5\n")
    assert status("resume run") == 0
    assert Path("run/parity.csv").read_text() == "y\n1.5\n"


def test_the_data_behind_init_from_are_kept(home):
    config = {
        "data": {"targets": ["y"]},
        "model": {"kind": "plain", "width": 2},
        "train": {"steps": 2, "init_from": str(home / "run")},
    }
    gq.run_sweep(config, "further", data=pd.DataFrame(ARRAYS) + 9, report=False)
    before = contents(home)
    assert status("predict further ~/new.csv --out ~/data.npz") == 2
    assert contents(home) == before
