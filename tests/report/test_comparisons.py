import numpy as np
import pytest
from scipy import stats

from gequiv.report.comparisons import gains, savings, slopes
from gequiv.report.study import Study
from tests.report.sweeps import GRID, power_law, realistic, stalling, write_sweep


@pytest.fixture
def study_of(tmp_path):
    return lambda law=power_law, **options: Study(write_sweep(tmp_path, law, **GRID | options))


@pytest.mark.parametrize(
    ("against", "exponent"), [("width", -0.5), ("parameters", -0.25), ("samples", -1)]
)
def test_slopes(study_of, against, exponent):
    rows = slopes(study_of(edit=lambda row: {"parameters": row["width"] ** 2}), against)
    assert len(rows) == 6
    for slope in rows:
        assert (*slope.fit, slope.last) == pytest.approx((*[exponent] * 3, 3, exponent))


def test_the_last_step_shows_a_plateau(study_of):
    slope = slopes(study_of(lambda run: 1 / min(run["width"], 16)), "width")[0]
    assert (slope.fit.value, slope.last) == pytest.approx((-0.5, 0))


def test_gain_at_equal_width_is_paired_by_seed(study_of):
    def edit(row):
        return {"status": "diverged"} if (row["kind"], row["seed"]) == ("plain", 3) else {}

    study = study_of(realistic, seed=[0, 1, 2, 3], edit=edit)
    errors = study.results.query("width == 64 and samples == 1600 and seed < 3")
    logs = [
        np.log10(errors["test_mse"][errors["kind"] == kind].to_numpy()) for kind in GRID["kind"]
    ]
    low, high = stats.ttest_rel(*logs).confidence_interval()
    gain = gains(study, "width")[-1]
    assert gain.ratio == pytest.approx((np.mean(logs[0] - logs[1]), low, high, 3))


@pytest.mark.parametrize(
    ("widths", "compared", "text"),
    [([4, 16, 64], {4, 16}, "1.5 [1.5, 1.5]"), ([4, 32], {4}, "about 1.5 [1.5, 1.5]")],
)
def test_gain_at_equal_neurons_stays_within_the_plain_widths(study_of, widths, compared, text):
    rows = gains(study_of(width=widths), "neurons")
    assert {gain.width for gain in rows} == compared
    assert {gain.text() for gain in rows} == {text}


def test_samples_saved(study_of):
    rows = {(row.width, row.samples): row for row in savings(study_of())}
    assert set(rows) == {(m, n) for m in GRID["width"] for n in (400, 1600)}
    for (_, samples), row in rows.items():
        assert 10**row.needed.value == pytest.approx(samples / 3)
        assert row.factor() == "about 3"


@pytest.mark.parametrize(
    ("scale", "needed", "factor"),
    [(0.01, "at most 100", "at least 16"), (10, "more than 1,600", "less than 1")],
)
def test_a_match_outside_the_measured_sizes_is_a_bound(study_of, scale, needed, factor):
    row = savings(study_of(lambda run: (1 if run["kind"] == "plain" else scale) / run["samples"]))[
        -1
    ]
    assert (row.text(), row.factor()) == (needed, factor)


def test_an_interval_for_the_samples_stops_at_the_measured_sizes(study_of):
    def law(run):
        return (1 if run["kind"] == "plain" else [0.22, 1 / 3.52][run["seed"]]) / run["samples"]

    assert savings(study_of(law, seed=[0, 1]))[-1].text() == "about 400 [< 100, > 1,600]"


@pytest.mark.parametrize(
    ("shares", "text"),
    [
        ([1 / 8, 1 / 2], "200 to 800"),
        ([1 / 32, 1 / 20, 1 / 6], "about 102 (by seed, < 100 to 267)"),
        ([1 / 64, 1 / 64, 1 / 8], "at most 100 (by seed, < 100 to 200)"),
        ([1 / 999, 1 / 999, 2], "< 100 to > 1,600"),
    ],
)
def test_a_saving_without_a_useful_interval_gives_the_seeds_own(study_of, shares, text):
    def law(run):
        return (1 if run["kind"] == "plain" else shares[run["seed"]]) / run["samples"]

    saving = savings(study_of(law, seed=list(range(len(shares)))))[-1]
    assert saving.text() == text
    assert (saving.factor() == "-") == saving.disagree == ("by seed" not in text)


@pytest.mark.parametrize(("factor", "text"), [(4.9, "1.77 [0.181, 17.3]"), (5.1, "0.588 to 3")])
def test_a_gain_is_not_quoted_if_its_interval_spans_a_factor_of_100(study_of, factor, text):
    assert gains(study_of(**stalling(factor)), "width")[-1].text() == text


def test_a_slope_is_not_quoted_if_the_seeds_disagree_on_the_whole_fall(study_of):
    rows = slopes(study_of(**stalling(16, width=4, samples=100)), "width")
    assert [(slope.text(), slope.stalled) for slope in rows[3:5]] == [
        ("-1.50 to -0.50", 1),
        ("-0.50 [-0.50, -0.50]", 0),
    ]


def test_a_gain_at_equal_neurons_counts_the_stalled_plain_nets_on_both_sides(study_of):
    study = study_of(width=[4, 32, 256], samples=[100], **stalling(kind="plain", width=256))
    assert [(gain.width, gain.stalled) for gain in gains(study, "neurons")] == [(4, 0), (32, 1)]


@pytest.mark.parametrize(
    ("kind", "samples", "stalled"),
    [("plain", 1600, 1), ("plain", 400, 0), ("averaged", 400, 1), ("averaged", 100, 0)],
)
def test_a_saving_counts_the_stalled_runs_that_it_is_read_from(study_of, kind, samples, stalled):
    """Some 533 samples match the plain net's 1,600."""
    assert savings(study_of(**stalling(5, kind=kind, samples=samples)))[-1].stalled == stalled


def test_a_lucky_dip_is_not_a_match(study_of):
    def law(run):
        return 1 if run["kind"] == "plain" else {100: 0.5, 400: 2, 1600: 0.5}[run["samples"]]

    assert 10 ** savings(study_of(law))[-1].needed.value == pytest.approx(800)


def test_training_errors_say_nothing_about_samples_saved(study_of):
    assert savings(study_of(test=False, validation=False)) == []


def test_zero_errors_give_bounds_and_stay_out_of_slopes(study_of):
    def law(run):
        exact = run["width"] == 64 and run["seed"] == 0
        exact &= run["samples"] in ([100, 400] if run["kind"] == "plain" else [400, 1600])
        return 0.0 if exact else power_law(run)

    study = study_of(law)
    bounds = {gain.samples: gain.bound for gain in gains(study, "width") if gain.width == 64}
    assert bounds == {100: "at most", 1600: "at least"}
    assert [slope.fit.value for slope in slopes(study, "width")] == pytest.approx([-0.5] * 6)
    assert savings(study)[-1].text().startswith("at most 400")
