import io
import json
import re
import sys
import tomllib
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import tomli_w
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from gequiv import load
from gequiv.cli import main
from gequiv.report import write_report
from gequiv.report.comparisons import gains
from gequiv.report.study import Study
from tests.sweep.configs import table, table_config

NO_SYMMETRY = "--set symmetry.generators="
"""For a `check` that is not about the symmetry, whose test takes seconds."""


@pytest.fixture
def gequiv(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds t.csv and c.toml; gives status, output and errors.

    Training writes its report only for a test that asks for it.
    """
    monkeypatch.chdir(tmp_path)
    table().to_csv("t.csv", index=False)
    Path("c.toml").write_text(tomli_w.dumps(table_config("t.csv")))

    def run(command, *more, report=False):
        writer = write_report if report else lambda directory: None
        monkeypatch.setattr("gequiv.api.sweeping.write_report", writer)
        with pytest.raises(SystemExit) as stop:
            main([*command.split(), *more])
        return stop.value.code, *capsys.readouterr()

    return run


def test_from_a_file_to_predictions_and_an_export(gequiv):
    status, out, _ = gequiv("train c.toml --out run --set train.steps=210", report=True)
    assert (status, "width 4" in out) == (0, True)
    assert list(pd.read_csv("run/results.csv")["steps"]) == [210]
    names = {"checkpoints", "config.toml", "figures", "history.csv", "manifest.json", "report.html"}
    assert {path.name for path in Path("run").glob("[!.]*")} == names | {"results.csv"}
    results = Path("run/results.csv").read_bytes()
    assert results.startswith(
        b"run,kind,width,depth,samples,activation,optimizer,steps,penalty,learning_rate,seed,status,"
        b"parameters,neurons,train_mse,val_mse,test_mse,test_relative_rmse,val_loss,path_norm,"
        b"equivariance_error,objective,chosen\n"
    )

    Path("t.csv").rename("elsewhere.csv")
    status, _, err = gequiv("resume run")
    assert (status, "--data" in err) == (2, True)
    assert gequiv("resume run --data elsewhere.csv")[0] == 0
    assert Path("run/results.csv").read_bytes() == results

    table()[["right", "mood", "left"]].to_csv("new.csv", index=False, sep=";", decimal=",")
    assert gequiv("predict run new.csv --out p.csv")[0] == 0
    written = pd.read_csv("p.csv")["energy"]
    np.testing.assert_allclose(written, table()["energy"], rtol=0, atol=2)
    np.testing.assert_allclose(written, load("run")(table())[:, 0], rtol=0, atol=1e-4)
    assert "overwrite" in gequiv("predict run new.csv --out new.csv")[2]
    table()[["right", "mood"]].to_csv("new.csv", index=False)
    assert "lacks the column 'left'" in gequiv("predict run new.csv --out p.csv")[2]
    assert "has no run" in gequiv("export run --out m.npz --run r0")[2]
    assert gequiv("export run --out m.npz")[0] == 0
    assert list(np.load("m.npz")["outputs"]) == ["energy"]

    Path("run/report.html").unlink()
    assert (gequiv("report run")[0], Path("run/report.html").exists()) == (0, True)
    manifest = json.loads(Path("run/manifest.json").read_text())
    Path("run/manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    for command in ("resume run", "report run", "export run --out m.npz"):
        status, _, err = gequiv(command)
        assert (status, "Upgrade gequiv" in err) == (2, True)


TURN = [[np.cos(1), 0, -np.sin(1)], [0, 1, 0], [np.sin(1), 0, np.cos(1)]]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=5", "Did you mean 'steps'?"),
        ('data.targets=["enrgy"]', "enrgy"),
        ("symmetry.generators=[{perm=[1, 0]}]", "3"),
        ("data.path=nan.csv", "'left'"),
        (f"symmetry.generators=[{{matrix={np.array(TURN).tolist()}}}]", "finite"),
        ("data.path=absent.csv", "does not exist"),
        ("data.samples=1000", "only 70 rows"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_before_anything_is_written(
    gequiv, override, message
):
    numeric = table().assign(mood=np.arange(120.0) % 7)
    numeric.to_csv("t.csv", index=False)
    numeric.assign(left=numeric["left"].mask(numeric.index == 5)).to_csv("nan.csv", index=False)
    status, out, err = gequiv("train c.toml --out run --set", override)
    assert (status, out, err.count("\n"), Path("run").exists()) == (2, "", 1, False)
    assert message in err


def test_a_diverged_training_exits_with_1(gequiv):
    options = "--set train.optimizer=sgd --set train.learning_rate=1e9"
    status, _, err = gequiv(f"train c.toml --out run {options}", report=True)
    assert (status, "diverged" in err) == (1, True)


def test_init_gives_a_config_that_check_accepts(gequiv):
    Path("new.toml").write_text(gequiv("init t.csv")[1])
    status, out, _ = gequiv("check new.toml --set sweep.width=[4,8]")
    assert status == 0
    assert "Runs: 2, from 120 nets at first" in out
    assert re.search(r"program +implementation +runs +packs", out)


def test_check_names_a_generator_that_the_data_contradict(gequiv):
    x = np.random.default_rng(0).normal(size=(400, 2))
    pd.DataFrame({"left": x[:, 0], "right": x[:, 1], "energy": x.sum(axis=1)}).to_csv(
        "t.csv", index=False
    )
    status, out, _ = gequiv("check c.toml")
    assert (status, "Generator 0: agrees" in out) == (0, True)
    status, out, _ = gequiv("check c.toml --set symmetry.generators=[{sign=[-1,1]}]")
    assert (status, "Generator 0: disagrees" in out) == (2, True)


def test_train_refuses_a_symmetry_that_check_rejects(gequiv):
    wrong = "--set", "symmetry.generators=[{sign=[-1,1]}]"
    left, right = np.random.default_rng(0).normal(size=(2, 400))
    pd.DataFrame({"left": left, "right": right, "energy": left + right}).to_csv(
        "t.csv", index=False
    )
    status, _, err = gequiv("train c.toml --out run", *wrong)
    assert (status, "The data contradict generator 0" in err) == (2, True)
    status, out, err = gequiv("train c.toml --out run --set model.kind=plain", *wrong, report=True)
    assert status == 0
    for text in (out, err, Path("run/report.html").read_text("utf-8")):
        assert "The data contradict generator 0" in text


def test_the_advice_for_a_damaged_file_mends_it(gequiv):
    gequiv("train c.toml --out run")
    results, config = Path("run/results.csv"), Path("run/config.toml")
    whole = {path: path.read_bytes() for path in (results, config)}
    results.write_bytes(whole[results][:-50])
    for command in ("report run", "predict run t.csv --out p.csv"):
        status, _, err = gequiv(command)
        assert (status, bool(re.search("`gequiv resume .*` rewrites it", err))) == (2, True)
    for damaged in (b"[data", whole[config].partition(b"[model]")[0]):
        config.write_bytes(damaged)
        status, _, err = gequiv("resume run")
        assert (status, f"delete {config.absolute()}" in err) == (2, True)
    config.unlink()
    assert gequiv("resume run")[0] == 0
    assert {path: path.read_bytes() for path in whole} == whole
    assert "delete" not in gequiv("resume run --set train.steps=5")[2]


def test_a_shortage_of_memory_gets_one_message(gequiv, monkeypatch):
    monkeypatch.setattr(
        "gequiv.sweep.planning.plan.plan", lambda *_, **__: np.empty(2**60, np.uint8)
    )
    status, _, err = gequiv("check c.toml")
    assert (status, err.count("\n"), "memory ran out (Unable to allocate" in err) == (2, 1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_to_a_full_disk_gets_one_message(gequiv, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, err = gequiv("init")
    assert (status, err.count("\n"), "the disk is full" in err) == (1, 1, True)


@pytest.fixture
def cache(tmp_path):
    """An empty compilation cache, in place of the one that the tests share."""
    shared = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "cache"))
    reset_cache()
    yield tmp_path / "cache"
    jax.config.update("jax_compilation_cache_dir", shared)
    reset_cache()


@pytest.mark.slow
@pytest.mark.filterwarnings("always:Error reading persistent compilation cache entry")
def test_a_cut_entry_in_the_compilation_cache_goes_unmentioned(gequiv, cache):
    assert gequiv("train c.toml --out first")[0] == 0
    entries = list(cache.glob("*-cache"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    status, _, err = gequiv("train c.toml --out next")
    assert (status, "cache" in err) == (0, False)


def test_names_survive_an_output_that_is_not_utf_8(gequiv, monkeypatch):
    table().rename(columns={"energy": "能量"}).to_csv("表.csv", index=False)
    printed = []
    for command in ("train c.toml --out run --set data.targets=[能量] --set data.path=", "init "):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
        assert gequiv(f"{command}表.csv")[0] == 0
        sys.stdout.flush()
        printed.append(pipe.getvalue().decode())
    assert r"\u8868.csv" in printed[0]
    assert tomllib.loads(printed[1])["data"]["targets"] == ["能量"]


def test_sigterm_exits_with_75(gequiv, sigterm_after):
    sigterm_after(1)
    status, _, err = gequiv("train c.toml --out run --set train.checkpoint_every=0")
    assert (status, "same command" in err) == (75, True)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_demo_shows_a_plain_gain(gequiv):
    assert gequiv("demo --out run", report=True)[0] == 0
    errors = pd.read_csv("run/results.csv").groupby(["kind", "width", "samples"])["excess_risk"]
    assert (errors.median()["plain"] / errors.median()["averaged"]).median() > 3
    ratios = [
        gain.ratio for equal in ("width", "neurons") for gain in gains(Study(Path("run")), equal)
    ]
    assert 0 < max(ratio.high - ratio.low for ratio in ratios) < 1  # a factor of 10


NETS = """
from flax import nnx

def linear(rep_in, rep_out, run, rngs):
    return nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs)

MODELS = {"straight": linear}
OTHERS = {"straight": lambda *arguments: linear(*arguments)}
"""


@pytest.fixture
def nets(gequiv, monkeypatch):
    Path("own_nets.py").write_text(NETS)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("own_nets", None)


@pytest.mark.costly
@pytest.mark.usefixtures("nets")
def test_a_model_of_ones_own_is_watched_and_used(gequiv):
    pytest.importorskip("tensorboardX")
    models = "--models", "own_nets:MODELS"
    straight = "--set model.kind=straight"
    assert "straight" in gequiv(f"check c.toml {straight} {NO_SYMMETRY}", *models)[1]
    status, out, _ = gequiv(f"train c.toml --out run {straight} --tensorboard", *models)
    assert (status, "straight" in out) == (0, True)
    run = pd.read_csv("run/results.csv")["run"][0]
    assert any(Path("run/tensorboard", run).glob("*tfevents*"))
    assert gequiv("report run")[0] == 0
    for command in ("resume run", "predict run t.csv --out p.csv", "export run --out m.jax"):
        status, _, err = gequiv(command)
        assert (status, "--models" in err) == (2, True)
        assert gequiv(command, *models)[0] == 0
    lone_function = "--set model.kind=linear --models own_nets:linear"
    assert "linear, width 4" in gequiv(f"check c.toml {lone_function} {NO_SYMMETRY}")[1]


@pytest.mark.usefixtures("nets")
@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("own_nets.py:MODELS", "package.module:NAME"),
        ("own_nets:MODEL", "Did you mean 'MODELS'"),
        ("no_such_nets:MODELS", "PYTHONPATH"),
        ("own_nets:nnx", "must be a function"),
        ("own_nets:MODELS --models own_nets:OTHERS", "two models called 'straight'"),
    ],
)
def test_models_that_cannot_be_imported(gequiv, reference, message):
    status, _, err = gequiv(f"train c.toml --out run --models {reference}")
    assert (status, message in err) == (2, True)


def test_check_train_and_the_manifest_say_what_was_read(gequiv):
    header, *rows = table().assign(tag="x").to_csv(index=False, sep=";", decimal=",").splitlines()
    Path("t.csv").write_text("\n".join(["Bench 2", header, "# warm", *rows]))
    said = [
        "t.csv, 120 rows; separated by semicolons; decimal commas",
        "skipped 1 title line (1)",
        "skipped 1 comment line (3)",
        "Inputs: left, mood, right Targets: energy Ignored: tag Categories: mood (calm, wild)",
    ]
    for command in (f"check c.toml {NO_SYMMETRY}", "train c.toml --out run"):
        out = " ".join(gequiv(command, "--set", 'data.ignore=["tag"]', report=True)[1].split())
        assert [part for part in said if part not in out] == []
    (file,) = json.loads(Path("run/manifest.json").read_text())["data"]["files"]
    assert (file["rows"], file["skipped"]["comment"]) == (120, {"count": 1, "first": [3]})
    assert "skipped 1 comment line (3)" in Path("run/report.html").read_text()


def test_check_points_to_find_whose_table_check_then_accepts(gequiv):
    x = np.random.default_rng(0).normal(size=(900, 3))
    y = np.exp(x[:, 0] / 2) * (1 + x[:, 2]) + np.exp(x[:, 1] / 2) * (1 - x[:, 2])
    pd.DataFrame(x, columns=["l", "r", "tilt"]).assign(y=y).to_csv("u.csv", index=False)
    config = '[data]\npath = "u.csv"\ntargets = ["y"]\n'
    Path("u.toml").write_text(config)
    assert "`gequiv find u.toml`" in gequiv("check u.toml")[1]
    status, out, _ = gequiv("find u.toml")
    generator = {"cycles": [["l", "r"]], "negate": ["tilt"]}
    assert (status, tomllib.loads(out)["symmetry"]) == (0, {"order": 2, "generators": [generator]})
    Path("u.toml").write_text(config + out)
    assert "Generator 0: agrees" in gequiv("check u.toml")[1]
    assert gequiv("find u.toml --set symmetry.order=7")[1] == out
    status, _, error = gequiv("find u.toml --set molecule.range=1")
    assert (status, "A molecule needs no search" in error) == (2, True)
