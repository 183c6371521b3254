import json

import numpy as np
import pytest

from gequiv import InputError
from gequiv.report.study import Study
from gequiv.report.text.notes import caveats
from tests.report.sweeps import GRID, write_sweep


def notes(study):
    return " ".join(caveats(study))


@pytest.mark.parametrize(
    ("options", "label", "error", "note"),
    [
        ({}, "test MSE", 0.5, ""),
        ({"edit": lambda row: {"excess_risk": 0.2}}, "excess risk", 0.2, ""),
        ({"edit": lambda row: {"test_accuracy": 0.9}}, "test error rate", 0.1, ""),
        ({"test": False}, "validation MSE", 0.55, "no test rows"),
        ({"test": False, "validation": False}, "training MSE", 0.25, "on the training rows"),
        (
            {"test": False, "edit": lambda row: {"test_accuracy": None, "val_accuracy": 0.7}},
            "validation error rate",
            0.3,
            "no test rows",
        ),
    ],
)
def test_the_error_that_is_shown(tmp_path, options, label, error, note):
    study = Study(write_sweep(tmp_path, lambda run: 0.5, **options))
    assert study.measure.label == label
    assert 10 ** study.chosen["error"].item() == pytest.approx(error)
    assert note in notes(study) if note else not caveats(study)


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("penalty", [0.0, 1e-4]),
        ("learning_rate", [0.1, 0.01]),
        ("activation", ["relu", "silu"]),
        ("depth", [1, 2]),
        ("optimizer", ["adam", "lbfgs"]),
        ("batch_size", [32, 256]),
    ],
)
def test_settings_are_chosen_on_validation_rows_or_shown_apart(tmp_path, key, values):
    def law(run):
        return 0.1 if run[key] == values[run["seed"]] else 0.4

    def edit(row):
        return {"val_loss": 1 / row["test_mse"]}

    sweep = {key: values, "seed": [0, 1]}
    study = Study(write_sweep(tmp_path, law, edit=edit, **sweep))
    assert 10 ** study.grids[""]["averaged"].error.ravel() == pytest.approx([0.4, 0.4])
    assert f"Chosen on validation rows, for each kind, size and seed: {key}." in notes(study)

    study = Study(write_sweep(tmp_path, law, validation=False, **sweep))
    errors = [10 ** grids["averaged"].error.ravel() for grids in study.grids.values()]
    np.testing.assert_allclose(errors, [[0.1, 0.4], [0.4, 0.1]])
    assert all(variant.startswith(key) for variant in study.grids)
    assert f"shown apart: {key}." in notes(study)


def test_an_infinite_test_error_does_not_hand_the_choice_to_another_run(tmp_path):
    def edit(row):
        return {"val_loss": 1e-9, "test_mse": np.inf} if row["penalty"] else {}

    study = Study(write_sweep(tmp_path, edit=edit, penalty=[0.0, 0.1]))
    assert study.chosen.empty
    assert "No finite test MSE" in notes(study)


def test_defaults_and_rules_that_follow_the_size_do_not_split_a_curve(tmp_path):
    def edit(row):
        rule = {"penalty": row["samples"] ** -0.5, "penalty_rule": "theory"}
        return {"learning_rate": 1 / row["width"]} | (rule if row["penalty"] else {})

    study = Study(write_sweep(tmp_path, validation=False, edit=edit, **GRID, penalty=[0.0, 1.0]))
    assert list(study.grids) == ["penalty 0", "penalty theory"]
    assert np.isfinite(study.grids["penalty theory"]["plain"].error).all()


def test_runs_that_nothing_tells_apart_are_not_pooled(tmp_path):
    write_sweep(tmp_path, batch_size=[32, 64])
    (tmp_path / "config.toml").write_text("")
    with pytest.raises(InputError, match="two runs have the same settings"):
        Study(tmp_path)


def test_diverged_and_unfinished_runs_are_counted_and_left_out(tmp_path):
    statuses = ["done", "diverged", "unfinished", "unfinished"]
    write_sweep(tmp_path, seed=[0, 1, 2, 3], edit=lambda row: {"status": statuses[row["seed"]]})
    study = Study(tmp_path)
    assert list(study.chosen["seed"]) == [0]
    for words in ("Unfinished: 2 of 4 runs", "every mean: 1 of 4 runs", "One seed gives no"):
        assert words in notes(study)


def test_no_mistakes_count_as_half_a_test_row(tmp_path):
    study = Study(write_sweep(tmp_path, edit=lambda row: {"test_accuracy": 1.0}))
    assert 10**study.floor == pytest.approx(0.5 / 1000)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("results.csv", None, "results.csv is missing.*run directory"),
        ("results.csv", b"\xff\xfe\x00", "not a text file"),
        ("config.toml", None, "config.toml is missing"),
        ("config.toml", b"[data", "config.toml is not valid TOML"),
        ("config.toml", b"sweep = 3", r"\[sweep\] is not a table"),
        ("manifest.json", None, "manifest.json is missing"),
        ("manifest.json", b'{"format_version"', "manifest.json is damaged: it is not JSON"),
        ("manifest.json", b"[]", "manifest.json is damaged: its content"),
        ("manifest.json", b'{"format_version": 1}', "damaged: data: field required"),
        ("manifest.json", json.dumps({"format_version": 99}).encode(), "newer.*Upgrade"),
    ],
)
def test_missing_and_damaged_files(tmp_path, name, content, message):
    (write_sweep(tmp_path) / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        Study(tmp_path)
