import tomllib
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from pydantic import ValidationError

from gequiv.config.data import DataConfig
from gequiv.config.symmetry import SymmetryConfig
from gequiv.errors import InputError


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"tset": 0.2}, "Extra inputs"),
        ({"test": "0.2"}, "fraction below 1"),
        ({"test": 1.0}, "fraction below 1"),
        ({"validation": True}, "fraction below 1"),
        ({"samples": True}, "valid integer"),
        ({"samples": 0}, "greater than or equal to 1"),
        ({"noise": float("nan")}, "finite"),
        ({"targets": [3]}, "valid string"),
        ({"header": 0}, "from 1"),
        ({"separator": "::"}, "one character"),
        ({"encoding": "klingon"}, "name an encoding"),
        ({"encoding": "hex"}, "name an encoding"),
        ({"path": "a.csv", "target": "y"}, "go in targets"),
        ({"test": 0.1, "test_path": "b.csv"}, "not both"),
        ({"validation": 0.1, "validation_path": "b.csv"}, "not both"),
    ],
)
def test_bad_data_keys_get_one_error(values, words):
    with pytest.raises(ValidationError, match=words) as caught:
        DataConfig(**values)
    assert caught.value.error_count() == 1


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"generators": [{}]}, "generator is empty"),
        ({"generators": [{"cycles": [["a"], ["b"]]}]}, "at least 2 items"),
        ({"generators": [{"classes": [["a"]]}]}, "at least 2 items"),
        ({"generators": [{"classes": [["a", " "]]}]}, "not empty"),
        ({"generators": [{"perm": [1, 0], "matrix": [[1]]}]}, "matrix or perm"),
        ({"generators": [{"perm": [1.5, 0]}]}, "valid integer"),
        ({"group": "C2", "generators": [{"perm": [1, 0]}]}, "group or generators"),
        ({"actions": [{"columns": ["a"]}]}, "need a named group"),
        ({"group": "C2", "actions": [{"values": [1, 2]}]}, "give columns"),
        ({"order": 6}, "only checks"),
    ],
)
def test_bad_symmetry_keys(values, words):
    with pytest.raises(ValidationError, match=words):
        SymmetryConfig(**values)


def test_python_values_become_what_toml_holds():
    data = DataConfig(path=Path("a.csv"), targets=("y",), samples=np.int64(5))
    assert (data.path, data.targets, data.samples) == ("a.csv", ["y"], 5)
    symmetry = SymmetryConfig(generators=[{"matrix": np.eye(2, dtype=int)[::-1]}])
    assert symmetry.generators[0].matrix == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"path": "a"}, {"test": 0.2, "validation": 0.1, "split": "auto", "scale": "standard"}),
        ({"path": "a", "test_path": "b", "validation": 0}, {"test": None, "validation": 0}),
        ({"target": "hexagon"}, {"scale": "none", "noise": 0, "samples": 1000, "split": None}),
    ],
)
def test_resolved_defaults_survive_toml(values, expected):
    synthetic = "target" in values
    resolved = DataConfig(**values).resolved(synthetic=synthetic)
    assert {key: getattr(resolved, key) for key in expected} == expected
    again = DataConfig(**tomllib.loads(tomli_w.dumps(resolved.model_dump(exclude_none=True))))
    assert again.resolved(synthetic=synthetic).model_dump() == resolved.model_dump()


def test_keys_of_the_other_kind_of_source_are_refused():
    with pytest.raises(InputError, match="data.test does not apply.*test_samples"):
        DataConfig(target="hexagon", test=0.1).resolved(synthetic=True)
    with pytest.raises(InputError, match="data.noise does not apply to a table"):
        DataConfig(path="a.csv", noise=0.1).resolved(synthetic=False)
