import numpy as np
import pytest

from gequiv.report.study import Study
from gequiv.report.text.notes import caveats
from tests.report.sweeps import stalling, write_sweep


def flagged(directory, key, losses, more=lambda row: {}, **options):
    """The values of `key` that are flagged. `losses` has each one's objective and held-out loss."""

    def edit(row):
        return {"objective": losses[row[key]][0]} | more(row)

    write_sweep(directory, lambda r: losses[r[key]][1], edit=edit, **{key: list(losses)} | options)
    study = Study(directory)
    return list(study.results.loc[list(study.stalls), key])


@pytest.mark.parametrize("validation", [True, False])
@pytest.mark.parametrize(
    ("losses", "seeds"),
    [
        pytest.param([(0.002, 0.003), (0.002, 0.003), (0.7, 0.7)], [2], id="a local minimum"),
        pytest.param([(0.002, 0.003), (0.1, 0.2), (0.7, 0.7)], [1, 2], id="most seeds"),
        pytest.param([(0.002, 0.003), (0.0053, 0.02)], [], id="ordinary scatter"),
        pytest.param([(0.002, 0.003), (0.0061, 0.02)], [1], id="just over twice"),
        pytest.param([(0.001, 0.5), (0.3, 2.0)], [], id="few samples"),
        pytest.param([(1e-12, 0.01), (1e-6, 0.1)], [], id="interpolation"),
        pytest.param([(1e-20, 1e-19), (1e-7, 1e-7)], [], id="rounding"),
        pytest.param([(0.03, 0.03), (0.6, 0.05)], [], id="an outlier among the rows"),
        pytest.param([(0.03, 0.001), (0.04, 0.04)], [], id="lucky held-out rows"),
    ],
)
def test_against_sibling_seeds(tmp_path, losses, seeds, validation):
    assert flagged(tmp_path, "seed", dict(enumerate(losses)), validation=validation) == seeds


def test_without_held_out_rows_the_objectives_alone_are_compared(tmp_path):
    losses = {0: (1e-9, 0.5), 1: (0.004, 0.5), 2: (0.006, 0.5)}
    assert flagged(tmp_path, "seed", losses, validation=False, test=False) == [2]


def test_the_floor_follows_unscaled_targets(tmp_path):
    def more(row):
        return {"test_relative_rmse": (row["test_mse"] / 1e-8) ** 0.5}

    losses, config = {0: (1e-11, 1e-11), 1: (1e-8, 1e-8)}, {"data": {"scale": "none"}}
    assert flagged(tmp_path, "seed", losses, more, config=config) == [1]


@pytest.mark.parametrize(
    ("losses", "widths"),
    [({4: 0.01, 6: 0.019, 16: 0.023}, [16]), ({4: 0.5, 8: 0.1, 16: 0.01}, [])],
)
def test_against_narrower_nets_and_never_wider_ones(tmp_path, losses, widths):
    both = {width: (loss, loss) for width, loss in losses.items()}
    assert flagged(tmp_path, "width", both) == widths


def test_a_net_without_a_path_norm_can_stall(tmp_path):
    losses = {0: (0.01, 0.01), 1: (0.5, 0.5)}
    assert flagged(tmp_path, "seed", losses, lambda row: {"path_norm": None}, kind=["gru"]) == [1]


def test_a_run_can_stall_by_its_penalty_alone(tmp_path):
    def more(row):
        return {"path_norm": 10 * row["seed"]}

    losses = {0: (0.01, 0.01), 1: (0.11, 0.01)}
    assert flagged(tmp_path, "seed", losses, more, penalty=[1e-3]) == [1]


@pytest.mark.parametrize(("key", "values"), [("width", [4, 8]), ("seed", [0, 1])])
@pytest.mark.parametrize(("norm", "stalled"), [(1, True), (30, False)])
def test_a_net_is_scored_under_the_penalty_of_the_run_that_it_is_held_against(
    tmp_path, key, values, norm, stalled
):
    """The first net, trained without a penalty, would score 0.011 or 0.91 under the second's."""

    def more(row):
        cells = {"penalty": 1e-3, "path_norm": 5} if row[key] == values[1] else {"path_norm": norm}
        return cells | {"penalty_rule": "auto"}

    losses = dict(zip(values, [(0.01, 0.01), (0.5, 0.5)], strict=True))
    assert flagged(tmp_path, key, losses, more) == (values[1:] if stalled else [])


@pytest.mark.parametrize("noise", [0, 0.1])
def test_exact_minimisers_are_seldom_flagged(tmp_path, noise):
    """Least squares on nested features cannot stall, however its objective scatters."""

    def draw(seed, count):
        rng = np.random.RandomState(seed)
        x = rng.uniform(0, np.pi, count)
        return np.cos(np.outer(x, range(16))), np.cos(3 * x) + noise * rng.standard_normal(count)

    held_x, held_y = draw(99, 256)

    def edit(row):
        (x, y), width = draw(row["seed"], row["samples"]), row["width"]
        weights = np.linalg.lstsq(x[:, :width], y)[0]
        return {
            "objective": np.mean((x[:, :width] @ weights - y) ** 2),
            "val_loss": np.mean((held_x[:, :width] @ weights - held_y) ** 2),
        }

    sweep = {"width": [2, 4, 8, 16], "samples": [8, 16, 64], "seed": list(range(20))}
    assert len(Study(write_sweep(tmp_path, edit=edit, **sweep)).stalls) <= 240 / 100


def test_the_note_counts_the_runs_that_validation_kept(tmp_path):
    sweep = {"width": [4, 16], "seed": [0, 1, 2], "steps": [100, 200]}
    note = caveats(Study(write_sweep(tmp_path, **sweep, **stalling(width=16, steps=100))))[0]
    assert note.startswith("Stalled: 1 of 12 runs. The means include 0 of them. Try more steps")
    assert 'optimizer = "exchange"' in note


@pytest.mark.parametrize(
    ("key", "values"),
    [("batch_size", [10, 2000]), ("samples", [10, 2000]), ("kind", ["plain", "averaged"])],
)
def test_only_like_runs_are_compared(tmp_path, key, values):
    losses = dict(zip(values, [(0.5, 0.5), (0.001, 0.001)], strict=True))
    assert flagged(tmp_path, key, losses, width=[4, 8], seed=[0, 1]) == []


def test_a_directory_without_the_column_takes_its_losses_from_the_history(tmp_path):
    sweep = {"law": stalling(1000)["law"], "seed": [0, 1, 2], "penalty": [1e-6]}
    study = Study(write_sweep(tmp_path, **sweep))
    wanted = 1 / 4.8 * (0.5 + 0.0574) + 81e-6 / 1.001
    assert study.done["objective"][2] == pytest.approx(wanted, rel=1e-4)
    assert study.stalls == {2: 0}

    (tmp_path / "history.csv").write_text("run,step\n")
    assert Study(tmp_path).done["objective"].isna().all()
    for early_stopping in ({"config": {"train": {"patience": 10}}}, {"patience": [10]}):
        write_sweep(tmp_path, **sweep, **early_stopping)
        assert Study(tmp_path).done["objective"].isna().all()
