import numpy as np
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


def test_no_smaller_size_is_quoted_in_place_of_one_at_which_the_seeds_disagree(tmp_path):
    text = summary(tmp_path, **GRID, **stalling(width=64, samples=1600))
    assert "at equal width 64 1,600 0.03x to 3x 3 1 stalled, seeds disagree" in text
    assert "1,600 64 7.81e-05 0.000121 0.03x to 3x 1 stalled, seeds disagree" in text
    assert "0.646" not in text  # the mean gain there
    for explanation in ("stalled: that many seeds", "seeds disagree: their own"):
        assert text.count(explanation) == 1


def test_flags_at_a_size_that_is_not_quoted_are_explained_below_their_table(tmp_path):
    text = summary(tmp_path, **GRID, **stalling(kind="plain", width=4, samples=100))
    assert "3x to 300x 1 stalled, seeds disagree" in text
    assert text.index("geometric mean") < text.index("stalled: that many seeds")


def test_the_size_that_is_quoted_does_not_depend_on_the_errors(tmp_path):
    """A size picked for its narrow interval would often show a gain where there is none."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        text = summary(tmp_path, law=lambda _: 10 ** (0.35 * rng.normal()), **GRID)
        assert "at equal width 64 1,600" in text


def test_no_mean_gain_is_quoted_if_the_seeds_agree_nowhere(tmp_path):
    assert "[" not in summary(tmp_path, **GRID, **stalling())


def test_seeds_can_disagree_without_a_stall(tmp_path):
    text = summary(tmp_path, **ONE_SIZE | scattered(1, 1, 99))
    assert "at equal width 16 400 3x to 297x 3 seeds disagree" in text
    assert "stalled" not in text.lower()


def test_no_factor_is_quoted_if_the_seeds_disagree_on_the_samples_needed(tmp_path):
    text = summary(tmp_path, **GRID | scattered(1, 4))
    assert "samples needed 64 1,600 133 to 533 2 seeds disagree" in text
    assert "factor saved" not in text


def test_the_seeds_that_were_lost_are_not_counted(tmp_path):
    def edit(row):
        return {"status": "diverged"} if (row["kind"], row["seed"]) == ("plain", 2) else {}

    text = summary(tmp_path, **ONE_SIZE | scattered(1, 2, 1) | {"edit": edit})
    assert "3x to 6x 2 seeds disagree" in text


def test_a_lone_surviving_seed_does_not_lead(tmp_path):
    def edit(row):
        return {"status": "unfinished"} if row["width"] == 64 and row["seed"] else {}

    text = summary(tmp_path, **GRID, edit=edit)
    assert "at equal width 16 1,600 3x [3, 3]" in text
    assert "samples needed 16 1,600" in text


@pytest.mark.parametrize(
    ("factors", "includes"), [((1, 1, 3), True), ((1, 1, 1.2), False), ((0.1, 0.1, 0.12), False)]
)
def test_an_interval_that_includes_1_is_flagged(tmp_path, factors, includes):
    text = summary(tmp_path, **ONE_SIZE | scattered(*factors))
    assert ("] 3 includes 1" in text) == ("includes 1: the interval" in text) == includes


def test_a_narrow_interval_that_rests_on_a_stalled_run_is_flagged(tmp_path):
    text = summary(tmp_path, **ONE_SIZE | {"seed": list(range(9))}, **stalling(10))
    assert "at equal width 16 400 2.32x [1.29, 4.19] 9 1 stalled" in text


def test_a_saving_on_the_plain_nets_plateau_is_flagged(tmp_path):
    text = summary(tmp_path, law=lambda run: 1 / min(run["samples"], 400), **GRID)
    assert "factor saved 64 1,600 about 4 3 flat from 400" in text
    assert "flat from: plain does as well" in text
