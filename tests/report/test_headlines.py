import pytest

from gequiv.report import summarize
from tests.report.sweeps import GRID, power_law, stalling, write_sweep

ONE_SIZE = {"kind": GRID["kind"], "seed": GRID["seed"]}


def summary(directory, **options):
    return " ".join(summarize(write_sweep(directory, **options)).split())


def scattered(*factors):
    """Test errors that scatter, though no objective does."""

    def law(run):
        return power_law(run) * (factors[run["seed"]] if run["kind"] == "plain" else 1)

    return {"law": law, "seed": list(range(len(factors))), "edit": lambda row: {"objective": 1e-9}}


def test_the_lead_is_the_largest_size_at_which_the_seeds_agree_and_not_the_best(tmp_path):
    options = stalling(width=64, samples=1600)

    def law(run):
        return options["law"](run) * (10 if (run["kind"], run["samples"]) == ("plain", 100) else 1)

    text = summary(tmp_path, **GRID, **options | {"law": law})
    assert (
        "At equal width: 3x [3, 3] at width 16 and 1,600 samples, the largest size at which the "
        "seeds agree; 3x to 30x over the 8 of 9 sizes at which the seeds agree. But the seeds "
        "disagree at width 64 and 1,600 samples (by seed, 0.03x to 3x). "
        "Runs stalled in 1 of 3 seeds."
    ) in text
    assert "1,600 64 7.81e-05 0.000121 0.03x to 3x* * The seeds disagree." in text
    assert text.count('optimizer = "exchange"') == 1
    assert "every seed" not in text
    assert "0.646" not in text  # the mean gain there


def test_a_size_that_alone_has_agreement_is_said_to_be_the_exception(tmp_path):
    def law(run):
        return stalling()["law"](run) if run["width"] > 4 else power_law(run)

    text = summary(tmp_path, **ONE_SIZE, width=GRID["width"], law=law)
    assert "3x [3, 3] at width 4 and 400 samples, the only one of 3 sizes at which" in text


def test_no_gain_is_quoted_if_the_seeds_agree_nowhere(tmp_path):
    text = summary(tmp_path, **GRID, **stalling())
    assert "width: the seeds disagree at all 9 sizes, such as width 64 and 1,600 samples" in text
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
    assert "At all 9 sizes, every seed's gain is above 1." in text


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

    assert "width: 3x [3, 3] at width 16" in summary(tmp_path, **GRID, edit=edit)


@pytest.mark.parametrize(("factor", "includes"), [(3, True), (1.2, False)])
def test_it_says_when_an_interval_includes_1(tmp_path, factor, includes):
    text = summary(tmp_path, **ONE_SIZE | scattered(1, 1, factor))
    assert ("The interval includes 1" in text) == includes


def test_a_narrow_interval_that_rests_on_a_stalled_run_says_so(tmp_path):
    text = summary(tmp_path, **ONE_SIZE | {"seed": list(range(9))}, **stalling(10))
    assert "at width 16 and 400 samples. It rests on stalled runs in 1 of 9 seeds." in text
