import numpy as np
import pandas as pd
import pytest

from gequiv.errors import InputError
from tests.datasets.helpers import whole

CODES = ["007", "7", "2.5", "2.50"]


def saved(path, cells, name="c"):
    rows = (f"{at / 8},{cell},{at % 3}.5\n" for at, cell in enumerate(cells))
    path.write_text(f"a,{name},y\n" + "".join(rows))
    return path


def test_codes_that_are_equal_as_numbers_stay_apart(tmp_path):
    path = saved(tmp_path / "t.csv", CODES)
    dataset = whole(path, targets=["y"], categorical=["c"])
    assert dataset.schema.features == ["a", "c=2.5", "c=2.50", "c=007", "c=7"]
    assert dataset.pool.x[:, 1:].argmax(axis=1).tolist() == [2, 3, 0, 1]
    assert np.array_equal(dataset.schema.read_inputs(path), dataset.pool.x)
    with pytest.raises(InputError, match="cannot tell the categories '007', '7' apart"):
        dataset.schema.encode({"a": [0], "c": [7]})


def test_classes_come_out_as_they_were_written(tmp_path):
    dataset = whole(saved(tmp_path / "t.csv", CODES), targets=["c"], task="classification")
    assert dataset.schema.decode(dataset.pool.y)["c"].tolist() == CODES


def test_a_file_saved_again_with_other_spellings_keeps_its_categories(tmp_path):
    dataset = whole(saved(tmp_path / "t.csv", [1, 2, "true"]), targets=["y"], categorical=["c"])
    again = saved(tmp_path / "again.csv", [1.0, "2.00", "TRUE"])
    assert np.array_equal(dataset.schema.read_inputs(again), dataset.pool.x)
    with pytest.raises(InputError, match="'01' is not a known category. Did you mean '1'"):
        dataset.schema.read_inputs(saved(again, ["01"]))


def test_a_symmetry_moves_labels_by_their_values(tmp_path):
    swap = [{"values": [{"columns": ["c"], "cycles": [[1, 2]]}]}]
    dataset = whole(saved(tmp_path / "t.csv", ["01", "02", "03"]), swap, targets=["y"])
    assert dataset.schema.features == ["a", "c=01", "c=02", "c=03"]
    assert dataset.rep_in.generators.matrices[0].toarray().argmax(1).tolist() == [0, 2, 1, 3]


def test_na_is_a_name_in_a_listed_column(tmp_path):
    path = saved(tmp_path / "t.csv", ["NA", "EU", "SA", "NA"])
    with pytest.raises(InputError, match="missing .'NA'.*data.categorical"):
        whole(path, targets=["y"])
    dataset = whole(path, targets=["y"], categorical=["c"])
    assert dataset.pool.x[:, dataset.schema.features.index("c=NA")].tolist() == [1, 0, 0, 1]
    assert np.array_equal(dataset.schema.read_inputs(path), dataset.pool.x)
    with pytest.raises(InputError, match="line 3 .*missing"):  # among numbers, it is R's gap
        whole(saved(path, [1, "NA", 2]), targets=["y"], categorical=["c"])


def test_text_in_memory_stays_text():
    frame = pd.DataFrame({"c": CODES, "y": range(4)})
    assert len(whole(frame, categorical=["c"]).schema.features) == 4
