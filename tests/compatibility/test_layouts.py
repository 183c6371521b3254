"""What format 1 stored must open in every release. Never regenerate the fixtures."""

import json
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
NAMES = [
    "C6",
    "D4",
    "Klein",
    "S5",
    "A5",
    "flips3",
    "B3",
    "T",
    "Td",
    "Th",
    "O",
    "Oh",
    "I",
    "Ih",
    "board3x3",
    "board2x3",
    "torus4x4",
    "lattice4x4",
]

pytestmark = pytest.mark.filterwarnings("error:The checkpoint")  # no falling back


def expected(name):
    return json.loads((FIXTURES / "expected.json").read_text())[name]


def pairs():
    """Representations whose maps take each way of building a basis."""
    group = gq.groups.dihedral(3)
    corners, plane = group.natural(), gq.groups.plane_rotations(3, reflections=True)
    skew = gq.Rep.from_matrices([[[0, -1], [1, -1]], [[0, 1], [1, 0]]], group=group)
    signed = corners.tensor(group.sign())
    return {
        "permutations": (corners + group.trivial() + corners, 2 * group.regular() + corners),
        "signs": (signed + group.sign(), corners + 2 * signed),
        "matrices": (plane + corners + skew, group.regular() + skew + plane.tensor(plane)),
    }


def dense_of_counting_weights(name):
    layer = gq.nn.LENLinear(*pairs()[name], rngs=nnx.Rngs(0))
    for variable in (layer.kernel, layer.bias):
        variable[...] = np.arange(1, variable.size + 1, dtype=np.float32)
    return np.vstack(layer.to_dense())


@pytest.mark.parametrize("name", ["permutations", "signs", "matrices"])
def test_parameters_keep_their_order_and_scale(name):
    oracles.assert_close(dense_of_counting_weights(name), np.array(expected(name)), 1e-5)


def test_the_catalogue_keeps_its_generators():
    fingerprints = {name: gq.groups.named(name).natural().fingerprint for name in NAMES}
    assert fingerprints == expected("fingerprints")


def test_a_pickled_representation_opens():
    rep, subgroup = pickle.loads((FIXTURES / "rep.pickle").read_bytes())
    assert rep == (gq.groups.symmetric(3) * gq.groups.cyclic(2)).natural()
    assert (rep.group.order, rep.restrict(subgroup).group.order) == (12, 4)


def test_a_pickled_layer_opens_and_draws_the_same_weights():
    layer, key = pickle.loads((FIXTURES / "layer.pickle").read_bytes()), jax.random.key(0)
    pair = gq.groups.symmetric(2).natural()
    new = gq.pure.LEN(pair, [2 * pair], pair)
    assert layer == new
    oracles.assert_close(layer.init(key), new.init(key), 0)


def test_a_listed_group_and_used_layers_open_as_release_0_2_pickled_them():
    listed, layers = pickle.loads((FIXTURES.parent / "release-0.2/used.pickle").read_bytes())
    assert listed == gq.Rep.from_elements([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    assert gq.Rep.from_elements([[0]] * 3, group=listed.group).is_trivial
    square, plane = gq.groups.dihedral(4), gq.groups.plane_rotations(5)
    built = [
        gq.pure.LEN(square.natural(), [square.regular()], square.trivial()),
        gq.pure.LENLinear(plane, plane.group.regular()),
    ]
    for layer, new in zip(layers, built, strict=True):
        params, x = new.init(jax.random.key(0)), np.eye(new.rep_in.dim, dtype="float32")
        oracles.assert_close(layer.init(jax.random.key(0)), params, 0)
        oracles.assert_close(layer.apply(params, x), new.apply(params, x), 0)


def test_results_open_as_release_0_2_pickled_them():
    opened = pickle.loads((FIXTURES.parent / "release-0.2/results.pickle").read_bytes())
    kinds = gq.data.Scaling, gq.theory.BarronTarget, gq.Run, gq.Event, gq.FitResult
    assert tuple(map(type, opened.values())) == kinds
    np.testing.assert_array_equal(opened["scaling"].x_shift, [4, 4])
    np.testing.assert_allclose(opened["target"](np.array([[0.5, -1.0]])), [[1]])
    assert (opened["run"].width, opened["event"].step, opened["result"].penalty) == (4, 3, 0.25)


def test_the_classes_of_nets_open_as_release_0_2_pickled_them():
    layerwise, general = pickle.loads((FIXTURES.parent / "release-0.2/classes.pickle").read_bytes())
    assert (layerwise.kind, general.kind) == ("LEN", "GN")
    assert layerwise.hidden == gq.Rep.from_permutations([[1, 0]])


def model():
    rep, hidden = pairs()["permutations"]
    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        gq.nn.Normalizer(rep),
        gq.nn.LEN(rep, [hidden], hidden, "silu", rngs=rngs),
        gq.nn.LayerNorm(hidden),
        gq.nn.GroupAveragedMLP(hidden, 3, rep, rngs=rngs),
    )


def test_a_saved_model_opens():
    restored = gq.restore_model(model(), FIXTURES / "model")
    oracles.assert_close(restored(np.arange(7.0)), np.array(expected("model")), 1e-4)


def test_an_unfinished_run_directory_predicts_reports_and_resumes(tmp_path):
    folder = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    rows, before = pd.read_csv(FIXTURES / "table.csv")[:3], gq.report.read_results(folder)
    done = before["status"] == "done"
    assert 0 < done.sum() < len(before)
    for name in before["run"][done]:
        got = gq.load(folder, name).predict(rows)["energy"]
        np.testing.assert_allclose(got, expected("predictions")[name], rtol=0, atol=1e-3)
    assert "unfinished" in gq.report.write_report(folder).read_text()

    data = pd.read_csv(FIXTURES / "table.csv")
    after = gq.run_sweep(folder / "config.toml", folder, data, report=False)
    pd.testing.assert_frame_equal(after[done], before[done], check_dtype=False)
    np.testing.assert_allclose(after["test_mse"], expected("test_mse"), rtol=1e-2)
