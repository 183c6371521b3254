"""Runs that commit d6f8bc3 trained on files that it read otherwise than today's reader does.

In sheet.csv it merged the codes 07 and 7, and took a row counter and two rows of statistics for
data. In late.csv it took a row that is commented out, and an ambiguous 1.234.
"""

import json
import shutil

import numpy as np
import pytest

import gequiv as gq
from gequiv.store.text import read_toml
from tests.compatibility.cases import FIXTURES

MISREAD = FIXTURES / "misread"
EXPECTED = json.loads((MISREAD / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore:.*row labels")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_as_it_did(name):
    model = gq.load(MISREAD / name)
    assert model.features == EXPECTED[name]["features"]
    predicted = model.predict(MISREAD / f"{name}.csv")["load"]
    np.testing.assert_allclose(predicted, EXPECTED[name]["predictions"], 1e-4, 1e-4)


@pytest.mark.parametrize("rows", ["1.234;2\n", "1,234;2\n", "1;2\n" * 400 + "1,234;2\n"], ids=len)
def test_other_doubtful_numbers_are_still_refused(rows, tmp_path):
    (tmp_path / "rows.csv").write_text(f"left;right\n{rows}")
    with pytest.raises(gq.InputError, match="is ambiguous"):
        gq.load(MISREAD / "late").predict(tmp_path / "rows.csv")


@pytest.mark.parametrize(
    ("name", "keys", "reason"),
    [
        ("sheet", {}, "a summary"),
        ("late", {}, "is ambiguous"),
        ("late", {"decimal": "."}, "fingerprint differs.*1 commented-out row"),
    ],
)
def test_training_further_is_refused_with_the_reason(name, keys, reason, tmp_path):
    folder = shutil.copytree(MISREAD / name, tmp_path / name)
    config = read_toml(folder / "config.toml")
    config["data"] |= {"path": str(MISREAD / f"{name}.csv"), **keys}
    with pytest.raises(gq.InputError, match=f"{reason}.*gequiv 0.1 misread them.*new --out"):
        gq.run_sweep(config, folder)
    assert (folder / "manifest.json").read_text() == (MISREAD / name / "manifest.json").read_text()
