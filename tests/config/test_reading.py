import re
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.config.tables import SWEEPABLE
from gequiv.models.kinds import KindTable
from gequiv.models.runs import runs_of
from tests.datasets.helpers import planned
from tests.sweep.configs import config


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"model": {"widht": 8}}, "Unknown key model.widht. Did you mean 'width'?"),
        ({"modle": {}}, "Did you mean 'model'?"),
        ({"model": {"steps": 8}}, "It belongs under [train]"),
        ({"steps": 8}, "It belongs under [train]"),
        (
            {"symmetry": {"generators": [{"cycle": []}]}},
            "generators[0].cycle. Did you mean 'cycles'",
        ),
        ({"model": {"width": [8, 16]}}, "goes under [sweep]"),
        ({"model": {"width": "8"}}, "model.width = '8': give a valid integer"),
        ({"model": {"activation": "sillu"}}, "Did you mean 'silu'?"),
        ({"model": 3}, "model must be a table"),
        ({"train": {"penalty": -1}}, 'at least 0, "auto" or "theory"'),
        ({"train": {"learning_rate": float("nan")}}, "finite"),
        ({"sweep": {"widths": [1]}}, "Did you mean 'width'?"),
        ({"sweep": {"width": 8}}, "must be a list"),
        ({"sweep": {"width": []}}, "one or more"),
        ({"sweep": {"width": [8, 0]}}, "sweep.width = 0"),
        ({"data": {"path": "gs://bucket/x.csv"}}, "is a URL"),
        ({"data": {"path": "$NO_SUCH_FOLDER/x.csv"}}, "environment variable NO_SUCH_FOLDER"),
    ],
)
def test_one_message_names_the_key_and_the_fix(tables, message):
    with pytest.raises(gq.InputError, match=re.escape(message)):
        read_config(tables)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (config(model={"kind": "avg"}), "no model of kind 'avg'.*averaged.*--models"),
        (config(optimizer=["adam", "lbgfs"]), "Did you mean 'lbfgs'"),
        (config(train={"optimizer": "lm", "batch_size": 8}), "batch_size does not apply"),
        (config({"samples": 5000}, train={"optimizer": "lm"}, width=[4000]), "fewer is 8,000"),
        (config(train={"optimizer": "exchange"}, depth=[1, 2]), "one hidden layer.*'adam'"),
        (config({"validation_samples": 0}, train={"penalty": "auto"}), "validation_samples"),
        (config(train={"penalty": "theory"}), "barron_norm"),
        (config(model={"orbits": [{"count": 1}]}), 'kind = "len"'),
        (config(model={"kind": "len", "orbits": [{"count": 3}]}), "no multiple of the 3"),
        (config(model={"kind": "plain", "depth": 2, "width": 100_000}), "free weights"),
        (config(model={"implementation": "pallas"}), "needs a GPU"),
        (config(seed=[*range(1000)], width=[*range(1, 300)]), "limit is 200,000"),
    ],
)
def test_settings_that_do_not_go_together(tables, message):
    with pytest.raises(gq.InputError, match=message):
        planned(tables)


def test_paths_and_overrides(tmp_path, monkeypatch):
    (path := tmp_path / "sub" / "c.toml").parent.mkdir()
    path.write_text('[data]\npath = "x.csv"\nsamples = 5\n[sweep]\nwidth = [1, 2]\n', "utf-16")
    monkeypatch.chdir(tmp_path)
    overrides = ["model.width=7", "data.test_path=y.csv", "sweep.kind=[plain,len]", "data.samples="]
    read = read_config(path, overrides)
    assert (read.data.path, read.data.test_path) == (f"{path.parent}/x.csv", f"{tmp_path}/y.csv")
    assert (read.model.width, read.data.samples, read.sweep) == (
        7,
        None,
        {"kind": ["plain", "len"]},
    )
    with pytest.raises(gq.InputError, match="TABLE.KEY=VALUE"):
        read_config(path, ["width=7"])
    path.write_text("[model]\nwidth =\u00a08\n", "utf-8")
    with pytest.raises(gq.InputError, match="no-break spaces"):
        read_config(path)
    path.write_text("```toml\n[model]\nwidth = 8\n```\n")
    with pytest.raises(gq.InputError, match="backticks"):
        read_config(path)
    path.write_text("[data\n")
    with pytest.raises(gq.InputError, match="not valid TOML.*line 1"):
        read_config(path)


def test_a_run_is_named_by_its_own_settings_alone():
    (alone,) = runs_of(read_config({"model": {}}), 100, KindTable())
    assert alone.id == "r369419d633"  # users' directories hold these names
    spelt_out = {"model": {"width": 64}, "train": {"penalty": 0, "learning_rate": 0.03}}
    crowd = runs_of(
        read_config(spelt_out | {"sweep": {"seed": [2, 0, 0], "samples": [100]}}), 7, KindTable()
    )
    assert [run.id == alone.id for run in crowd] == [False, True]
    settings = set(vars(alone)) - {"id", "input_shape", "output_shape"}
    assert settings == set(alone.as_dict()) == {*SWEEPABLE, "fold", "data_options"}


def test_every_setting_changes_a_runs_name():
    """Two runs of one name would share one row of results and one set of weights."""
    (run,) = runs_of(read_config({}), 100, KindTable())
    others = [replace(run, **{field.name: "other"}) for field in fields(run) if field.compare]
    assert len({run.id, *(other.id for other in others)}) == 1 + len(others) > len(SWEEPABLE)


def test_settings_that_do_not_apply_make_no_twins():
    sweep = {"optimizer": ["adam", "lm"], "learning_rate": [0.1, 0.2], "weight_decay": [0.1, 0.2]}
    runs = runs_of(read_config({"sweep": sweep}), 100, KindTable())
    settings = [(run.optimizer, run.learning_rate, run.dtype) for run in runs]
    assert settings == [("adam", 0.1, "float32"), ("adam", 0.2, "float32"), ("lm", None, "float64")]


@pytest.mark.parametrize(
    "sweep", [{"seed": [*range(1000)], "width": np.arange(1, 202)}, {"seed": range(10**12)}]
)
def test_a_long_list_is_refused_before_any_run_is_made(sweep):
    with pytest.raises(gq.LimitError, match=r"has [\d,]+ runs; the limit is 200,000"):
        read_config({"sweep": sweep})


def test_repeats_do_not_count_towards_the_limit_and_orbits_have_their_own():
    repeats = {"seed": [2, 1] * 500, "width": np.full(1000, 8)}
    assert read_config({"sweep": repeats}).sweep == {"seed": [2, 1], "width": [8]}
    assert read_config({"sweep": {"seed": range(500), "width": range(1, 401)}}).sweep
    with pytest.raises(gq.InputError, match="at most 4096"):
        read_config({"model": {"orbits": [{"count": 1}] * 200_001}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("path", ['"données/t.csv"', r"'données\t.csv'", r'".\\données\\t.csv"'])
def test_a_config_as_windows_saves_it(tmp_path, encoding, path):
    lines = ["# à 20 °C", "[data]", f"path = {path}", "samples = 1e3", "test = 0.0", "[train]"]
    lines += ["steps = 1e4", "learning_rate = 1.0", "[sweep]", "width = [8.0, 8, 1e2]"]
    (tmp_path / "c.toml").write_bytes("\r\n".join(lines).encode(encoding))
    read = read_config(tmp_path / "c.toml")
    assert read.data.path == str(tmp_path / "données" / "t.csv")
    numbers = read.data.samples, read.data.test, read.train.steps, read.train.learning_rate
    assert repr([*numbers, read.sweep]) == "[1000, 0.0, 10000, 1.0, {'width': [8, 100]}]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r'data.path = "data\new\table.csv"', "backslash.*single quotes"),
        ("train.steps = 2.5", "valid integer"),
        ('data.test = "0.25"', "give a fraction below 1"),
        ('train.learning_rate = "1e-3"', "take no quotes"),
        ("data.targets = [3]", "a name in quotes"),
        ("molecule.force_factor = 2.0", "Name them in forces or gradients"),
    ],
)
def test_slips_in_a_file_are_named(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(gq.InputError, match=message):
        read_config(tmp_path / "c.toml")


def test_a_file_name_may_begin_with_a_tilde():
    assert read_config({"data": {"path": "~scan.csv"}}).data.path == str(Path.cwd() / "~scan.csv")
