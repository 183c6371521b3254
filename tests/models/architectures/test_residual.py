import numpy as np
import pytest

import gequiv as gq
from gequiv.report import summarize
from tests import oracles

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 2))
EVEN, ODD = np.sin(X).sum(axis=1), 0.25 * (X[:, 0] - X[:, 1])


def config(train=(), **sweep):
    return {
        "data": {"split": "tail", "test": 150, "validation": 50},
        "symmetry": {"group": "S2"},
        "model": {"kind": "residual", "width": 6, "activation": "tanh"},
        "train": {"steps": 5000, "check_symmetry": False, **dict(train)},
        "sweep": sweep,
    }


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    out = tmp_path_factory.mktemp("rough")
    results = gq.run_sweep(
        config(kind=["len", "residual"], width=[3, 6]), out, (X, EVEN + ODD), progress=False
    )
    return out, results.set_index(["kind", "width"])


@pytest.mark.costly
def test_the_plain_part_learns_what_breaks_the_symmetry_and_the_report_says_how_much(rough):
    out, results = rough
    exact, residual = results.loc["len", 6], results.loc["residual", 6]
    assert residual["test_mse"] < exact["test_mse"] / 20
    assert np.isnan(exact["plain_share"])
    assert residual["plain_share"] == pytest.approx(ODD.std() / (EVEN + ODD).std(), rel=0.1)
    sentence = f"The plain part carries {residual['plain_share']:.1%} of the residual net's output"
    assert sentence in " ".join(summarize(out).split())
    assert sentence.replace("'", "&#39;") in (out / "report.html").read_text()


@pytest.mark.costly
@pytest.mark.parametrize("width", [3, 6])
def test_a_run_loads_as_its_two_parts_whose_metrics_are_as_stated(rough, width, tmp_path):
    out, row = rough[0], rough[1].loc["residual", width]
    predictor = gq.load(out, row["run"])
    model, s = predictor.model, predictor.scaling
    x, y = (X - s.x_shift) / s.x_scale, ((EVEN + ODD)[:, None] - s.y_shift) / s.y_scale
    gq.assert_equivariant(model.equivariant, predictor.rep_in)
    whole, plain = np.asarray(model(x)), np.asarray(model.plain(x))
    assert row["plain_share"] == pytest.approx(
        np.sqrt(np.square(plain[-150:]).mean()) / whole[-150:].std(), 1e-4
    )
    squares = sum(
        np.square(leaf).sum() for layer in model.plain.params["layers"] for leaf in layer.values()
    )
    assert row["objective"] == pytest.approx(
        np.square(whole - y)[:300].mean() + 3e-3 * squares, 1e-3
    )
    assert row["path_norm"] == pytest.approx(float(gq.path_norm(model.equivariant)), 1e-4)
    gq.export(out, tmp_path / "model.npz", row["run"])
    saved = np.load(tmp_path / "model.npz")
    layers = [(saved[f"W{n}"], saved[f"b{n}"]) for n in range(2)]
    oracles.assert_close(oracles.dense_net(layers, X, np.tanh), predictor(X), 1e-5)


def test_the_best_run_may_be_a_residual_one(rough):
    assert gq.load(rough[0]).config["model"]["kind"] == "residual"


@pytest.mark.costly
def test_the_penalty_silences_the_plain_part_under_levenberg_marquardt(tmp_path):
    settings = config({"optimizer": "lm", "steps": 40}, residual_penalty=[1e-5, 1.0])
    results = gq.run_sweep(settings, tmp_path, (X, EVEN + ODD), report=False, progress=False)
    light, heavy = results["plain_share"]
    assert light > 0.3
    assert heavy < 0.001


def test_its_penalty_is_refused_for_other_kinds(tmp_path):
    with pytest.raises(gq.InputError, match='Set kind = "residual"'):
        gq.run_sweep(config({"residual_penalty": 1}, kind=["len"]), tmp_path, (X, EVEN))
