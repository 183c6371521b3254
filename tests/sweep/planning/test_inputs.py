"""Inputs that are not plain floats: token ids, categories, and numbers of the other byte order."""

import numpy as np
import pandas as pd
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.store.writers import Writer
from gequiv.sweep.execution.run_directory import claimed
from gequiv.sweep.planning.plan import plan

RNG = np.random.default_rng(0)
TOKENS, X = RNG.integers(9, size=(60, 3)), RNG.normal(size=(60, 2))
Y = X.sum(axis=1)
MODELS = {"mine": lambda rep_in, rep_out, run, rngs: nnx.Linear(rep_in.dim, 1, rngs=rngs)}


def begin(folder, arrays, kind="mine", **data):
    tables = {"data": {"targets": ["y"], **data}, "model": {"kind": kind}}
    with claimed(Writer(folder), plan(read_config(tables), arrays | {"y": Y}, MODELS)):
        pass


@pytest.mark.parametrize(
    "arrays", [{"ids": TOKENS}, {"ids": TOKENS, "x": X}, {"ids": TOKENS[:, 0], "b": TOKENS[:, 1]}]
)
def test_an_own_model_on_whole_numbers_is_refused_until_the_scale_is_set(arrays, tmp_path):
    with pytest.raises(gq.InputError, match="'ids'.* whole numbers.*data.scale"):
        begin(tmp_path, arrays)
    begin(tmp_path, arrays, scale="standard")
    begin(tmp_path, arrays)  # what a directory holds resumes


@pytest.mark.parametrize(
    ("arrays", "kind"),
    [
        ({"ids": TOKENS}, "plain"),
        ({"age": TOKENS[:, 0], "x": X}, "mine"),
        ({"site": np.array([*"abcdefghij"] * 6)}, "mine"),
    ],
)
def test_other_models_and_inputs_need_no_scale(arrays, kind, tmp_path):
    begin(tmp_path, arrays, kind)


def test_a_categorical_column_gives_each_of_its_orbits():
    frame = pd.DataFrame({"side": ["left", "mid", "right"] * 20, "a": X[:, 0], "y": Y})
    mirror = {"values": [{"columns": ["side"], "cycles": [["left", "right"]]}]}

    def net(*features, width=2):
        model = {"kind": "len", "orbits": [{"feature": name} for name in features], "width": width}
        tables = {"data": {"targets": ["y"]}, "symmetry": {"generators": [mirror]}, "model": model}
        sweep = plan(read_config(tables), frame)
        return sweep.architecture(sweep.runs[0]).net

    assert net("side").neurons == 2 * (2 + 1)
    assert net("side") == net("side=left", "side=mid", width=4)


def test_a_frame_of_big_endian_numbers_is_read():
    frame = pd.DataFrame({"a": X[:, 0], "k": TOKENS[:, 0], "y": Y})
    config = read_config({"data": {"targets": ["y"], "categorical": ["k"]}})
    swapped = frame.astype({"a": ">f8", "k": ">i4", "y": ">f8"})
    got, wanted = (plan(config, rows).dataset.fingerprint for rows in (swapped, frame))
    assert got == wanted


def test_fit_takes_big_endian_arrays():
    def fitted(order):
        net = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
        result = gq.fit(net, X.astype(f"{order}f8"), Y.astype(f"{order}f4"), steps=2)
        return result.history["train_loss"]

    np.testing.assert_array_equal(fitted(">"), fitted("<"))
