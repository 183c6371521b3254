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

EXPECTED = json.loads((FIXTURES / "misread" / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore:.*row labels", "ignore:.*number the rows")
@pytest.mark.parametrize("name", EXPECTED)
def test_it_resumes_extends_and_predicts_as_it_did(name, tmp_path):
    folder = shutil.copytree(FIXTURES / "misread" / name, tmp_path / name)
    file, config = FIXTURES / "misread" / f"{name}.csv", read_toml(folder / "config.toml")
    config["data"]["path"], run = str(file), gq.load(folder).run
    with pytest.raises(gq.InputError, match="a summary|is ambiguous"):
        gq.run_sweep(config, tmp_path / "new")
    for seeds in ([0], [0, 1]):  # the first writes the manifest anew
        results = gq.run_sweep(config | {"sweep": {"seed": seeds}}, folder, report=False)
    assert list(results["status"]) == ["done", "done"]
    model = gq.load(folder, run)
    assert model.features == EXPECTED[name]["features"]
    predicted = model.predict(file)["load"]
    np.testing.assert_allclose(predicted, EXPECTED[name]["predictions"], rtol=1e-4, atol=1e-4)
