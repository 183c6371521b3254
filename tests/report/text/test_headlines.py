import numpy as np
import pytest

from gequiv.report import summarize
from gequiv.report.comparisons import gains
from gequiv.report.study import Study
from gequiv.report.text.headlines import headlines
from tests.report.sweeps import GRID, power_law, stalling, write_sweep

ONE_SIZE = {"kind": GRID["kind"], "seed": GRID["seed"]}


def summary(directory, **options):
    return " ".join(summarize(write_sweep(directory, **options)).split())


def scattered(*factors):
    """Test errors that scatter, though no objective does."""

    def law(run):
        return power_law(run) * (factors[run["seed"]] if run["kind"] == "plain" else 1)

    return {"law": law, "seed": list(range(len(factors))), "edit": lambda row: {"objective": 1e-9}}


def test_no_smaller_size_is_quoted_in_place_of_one_at_which_the_seeds_disagree(tmp_path):
    text = summary(tmp_path, **GRID, **stalling(width=64, samples=1600))
    assert (
        "At equal width: the seeds disagree at width 64 and 1,600 samples (by seed, 0.03x to 3x). "
        "Runs stalled in 1 of 3 seeds. They agree at 8 of the 9 sizes."
    ) in text
    assert "1,600 64 7.81e-05 0.000121 0.03x to 3x* * The seeds disagree." in text
    assert text.count('optimizer = "exchange"') == 1
    assert "every seed" not in text
    assert "0.646" not in text  # the mean gain there


@pytest.mark.costly
def test_a_quoted_interval_seldom_shows_a_gain_where_there_is_none(tmp_path):
    """A headline that picked its size by the interval's width would do so in about 13 of these."""
    rng, claims = np.random.default_rng(0), 0
    sweep = GRID | {"seed": [0, 1], "steps": [50], "edit": lambda row: {"objective": 1e-9}}
    for _ in range(50):
        study = Study(write_sweep(tmp_path, lambda _: 10 ** (0.35 * rng.normal()), **sweep))
        (lines,) = headlines(study, gains(study, "width"), [], []).values()
        claims += any("[" in line and "includes 1" not in line for line in lines)
    assert claims <= 6


def test_no_gain_is_quoted_if_the_seeds_agree_nowhere(tmp_path):
    text = summary(tmp_path, **GRID, **stalling())
    assert "They agree at none of the 9 sizes." in text
    assert "[" not in text


@pytest.mark.parametrize(
    ("factors", "opening"),
    [
        ((1, 1, 99), "every seed's gain is above 1, but the seeds disagree"),
        ((0.3, 0.3, 0.001), "every seed's gain is below 1, but the seeds disagree"),
        ((0.3, 1, 99), "the seeds disagree"),
    ],
)
def test_seeds_that_disagree_may_agree_on_the_better_net(tmp_path, factors, opening):
    assert f"At equal width: {opening}" in summary(tmp_path, **ONE_SIZE | scattered(*factors))


def test_the_better_net_is_named_over_the_sizes_that_are_not_quoted(tmp_path):
    text = summary(tmp_path, **GRID, **stalling(kind="plain", width=4))
    assert "At every size, every seed's gain is above 1." in text


def test_a_supported_comparison_comes_first(tmp_path):
    def law(run):
        lucky = run["seed"] == 2 and run["kind"] == "plain" and run["width"] == 4
        return power_law(run) * (1e-3 if lucky else 1)

    def edit(row):
        if row["kind"] != "plain" and row["width"] == 16:
            return {"status": "diverged"}
        return {"test_mse": 1} if (row["kind"], row["seed"]) == ("augmented", 2) else {}

    sweep = ONE_SIZE | {"kind": ["plain", "augmented", "averaged"], "width": [4, 16]}
    text = summary(tmp_path, law=law, edit=edit, **sweep)
    assert "Gain of averaged over plain in test MSE: At equal neuron count: 1.5x" in text
    assert text.index("Gain of averaged") < text.index("Gain of augmented")


@pytest.mark.parametrize(
    ("factors", "cause"),
    [
        ((1, 2), "(by seed, 3x to 6x). 2 seeds are too few"),
        ((1, 1, 8), "(by seed, 3x to 24x). 3 seeds are too few"),
        ((1, 1, 99), "(by seed, 3x to 297x). The cause is not known"),
    ],
)
def test_causes_other_than_a_stall(tmp_path, factors, cause):
    text = summary(tmp_path, **ONE_SIZE | scattered(*factors))
    assert cause in text
    assert "stalled" not in text.lower()


@pytest.mark.parametrize("status", ["diverged", "unfinished"])
def test_lost_runs_are_named_as_the_cause(tmp_path, status):
    def edit(row):
        return {"status": status} if (row["kind"], row["seed"]) == ("plain", 2) else {}

    text = summary(tmp_path, **ONE_SIZE | scattered(1, 2, 1) | {"edit": edit})
    assert f"(by seed, 3x to 6x). {status.capitalize()} runs leave only 2 seeds." in text


def test_a_lone_surviving_seed_does_not_lead(tmp_path):
    def edit(row):
        return {"status": "unfinished"} if row["width"] == 64 and row["seed"] else {}

    text = summary(tmp_path, **GRID, edit=edit)
    assert "width: 3x [3, 3] at width 16" in text
    assert "Samples: at width 16" in text


@pytest.mark.parametrize(("factor", "includes"), [(3, True), (1.2, False)])
def test_it_says_when_an_interval_includes_1(tmp_path, factor, includes):
    text = summary(tmp_path, **ONE_SIZE | scattered(1, 1, factor))
    assert ("The interval includes 1" in text) == includes


def test_a_narrow_interval_that_rests_on_a_stalled_run_says_so(tmp_path):
    text = summary(tmp_path, **ONE_SIZE | {"seed": list(range(9))}, **stalling(10))
    assert "at width 16 and 400 samples. It rests on stalled runs in 1 of 9 seeds." in text
