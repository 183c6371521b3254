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


@pytest.mark.filterwarnings("ignore:.*row labels", "ignore:.*commented-out")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_as_it_did(name, tmp_path):
    lines = (MISREAD / f"{name}.csv").read_text().splitlines()[:300]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    model = gq.load(MISREAD / name)
    assert model.features == EXPECTED[name]["features"]
    pairs = zip(lines[1:], EXPECTED[name]["predictions"], strict=False)
    wanted = [value for line, value in pairs if not line.startswith("#")]
    np.testing.assert_allclose(model.predict(tmp_path / "rows.csv")["load"], wanted, 1e-4, 1e-4)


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
