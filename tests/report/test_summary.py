import re
import subprocess
import sys

import pytest

from gequiv.report import summarize
from gequiv.store.run_directory.results import best_run, read_results
from tests.report.sweeps import GRID, write_sweep


def test_summary_of_a_known_law(tmp_path):
    text = summarize(write_sweep(tmp_path, **GRID, notes=["Ran in float32."]))
    flat = " ".join(text.split())
    for words in (
        "54 of 54 runs finished on grid.csv (group: C4, order 4).",
        f"Best run on validation rows: {best_run(read_results(tmp_path))} (averaged, width 64",
        "samples width plain averaged gain 100 4 0.005 0.00167 3x",
        "Ran in float32.",
    ):
        assert words in flat
    assert flat.startswith(
        "Gain of averaged over plain in test MSE: comparison width samples result seeds "
        "at equal width 64 1,600 3x [3, 3] 3 "
        "at equal neurons 16 1,600 1.5x [1.5, 1.5] 3 "
        "samples needed 64 1,600 about 533 [533, 533] 3 "
        "factor saved 64 1,600 about 3 3 "
        "Brackets are 95% intervals over seeds. "
    )
    assert text.isascii()


def test_it_says_when_a_plain_net_did_better_and_what_was_not_measured(tmp_path):
    write_sweep(tmp_path, lambda run: 1 if run["kind"] == "plain" else 2, **GRID | {"width": [8]})
    text = " ".join(summarize(tmp_path).split())
    for words in (
        "Best equivariant run",
        "1,600 0.5x",
        "no plain net that wide",
        "more than 1,600",
    ):
        assert words in text


@pytest.mark.parametrize(("exact", "sign"), [("averaged", ">"), ("plain", "<")])
def test_a_gain_over_an_error_of_zero_is_a_bound_on_the_right_side(tmp_path, exact, sign):
    def law(run):
        return 0.0 if run["kind"] == exact else 1.0

    write_sweep(tmp_path, law, kind=["plain", "averaged"])
    assert re.findall(r"([<>]) \S+x$", summarize(tmp_path), re.M) == [sign]


def test_summary_is_short_for_any_sweep(tmp_path):
    names = [f"\x1b[2J\n{'long ' * 99}{i}" for i in range(15)]
    sweep = GRID | {"width": list(range(1, 9)), "seed": [0], "activation": names}
    for validation in (True, False):
        text = summarize(write_sweep(tmp_path, validation=validation, notes=names, **sweep))
        assert len(text.splitlines()) < 65
        assert max(map(len, text.splitlines())) <= 100
        assert "\x1b" not in text
        assert "rows; the report has them all" in text
        assert "11 more notes" in text
        assert ("15 comparisons; 3 are quoted" in text) != validation


def test_imports_stay_light(tmp_path):
    script = """
import sys
from gequiv.report import best_run, read_results, summarize, write_report
summarize(sys.argv[1]), best_run(read_results(sys.argv[1]))
assert "matplotlib" not in sys.modules
write_report(sys.argv[1])
assert not {"jax", "gequiv.sweep", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, write_sweep(tmp_path)], check=True)
