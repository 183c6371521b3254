"""Nets that the symmetry leaves without weights: new ones are refused, and stored ones open."""

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.groups.rebuilding import rebuilding

S3 = gq.groups.symmetric(3)
POINTS = S3.natural()
X = np.random.default_rng(0).normal(size=(60, 3))
DATA = X, (X - np.roll(X, 1, axis=1)).prod(axis=1)
GENERATORS = [{"perm": [1, 0, 2], "output_sign": [-1]}, {"perm": [1, 2, 0]}]
CONFIG = {
    "symmetry": {"generators": GENERATORS},
    "model": {"kind": "len", "orbits": [{"feature": "x[0]", "count": 2}]},
    "train": {"steps": 2, "check_symmetry": False},
}


@pytest.mark.parametrize(
    ("hidden", "rep_out", "message"),
    [
        ([4 * POINTS], S3.sign(), "Layer 1 .* no weights: .* hidden representation 0 to rep_out"),
        ([S3.sign(), S3.regular()], POINTS, "Layer 0 .* no weights: .* rep_in to hidden"),
        ([POINTS], POINTS + S3.sign(), "Layer 1 .* no weights for output 3"),
    ],
)
def test_the_layer_without_weights_is_named(hidden, rep_out, message):
    for front, options in ((gq.pure, {}), (gq.linen, {}), (gq.nn, {"rngs": nnx.Rngs(0)})):
        with pytest.raises(gq.InputError, match=message):
            front.LEN(POINTS, hidden, rep_out, "tanh", **options)


def test_a_mask_that_allows_no_weight_is_refused():
    with pytest.raises(gq.InputError, match="hides every weight"):
        gq.pure.LENLinear(POINTS, POINTS, mask=np.zeros((3, 3)))


@pytest.mark.costly
def test_a_stored_sweep_opens_and_resumes_but_gains_no_such_run(tmp_path):
    with rebuilding():  # as a release that did not refuse it
        stored = gq.run_sweep(CONFIG, tmp_path / "old", DATA, report=False)
    predictor = gq.load(tmp_path / "old")
    assert not np.any(predictor(X))
    assert not np.any(predictor.model(X))
    assert gq.run_sweep(CONFIG, tmp_path / "old", DATA, report=False).equals(stored)
    for config, name in ((CONFIG, "new"), (CONFIG | {"sweep": {"seed": [0, 1]}}, "old")):
        with pytest.raises(gq.InputError, match=r"Layer 1 .* no weights"):
            gq.run_sweep(config, tmp_path / name, DATA, report=False)
    assert not (tmp_path / "new").exists()


@pytest.mark.costly
def test_a_sweep_with_no_symmetry_records_an_error_of_zero(tmp_path):
    config = {"model": {"kind": "plain", "width": 2}, "train": {"steps": 2}}
    assert gq.run_sweep(config, tmp_path, DATA, report=False)["equivariance_error"].tolist() == [0]


@pytest.mark.costly
def test_a_stored_sweep_under_the_identity_resumes(tmp_path):
    config = {"symmetry": {"generators": [{"perm": [0, 1, 2]}]}, "train": {"steps": 2}}
    with pytest.raises(gq.InputError, match="is the identity"):
        gq.run_sweep(config, tmp_path, DATA, report=False)
    with rebuilding():  # as a release that did not refuse it
        stored = gq.run_sweep(config, tmp_path, DATA, report=False)
    assert gq.run_sweep(config, tmp_path, DATA, report=False).equals(stored)
