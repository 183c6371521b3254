import numpy as np
import pytest

from tests.report.sweeps import GRID, chart_of, realistic, stalling, write_sweep

SIZES = {"width": [4, 16], "samples": [100, 400]}


def synthetic(directory, data=None, settings=None, **sweep):
    def edit(row):
        return {"excess_risk": row["test_mse"]}

    config = {"data": {"noise": 0.0} if settings is None else settings}
    return chart_of(write_sweep(directory, realistic, edit=edit, data=data, config=config, **sweep))


def rates(chart):
    return [(np.diff(guide.y) / np.diff(guide.x)).item() for guide in chart.guides]


def test_the_slope_above_a_panel_is_that_of_its_own_points(tmp_path):
    by_name = synthetic(tmp_path, **GRID)
    for name in ("width", "parameters", "samples"):
        assert len(by_name[name].lines) == 6
        for line in by_name[name].lines:
            assert line.slope == f"{np.polyfit(line.x, line.y, 1)[0]:.2f}"


def test_a_slope_on_which_the_seeds_disagree_is_given_as_their_range(tmp_path):
    chart = chart_of(write_sweep(tmp_path, **GRID, **stalling(16, width=4, samples=100)))["width"]
    assert [line.slope for line in chart.panels[0].lines] == ["-0.50", "-1.50 to -0.50"]


def test_each_case_has_the_rate_for_its_noise(tmp_path):
    by_name = synthetic(tmp_path, **SIZES, noise=[0.0, 0.3])
    assert rates(by_name["width"]) + rates(by_name["parameters"]) == pytest.approx([-1] * 8)
    assert rates(by_name["samples"]) == pytest.approx([-0.5, -0.5, -0.25, -0.25])


@pytest.mark.parametrize(("settings", "expected"), [({"noise": 0.1}, [-0.25] * 2), ({}, [])])
def test_a_noise_that_is_not_swept_is_the_configs(tmp_path, settings, expected):
    assert rates(synthetic(tmp_path, settings=settings, **SIZES)["samples"]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    "options",
    [
        {"depth": [2]},
        {"kind": ["augmented"]},
        {"data": {"targets": ["u", "v"]}},
        {"settings": {"noise": 0.0, "options": {"domain": "gaussian"}}},
        {"data.options.domain": ["gaussian"]},
    ],
)
def test_no_rate_is_drawn_where_no_theorem_applies(tmp_path, options):
    by_name = synthetic(tmp_path, **SIZES, **options)
    assert not by_name["width"].guides + by_name["samples"].guides


def test_a_test_error_has_no_rate(tmp_path):
    assert not chart_of(write_sweep(tmp_path, **SIZES))["width"].guides


def test_a_rate_lies_below_every_bar(tmp_path):
    by_name = synthetic(tmp_path, **GRID)
    for panel in (*by_name["width"].panels, *by_name["samples"].panels):
        (guide,) = panel.guides
        x = np.linspace(*guide.x)
        for line in panel.lines:
            assert (np.interp(x, guide.x, guide.y) < np.interp(x, line.x, line.low)).all()
