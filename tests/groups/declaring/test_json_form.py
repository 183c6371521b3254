import json

import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from tests import oracles

WRITTEN = {
    "format": "gequiv.Rep",
    "version": 1,
    "fingerprint": "3cceeb121960b76a",
    "name": "flips1",
    "group": {"permutations": [[0]], "signs": [[-1]]},
    "images": {"dim": 2, "matrices": [{"rows": [0, 1], "columns": [1, 0], "values": [2.0, 0.5]}]},
}


@pytest.mark.parametrize("seed", range(4))
def test_a_round_trip_keeps_equality_fingerprint_and_entries(seed):
    rng = np.random.default_rng(seed)
    group = oracles.random_group(rng)
    for rep in (oracles.random_rep(group, rng), group.natural().restrict(group.subgroup([[0]]))):
        back = gq.Rep.from_json(rep.to_json())
        assert (back, hash(back), back.fingerprint) == (rep, hash(rep), rep.fingerprint)
        np.testing.assert_array_equal(back.matrices(), rep.matrices())
        assert back.to_json() == rep.to_json()


def test_a_saved_model_restores_into_a_net_on_the_read_representation(tmp_path):
    rep = gq.groups.icosahedral().natural()
    reps = rep, gq.Rep.from_json(rep.to_json().encode("utf-16"))
    saved, restored = (
        gq.nn.LEN(r, [r.group.regular()], r, rngs=nnx.Rngs(seed)) for seed, r in enumerate(reps)
    )
    gq.save_model(saved, tmp_path / "model")
    gq.restore_model(restored, tmp_path / "model")
    x = np.eye(3, dtype=np.float32)
    np.testing.assert_array_equal(saved(x), restored(x))


def test_a_group_too_large_to_list_makes_the_round_trip():
    group = gq.groups.symmetric(100)
    rep = group.natural() + group.sign()
    back = gq.Rep.from_json(rep.to_json())
    assert (back, back.group.name) == (rep, "S100")


def test_the_text_is_a_format():
    rep = gq.Rep.from_matrices([[[0, 2], [0.5, 0]]], group=gq.groups.sign_flips(1))
    assert json.loads(rep.to_json()) == WRITTEN
    assert gq.Rep.from_json("\ufeff" + json.dumps(WRITTEN, indent=2, sort_keys=True)) == rep


def edited(**changes):
    return json.dumps({k: v for k, v in (WRITTEN | changes).items() if v is not None})


def matrix(**changes):
    return {"dim": 2, "matrices": [WRITTEN["images"]["matrices"][0] | changes]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Give the JSON text"),
        (edited()[:-5], "Give the JSON text"),
        (b"\xff\xfe\xfd", "Give the JSON text"),
        ("[[1, 0]]", "Give the JSON text"),
        (WRITTEN, "not dict"),
        (edited(version=2), "upgrade"),
        (edited(images=None), "'images' is missing"),
        (edited(fingerprint=None), "'fingerprint' is missing"),
        (edited(group=[1]), "Give the JSON text"),
        (edited(group={"permutations": [[0, 0]]}), "not a permutation"),
        (edited(group={"permutations": [[0]]}), "has been changed"),
        (edited(images=matrix(values=[2, 0.6])), "has been changed"),
        (edited(images=matrix(values=[2, np.nan])), "has been changed"),
        (edited(images=matrix(rows=[0, 7])), "Give the JSON text"),
        (edited(images=matrix(columns="ab")), "Give the JSON text"),
        (edited(images=matrix() | {"dim": 10**12}), "limit"),
        (edited(images={"dim": 2, "matrices": []}), "Give the JSON text"),
    ],
)
def test_bad_text_is_refused_with_its_cause(text, message):
    with pytest.raises(gq.InputError, match=message):
        gq.Rep.from_json(text)
