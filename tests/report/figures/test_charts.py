import numpy as np
import pytest

from gequiv.report.study import Study
from gequiv.store.run_directory.results import read_history
from tests.report.sweeps import (
    GRID,
    ORDERS,
    chart_of,
    power_law,
    stalling,
    write_groups,
    write_sweep,
)


def test_curves_hold_the_geometric_mean_and_the_range_over_seeds(tmp_path):
    by_name = chart_of(write_sweep(tmp_path, lambda run: power_law(run) * 2 ** run["seed"], **GRID))
    assert list(by_name) == ["gain", "width", "parameters", "samples", "objective", "learning"]
    panel = by_name["samples"].panels[1]
    assert panel.title == ["width 16"]
    assert [line.kind for line in panel.lines] == ["plain", "averaged"]
    line, n = panel.lines[1], np.array(GRID["samples"])
    np.testing.assert_allclose(
        10 ** np.array(line[1:5]), [n, 1 / (6 * n), 1 / (12 * n), 1 / (3 * n)]
    )
    by_width, by_neurons = by_name["gain"].panels[0].lines
    assert 10**by_width.y == pytest.approx([3] * 3)
    assert 10**by_neurons.y == pytest.approx([1.5] * 2)


def test_a_stalled_run_is_marked_and_its_gain_has_a_bar_but_no_line(tmp_path):
    by_name = chart_of(write_sweep(tmp_path, **GRID, **stalling(width=4, samples=100)))
    plain, averaged = by_name["objective"].panels[0].lines
    assert 10**plain.y == pytest.approx([1 / 400, 1 / 800, 1 / 1600])
    assert not plain.crosses.size
    assert 10 ** averaged.crosses.ravel() == pytest.approx([4, 1 / 12], rel=2e-3)
    gain = by_name["gain"].panels[0].lines[0]
    assert list(np.isnan(gain.y)) == [True, False, False]
    assert 10 ** np.array([gain.low[0], gain.high[0]]) == pytest.approx([0.03, 3])


def test_objectives_under_different_settings_are_not_mixed(tmp_path):
    chart = chart_of(write_sweep(tmp_path, width=[4, 8], penalty=[0.0, 0.1]))["objective"]
    assert [panel.title[1] for panel in chart.panels] == ["penalty 0", "penalty 0.1"]


@pytest.mark.parametrize("rule", [{}, {"penalty_rule": "auto"}])
def test_the_objective_s_caption_owns_up_to_penalties_that_vary(tmp_path, rule):
    chart = chart_of(write_sweep(tmp_path, width=[4, 8], edit=lambda row: rule))["objective"]
    assert ("its own penalty" in chart.caption) == bool(rule)


def test_the_penalty_path_rings_the_choice_of_the_validation_rows(tmp_path):
    def edit(row):
        rule = {"penalty": 1e-3, "penalty_rule": "auto"} if row["penalty"] == 7 else {}
        return {"val_loss": abs(row["penalty"] - 1e-2)} | rule

    penalties = [0.0, 1e-4, 1e-2, 7.0]
    write_sweep(tmp_path, lambda run: 1 + run["penalty"], edit=edit, penalty=penalties)
    chart = chart_of(tmp_path)["penalty"]
    positive, zero = chart.panels[0].lines
    assert 10**positive.x == pytest.approx([1e-4, 1e-2])
    assert 10**positive.y == pytest.approx([1.0001, 1.01])
    assert list(zero.x) == [chart.zero]
    assert not zero.rings.size
    assert 10 ** positive.rings.ravel() == pytest.approx([1e-2, 1.01])


def test_without_validation_rows_each_setting_has_its_own_panels(tmp_path):
    write_sweep(tmp_path, validation=False, **GRID, optimizer=["adam", "sgd", "lm"])
    chart = chart_of(tmp_path)["width"]
    assert [panel.title for panel in chart.panels] == [
        [f"{size} samples", f"optimizer {name}"]
        for name in ("adam", "sgd", "lm")
        for size in ("100", "1,600")
    ]
    assert "6 of 9 panels" in chart.caption


def test_learning_curves_are_the_chosen_runs_own(tmp_path):
    write_sweep(tmp_path, lambda run: 1 / run["steps"], steps=[100, 500], seed=[3, 4])
    history = read_history(tmp_path)
    run = Study(tmp_path).results.query("steps == 500 and seed == 3")["run"].item()
    training, validation = chart_of(tmp_path)["learning"].panels[0].lines
    expected = history[history["run"] == run]
    np.testing.assert_allclose(10**training.y, expected["train_loss"])
    np.testing.assert_allclose(10**validation.y, expected["val_loss"])


def test_each_case_has_its_own_choice_of_penalty(tmp_path):
    def law(run):
        return ORDERS[run["group"]] * (1 if (run["group"] == "C2") == (run["penalty"] < 1) else 2)

    write_groups(tmp_path, law, group=["C2", "C8"], penalty=[0.1, 1.0])
    panels = chart_of(tmp_path)["penalty"].panels
    assert [10 ** panel.lines[0].rings[0].item() for panel in panels] == pytest.approx([0.1, 1])


def test_of_many_cases_each_noise_shows_the_same_groups(tmp_path):
    sweep = {"group": ["C2", "C3", "C4", "C5", "C6"], "noise": [0.0, 0.1, 0.3], "width": [4, 8]}
    by_name = chart_of(write_groups(tmp_path, kind=GRID["kind"], chain=True, **sweep))
    titles = [f"group C{n}, noise {noise}" for noise in (0, 0.3) for n in (2, 4, 6)]
    for name in ("gain", "width", "objective", "learning"):
        assert [panel.title[1] for panel in by_name[name].panels] == titles
        assert "6 of 15 panels" in by_name[name].caption
    for name in ("width", "objective", "learning"):
        assert all(panel.lines[0].kind == "plain" for panel in by_name[name].panels)
