import numpy as np
import pytest

from gequiv.report.study import Study
from tests.report.sweeps import stalling, write_sweep

EXCHANGE = 'Try optimizer = "exchange", which escapes local minima'


def flagged(directory, key, losses, more=lambda row: {}, **options):
    """The values of `key` that are flagged. `losses` has each one's objective and held-out loss."""

    def edit(row):
        return {"objective": losses[row[key]][0]} | more(row)

    write_sweep(directory, lambda r: losses[r[key]][1], edit=edit, **{key: list(losses)} | options)
    study = Study(directory)
    return list(study.results.loc[study.stalls.flagged.index, key])


@pytest.mark.parametrize("validation", [True, False])
@pytest.mark.parametrize(
    ("losses", "seeds"),
    [
        pytest.param([(0.002, 0.003), (0.002, 0.003), (0.7, 0.7)], [2], id="a local minimum"),
        pytest.param([(0.002, 0.003), (0.1, 0.2), (0.7, 0.7)], [1, 2], id="most seeds"),
        pytest.param([(0.002, 0.003), (0.006, 0.02)], [], id="ordinary scatter"),
        pytest.param([(0.001, 0.5), (0.3, 2.0)], [], id="few samples"),
        pytest.param([(1e-12, 0.01), (1e-6, 0.1)], [], id="interpolation"),
        pytest.param([(1e-20, 1e-19), (1e-7, 1e-7)], [], id="rounding"),
        pytest.param([(0.03, 0.03), (0.6, 0.05)], [], id="an outlier among the rows"),
        pytest.param([(0.03, 0.001), (0.04, 0.04)], [], id="lucky held-out rows"),
    ],
)
def test_against_sibling_seeds(tmp_path, losses, seeds, validation):
    assert flagged(tmp_path, "seed", dict(enumerate(losses)), validation=validation) == seeds


@pytest.mark.parametrize(
    ("options", "seeds"),
    [
        ({}, []),
        ({"samples": [5000]}, [2]),
        ({"config": {"data": {"split": "tail"}}}, [2]),
        ({"samples": [5000], "patience": [10]}, []),
    ],
)
@pytest.mark.parametrize("held_out", [True, False])
def test_seeds_that_share_their_rows_are_compared_directly(tmp_path, options, seeds, held_out):
    losses = {0: (1e-9, 0.5), 1: (0.001, 0.5), 2: (0.2, 0.5)}
    assert flagged(tmp_path, "seed", losses, validation=held_out, test=held_out, **options) == seeds


def test_the_floor_follows_unscaled_targets(tmp_path):
    def more(row):
        return {"test_relative_rmse": (row["test_mse"] / 1e-8) ** 0.5}

    losses, config = {0: (1e-11, 1e-11), 1: (1e-8, 1e-8)}, {"data": {"scale": "none"}}
    assert flagged(tmp_path, "seed", losses, more, config=config) == [1]


@pytest.mark.parametrize(
    ("objectives", "widths"),
    [
        ({4: 0.01, 8: 0.014, 16: 0.016}, [16]),
        ({4: 0.01, 6: 0.5, 12: 0.4}, [12]),
        ({4: 0.5, 8: 0.1, 16: 0.01}, []),
        ({4: 1e-12, 8: 1e-6}, []),
    ],
)
def test_against_the_widths_that_divide_a_runs_own(tmp_path, objectives, widths):
    losses = {width: (objective, 0.02) for width, objective in objectives.items()}
    assert flagged(tmp_path, "width", losses) == widths


@pytest.mark.parametrize(
    "options",
    [
        {"kind": ["mine"]},
        {"patience": [10]},
        {"config": {"train": {"patience": 10}}},
        {"optimizer": ["adamw"]},
        {"more": lambda row: {"seed": row["width"]}},
        {"more": lambda row: {"samples": row["width"]}},
    ],
)
def test_a_rise_with_the_width_that_proves_nothing(tmp_path, options):
    assert flagged(tmp_path, "width", {4: (0.01, 0.02), 8: (0.5, 0.5)}, **options) == []


@pytest.mark.parametrize(("key", "values"), [("width", [4, 8]), ("seed", [0, 1])])
@pytest.mark.parametrize(("norm", "stalled"), [(1, True), (30, False)])
def test_a_net_is_scored_under_the_penalty_of_the_run_that_it_is_held_against(
    tmp_path, key, values, norm, stalled
):
    """The first net, trained without a penalty, would score 0.011 or 0.91 under the second's."""

    def more(row):
        own = {"penalty": 1e-3, "path_norm": 5} if row[key] == values[1] else {"path_norm": norm}
        return own | {"penalty_rule": "auto"}

    losses = dict(zip(values, [(0.01, 0.01), (0.5, 0.5)], strict=True))
    assert flagged(tmp_path, key, losses, more) == values[1:] * stalled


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
    assert len(Study(write_sweep(tmp_path, edit=edit, **sweep)).stalls.flagged) <= 240 / 100


def test_the_note_counts_each_sign_and_the_runs_that_validation_kept(tmp_path):
    sweep = {"width": [4, 16], "seed": [0, 1, 2], "steps": [100, 200]}
    study = Study(write_sweep(tmp_path, **sweep, **stalling(width=16, steps=100)))
    assert study.caveats()[0].startswith(
        "Stalled: 1 of 12 runs. The training objective is far above another seed's in 1 run and "
        "above a narrower net's in 1 run. The means include 0 of them."
    )


def test_other_settings_are_no_siblings(tmp_path):
    losses = {10: (0.5, 0.5), 2000: (0.001, 0.001)}
    assert flagged(tmp_path, "batch_size", losses, width=[4, 8], seed=[0, 1]) == []


def test_a_directory_without_the_column_takes_its_losses_from_the_history(tmp_path):
    sweep = {"law": stalling(1000)["law"], "seed": [0, 1, 2], "penalty": [1e-6]}
    stalls = Study(write_sweep(tmp_path, **sweep)).stalls
    assert stalls.objective[2] == pytest.approx(1 / 4.8 * (0.5 + 0.0574) + 81e-6 / 1.001, rel=1e-4)
    assert list(stalls.flagged.index) == [2]

    (tmp_path / "history.csv").write_text("run,step\n")
    assert Study(tmp_path).stalls.objective.isna().all()
    write_sweep(tmp_path, **sweep, config={"train": {"patience": 10}})
    assert Study(tmp_path).stalls.objective.isna().all()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, f"{EXCHANGE}."),
        ({"depth": [1, 2]}, f"{EXCHANGE}; where it does not apply, more steps,"),
        ({"kind": ["len"]} | stalling(kind="len"), f"{EXCHANGE}."),
        ({"kind": ["augmented"]} | stalling(kind="augmented"), f"{EXCHANGE}."),
        ({"optimizer": ["exchange+lm"]}, "all. Try more steps,"),
        ({"depth": [2]}, "all. Try more steps,"),
        ({"depth": [2], "patience": [10]}, "all. Try more steps and patience,"),
        ({"optimizer": ["exchange"]}, "all. Try more steps,"),
        ({"kind": ["mine"]} | stalling(kind="mine"), "all. Try more steps,"),
        ({"data": {"task": "classification"}}, "all. Try more steps,"),
    ],
)
def test_the_exchange_solver_is_advised_where_it_applies(tmp_path, options, advice):
    study = Study(write_sweep(tmp_path, seed=[0, 1, 2], **stalling() | options))
    assert advice in " ".join(study.caveats())
