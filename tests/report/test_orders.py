"""Sweeps of the group and of other cases, from the study to the page."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

import gequiv as gq
from gequiv.report import summarize, write_report
from gequiv.report.figures.drawing import figure_of
from gequiv.report.study import Study
from gequiv.report.text.findings import best, plain_shares
from gequiv.report.text.tables import choice_table
from tests.report.sweeps import ORDERS, chart_of, write_groups, write_sweep

pytestmark = pytest.mark.filterwarnings("error")
STUDY = {"kind": ["plain", "averaged"], "group": ["C16", "C2", "C4"], "seed": [0, 1, 2]}


def by_order(run):
    """The gain is the group's order."""
    return 1 / run["width"] / (1 if run["kind"] == "plain" else ORDERS.get(run["group"], 5))


def summary(directory):
    return " ".join(summarize(directory).split())


@pytest.mark.parametrize("chain", [False, True])
def test_gains_are_paired_by_seed_within_each_case(tmp_path, chain):
    write_groups(tmp_path, chain=chain, **STUDY, noise=[0.0, 0.3])
    results, chart = pd.read_csv(tmp_path / "results.csv"), chart_of(tmp_path)["gain_order"]
    assert [tick[1:] for tick in chart.groups] == [("C2", "2"), ("C4", "4"), ("C16", "16")]
    for panel, (noise, runs) in zip(chart.panels, results.groupby("noise"), strict=True):
        assert panel.title[1] == f"noise {noise:g}"
        (line,), (guide,) = panel.lines, panel.guides
        assert 10**line.x == pytest.approx([2, 4, 16])
        assert 10**guide.y == pytest.approx(np.sqrt([2, 4, 16]))
        for i, group in enumerate(["C2", "C4", "C16"]):
            own = runs[runs["group"].fillna(group) == group]
            logs = np.log10(own.pivot(index="seed", columns="kind", values="excess_risk"))
            ends = stats.ttest_rel(logs["plain"], logs["averaged"]).confidence_interval()
            assert (line.low[i], line.high[i]) == pytest.approx(ends)
            assert line.y[i] == pytest.approx((logs["plain"] - logs["averaged"]).mean())


def test_the_summary_opens_with_each_groups_gain(tmp_path):
    text = summary(write_groups(tmp_path, by_order, chain=True, **STUDY, width=[4, 16]))
    assert text.startswith(
        "Gain of averaged over plain in excess risk, at width 16 and 400 samples: "
        "group order gain 1/delta seeds "
        "C2 2 2x [2, 2] 1.41 3 C4 4 4x [4, 4] 2 3 C16 16 16x [16, 16] 4 3 Brackets"
    )
    assert "24 of 24 runs finished on grid.csv (groups: C2, C4, C16)." in text


def test_the_groups_are_compared_at_a_size_that_all_have_reached(tmp_path):
    def edit(row):
        return {"status": "unfinished"} if (row["group"], row["width"]) == ("C16", 16) else {}

    assert "at width 4 and" in summary(write_groups(tmp_path, edit=edit, **STUDY, width=[4, 16]))


def test_the_summary_of_many_cases_is_short(tmp_path):
    sweep = {"kind": ["plain", "augmented", "averaged", "len"], "noise": [0.0, 0.1]}
    text = summarize(write_groups(tmp_path, group=[f"C{n}" for n in range(2, 17)], **sweep))
    assert len(text.splitlines()) < 45
    assert max(map(len, text.splitlines())) <= 100
    assert "(12 of 90 rows" in text


@pytest.mark.parametrize("key", ["group", "noise", "data.options.atoms"])
def test_cases_are_neither_chosen_among_nor_compared_for_stalls(tmp_path, key):
    def law(run):
        return run[key] * (1 if run["options.rate"] == run[key] else 1.5)

    sweep = {key: [1, 100], "options.rate": [1, 100]}
    study = Study(write_sweep(tmp_path, law, edit=lambda r: {"objective": r["train_mse"]}, **sweep))
    name = key.replace("data.options.", "target ")
    errors = {case: 10 ** grids["averaged"].error.item() for case, grids in study.grids.items()}
    assert errors == pytest.approx({f"{name} 1": 1, f"{name} 100": 100})
    assert study.tuned == ["options.rate"]
    assert not study.stalls


def test_a_shared_baseline_is_counted_once(tmp_path):
    def law(run):
        return run["learning_rate"] * (100 if (run["kind"], run["seed"]) == ("plain", 2) else 1)

    write_groups(tmp_path, law, chain=True, **STUDY, learning_rate=[0.1, 0.2])
    assert choice_table(Study(tmp_path)).rows[0] == ["learning_rate", "0.1", "3", "9"]
    assert "Stalled: 2 of 24 runs. The means include 1 of them." in summary(tmp_path)


def test_a_residual_nets_share_is_given_for_each_case(tmp_path):
    write_sweep(tmp_path, edit=lambda row: {"plain_share": row["noise"]}, noise=[0.1, 0.3])
    first, second = plain_shares(Study(tmp_path))
    assert "10.0%" in first
    assert "30.0% of the residual net's output, at width 16 and 400 samples (noise 0.3)" in second


def test_no_run_is_the_best_on_different_data(tmp_path):
    sentence, scores = best(Study(write_groups(tmp_path, **STUDY, noise=[0.0, 0.3])))
    assert "the cases have different data" in sentence
    assert not scores


@pytest.mark.parametrize("other", [0.5, None])
def test_delta_is_left_out_where_the_chosen_activations_differ_in_it(tmp_path, other):
    def edit(row):
        chosen = "tanh" if (row["group"], row["seed"]) == ("C4", 0) else "relu"
        delta = {"relu": 0.25, "tanh": other}[row["activation"]]
        return {"val_loss": 1 + (row["activation"] != chosen), "delta_mean": delta}

    write_groups(tmp_path, edit=edit, **STUDY, activation=["relu", "tanh"])
    (guide,) = chart_of(tmp_path)["gain_order"].guides
    assert 10**guide.y == pytest.approx([4, np.nan, 4], nan_ok=True)


def test_without_a_plain_net_the_error_is_still_drawn(tmp_path):
    by_name = chart_of(write_groups(tmp_path, by_order, **STUDY | {"kind": ["averaged"]}))
    assert "gain_order" not in by_name
    assert 10 ** by_name["order"].lines[0].y == pytest.approx([1 / 32, 1 / 64, 1 / 256])


def test_every_group_is_named_on_the_axis(tmp_path):
    groups = [f"C{n}" for n in range(2, 12)]
    by_name = chart_of(write_groups(tmp_path, **STUDY | {"group": groups}))
    for name in ("order", "gain_order"):
        assert [tick.name for tick in by_name[name].groups] == groups


@pytest.mark.costly
def test_a_real_sweep_is_reported_from_the_runs_that_it_marks_as_chosen(tmp_path):
    sweep = STUDY | {"group": ["C2", "C4"], "seed": [0], "learning_rate": [0.001, 0.03]}
    tables = {"data": {"target": "barron"}, "model": {"width": 4}, "train": {"steps": 10}}
    results = gq.run_sweep(tables | {"sweep": sweep}, tmp_path, report=False)
    chosen = results[results["chosen"]].set_index(["kind", "group"]).sort_index()
    chart = chart_of(tmp_path)["gain_order"]
    gains = chosen.loc["plain", "excess_risk"] / chosen.loc["averaged", "excess_risk"]
    assert 10 ** chart.lines[0].y == pytest.approx(list(gains))
    assert 10 ** chart.guides[0].y == pytest.approx(list(1 / chosen.loc["averaged", "delta_mean"]))
    assert "a target of its own" in chart.caption


def test_groups_of_equal_and_of_unknown_order(tmp_path):
    groups = {"group": ["C2", "C4", "C2xC2", "C8", "mine"]}
    write_groups(tmp_path, by_order, delta=False, **STUDY | groups)
    chart = chart_of(tmp_path)["gain_order"]
    assert [tick.name for tick in chart.groups] == ["C2", "C4", "C2xC2", "C8"]
    left, right = chart.lines[0].x[1:3]
    assert left < right
    assert 10 ** ((left + right) / 2) == pytest.approx(4)
    assert not chart.guides
    assert "order gain seeds" in summary(tmp_path)
    assert "mine - 5x [5, 5] 3" in summary(tmp_path)


def test_a_bound_is_not_drawn_and_disagreeing_seeds_have_no_mean(tmp_path):
    def law(run):
        odd = {"C2": 0, "C4": 1 if run["seed"] else 1000} if run["kind"] == "averaged" else {}
        return by_order(run) * odd.get(run["group"], 1)

    (line,) = chart_of(write_groups(tmp_path, law, **STUDY))["gain_order"].lines
    assert 10**line.y == pytest.approx([np.nan, 16], nan_ok=True)
    assert (10 ** line.low[0], 10 ** line.high[0]) == pytest.approx((0.004, 4))
    assert "C2 2 at least" in summary(tmp_path)


@pytest.mark.parametrize("status", ["unfinished", "diverged"])
def test_a_sweep_of_groups_with_no_finished_run(tmp_path, status):
    write_groups(tmp_path, chain=True, edit=lambda row: {"status": status}, **STUDY)
    assert list(chart_of(tmp_path)) == ["learning"]
    assert "No run has finished" in summary(tmp_path)


def test_the_page_has_the_figures_and_the_table_and_names_stay_text(tmp_path):
    name = r"$\no{$<b>"

    def edit(row):
        return {"group_order": 3} if row["group"] == name else {}

    write_groups(tmp_path, by_order, edit=edit, **STUDY | {"group": ["C2", name]})
    page = write_report(tmp_path).read_text()
    for figure in ("gain_order", "order"):
        assert f"figures/{figure}.pdf" in page
        assert (tmp_path / f"figures/{figure}.png").exists()
    assert "<td>C2</td><td>2</td><td>2x [2, 2]</td><td>1.41</td>" in page
    assert "<b>" not in page
    texts = figure_of(chart_of(tmp_path)["gain_order"], []).findobj(Text)
    assert [text.get_parse_math() for text in texts if name in text.get_text()] == [False]
