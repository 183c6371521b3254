import json

import numpy as np
import pandas as pd
import pytest

from gequiv.datasets.columns.schema import Schema
from gequiv.errors import InputError
from tests.datasets.helpers import numbers, whole

FRAME = numbers("left_arm v V y", 4).assign(suit=[1, 2, 3, 1])


def saved_schema(dataset):
    schema = Schema.from_json(json.loads(json.dumps(dataset.schema.to_json())))
    assert schema == dataset.schema
    return schema


def test_columns_are_matched_by_name(tmp_path):
    dataset = whole(FRAME, categorical=["suit"])
    other = FRAME.drop(columns="y").iloc[:, ::-1].rename(columns={"left_arm": " Left Arm"})
    other = other.assign(suit=other.suit.astype(float), comment="new")
    other.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    schema = saved_schema(dataset)
    assert np.array_equal(schema.read_inputs(tmp_path / "a.csv"), dataset.pool[0])
    assert np.array_equal(schema.encode(other), dataset.pool[0])


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_very_short_files(tmp_path, rows):
    frame = pd.DataFrame({"p": list("abab"), "q": list("ccdd"), "y": 1.0})
    for inputs in (["p"], ["p", "q"]):
        dataset = whole(frame, inputs=inputs)
        frame[inputs][:rows].to_csv(tmp_path / "a.csv", index=False)
        assert np.array_equal(
            dataset.schema.read_inputs(tmp_path / "a.csv"), dataset.pool[0][:rows]
        )


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (FRAME.drop(columns=["left_arm", "suit"]), "lacks the columns 'left_arm', 'suit'"),
        (FRAME.drop(columns="V"), "lacks the column 'V'"),
        (FRAME.assign(suit=[1, 4, 1, 1]), "row 1 .*'suit': '4' is not a known category"),
        (FRAME.assign(v=[0, 0, None, 0]), "row 2 .*'v'.*missing"),
    ],
)
def test_bad_inputs(frame, words):
    with pytest.raises(InputError, match=words):
        whole(FRAME, categorical=["suit"]).schema.encode(frame)


def test_arrays_must_keep_their_width(tmp_path):
    schema = saved_schema(whole((np.eye(3), np.ones(3)), ignore=["x[2]"]))
    np.savez(tmp_path / "a.npz", X=np.eye(3))
    assert np.array_equal(schema.read_inputs(tmp_path / "a.npz"), np.eye(3)[:, :2])
    np.savez(tmp_path / "a.npz", x=np.eye(4))
    with pytest.raises(InputError, match="more columns than in the training data"):
        schema.read_inputs(tmp_path / "a.npz")


def test_files_with_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("9,1,2\n8,3,4\n")
    (tmp_path / "b.csv").write_text("5,6\n")
    schema = whole(tmp_path / "a.csv", targets=["column1"], inputs=["column3", "column2"]).schema
    assert schema.read_inputs(tmp_path / "a.csv").tolist() == [[2, 1], [4, 3]]
    assert schema.read_inputs(tmp_path / "b.csv").tolist() == [[6, 5]]
    with pytest.raises(InputError, match="no header line"):
        whole(numbers("a b y")).schema.read_inputs(tmp_path / "b.csv")


def test_the_training_files_dialect_is_a_fallback(tmp_path):
    (tmp_path / "a.csv").write_text("a;y\n1,234;1\n")
    (tmp_path / "b.csv").write_text("a,y\n1.234,1\n")
    schema = saved_schema(whole(tmp_path / "a.csv", targets=["y"], decimal=",", separator=";"))
    assert [schema.read_inputs(tmp_path / name).item() for name in ("a.csv", "b.csv")] == [
        1.234
    ] * 2


def test_decoding():
    values = whole(FRAME, targets=["y", "v"]).schema.decode([[1, 2]])
    assert values.to_dict("list") == {"y": [1], "v": [2]}
    schema = saved_schema(whole(FRAME, targets=["suit"], task="classification"))
    classes = schema.decode(1000 + np.log([[1, 5, 2]]))
    assert list(classes) == ["suit", "suit_prob_1", "suit_prob_2", "suit_prob_3"]
    assert np.allclose(classes.to_numpy(), [[2, 1 / 8, 5 / 8, 2 / 8]])
