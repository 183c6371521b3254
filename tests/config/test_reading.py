import re

import pytest

import gequiv as gq
from gequiv.api import plan
from gequiv.config.reading import read_config
from gequiv.config.tables import SWEEPABLE
from gequiv.models.kinds import Kinds
from gequiv.models.runs import runs_of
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
        (config(train={"optimizer": "lm"}, width=[4000]), "limit is 8,000"),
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
        plan(read_config(tables))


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
    path.write_text("[data\n")
    with pytest.raises(gq.InputError, match="not valid TOML.*line 1"):
        read_config(path)


def test_a_run_is_named_by_its_own_settings_alone():
    (alone,) = runs_of(read_config({}), 100, Kinds())
    assert alone.id == "r369419d633"  # users' directories hold these names
    spelt_out = {"model": {"width": 64}, "train": {"penalty": 0, "learning_rate": 0.03}}
    crowd = runs_of(
        read_config(spelt_out | {"sweep": {"seed": [2, 0, 0], "samples": [100]}}), 7, Kinds()
    )
    assert [run.id == alone.id for run in crowd] == [False, True]
    assert set(vars(alone)) - {"id"} == set(alone.to_json()) == set(SWEEPABLE)


def test_settings_that_do_not_apply_make_no_twins():
    sweep = {"optimizer": ["adam", "lm"], "learning_rate": [0.1, 0.2], "weight_decay": [0.1, 0.2]}
    runs = runs_of(read_config({"sweep": sweep}), 100, Kinds())
    found = [(run.optimizer, run.learning_rate, run.dtype) for run in runs]
    assert found == [("adam", 0.1, "float32"), ("adam", 0.2, "float32"), ("lm", None, "float64")]
