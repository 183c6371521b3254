import pandas as pd
import pytest

from gequiv import InputError
from gequiv.store.run_directory.results import best_run, read_results
from tests.report.sweeps import GRID, power_law, write_sweep


def table(*rows):
    frame = pd.DataFrame(rows, columns=["kind", "status", "val_loss", "test_mse"])
    return frame.assign(run=[f"r{i}" for i in range(len(rows))])


def test_numbers_round_trip_and_names_stay_text(tmp_path):
    results = read_results(write_sweep(tmp_path, **GRID, activation=["NA", "None"], test=False))
    assert list(results["train_mse"]) == [power_law(row) / 2 for _, row in results.iterrows()]
    assert set(results["activation"]) == {"NA", "None"}
    assert results["test_mse"].isna().all()


def test_nan_and_inf_are_numbers(tmp_path):
    write_sweep(tmp_path, seed=[0, 1], edit=lambda row: {"test_mse": ["nan", "inf"][row["seed"]]})
    assert str(read_results(tmp_path)["test_mse"].tolist()) == "[nan, inf]"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "no column 'run'"),
        (lambda text: text.splitlines()[0], "lists no run"),
        (lambda text: text[:-40], "line 3 has .* cells"),
        (lambda text: text + '"open', "not CSV"),
        (lambda text: text.replace("status", "state"), "no column 'status'"),
        (lambda text: text.replace("done", "fine"), "'fine' is not a status"),
        (lambda text: text.replace(",400,", ",many,"), "'samples' must hold numbers"),
        (lambda text: text.replace(",400,", ",0,"), "'samples' must hold positive"),
        (lambda text: text.replace(",400,", ",,"), "a row has no samples"),
        (lambda text: text + text.splitlines()[1], "twice"),
    ],
)
def test_damaged_results(tmp_path, change, message):
    path = write_sweep(tmp_path, seed=[0, 1]) / "results.csv"
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=f"results.csv is damaged: .*{message}"):
        read_results(tmp_path)


def test_best_run_prefers_equivariant_kinds_and_ignores_test_rows():
    rows = [
        ("plain", "done", 0.1, 0.1),
        ("augmented", "done", 0.05, 0.1),
        ("averaged", "done", 0.3, 0.001),
        ("len", "done", 0.2, 9.0),
        ("len", "diverged", 0.0, 0.0),
    ]
    assert best_run(table(*rows)) == "r3"
    assert best_run(table(*rows[:2], rows[4])) == "r1"


def test_a_lone_run_needs_no_validation_rows():
    assert best_run(table(("plain", "done", None, 0.1))) == "r0"


@pytest.mark.parametrize(
    ("statuses", "message"),
    [
        (["done", "done"], "no validation rows.*run='r0'"),
        (["unfinished", "done"], "no validation rows.*run='r1'"),
        (["diverged", "unfinished"], "No run has finished.*resume"),
        (["diverged"], "diverged.*learning_rate"),
    ],
)
def test_no_best_run(statuses, message):
    with pytest.raises(InputError, match=message):
        best_run(table(*[("averaged", status, None, 0.1) for status in statuses]))
