import re

import numpy as np
import pytest

from gequiv.sweep.planning.checks import data_warnings, gradient_verdict
from tests.datasets.helpers import configured
from tests.molecules import AMMONIA, BOHR, ETHANOL, config, sample

ARRAYS = sample(AMMONIA, 100, spread=0.1)


def judged(tables, arrays):
    return gradient_verdict(configured(tables, arrays))


@pytest.mark.parametrize(
    ("factor", "advice"),
    [
        (-1, "holds gradients, not forces"),
        (BOHR, "per bohr, with positions in angstrom. If so, set molecule.force_factor = 1.88972"),
        (1 / BOHR, "per angstrom, with positions in bohr"),
        (1 / 27.2114, "forces in hartree, with energies in eV"),
        (-BOHR / 27.2114, "not forces.*hartree/bohr, with energies in eV"),
        (3, "0.3.. times.*Check their units"),
    ],
)
def test_a_wrong_sign_or_unit_is_named(factor, advice):
    verdict = judged(config(AMMONIA[0]), ARRAYS | {"F": factor * ARRAYS["F"]})
    assert (verdict.outcome, verdict.factor) == ("disagrees", pytest.approx(1 / factor, 0.02))
    assert re.search(advice, verdict.text)


@pytest.mark.costly
@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize("spread", [0.02, 0.2])
def test_right_forces_are_never_blamed_however_rough_or_noisy(rows, spread):
    tables = config(ETHANOL[0], {"test": 0, "validation": 0}, {"permutations": []})
    arrays = sample(ETHANOL, rows, spread=spread)
    noise = np.random.default_rng(0).normal(size=rows)
    for level in (0, 0.5, 2):
        energies = arrays["E"] + level * arrays["E"].std() * noise - 1e5
        outcome = judged(tables, arrays | {"E": energies}).outcome
        assert outcome == "agrees" if (level, spread) == (0, 0.02) else outcome != "disagrees"


@pytest.mark.parametrize("rows", [122, 1000])
def test_forces_per_bohr_on_real_ethanol(rows, real_data):
    data = {"path": real_data / "ethanol/train.xyz", "test": 1000 - rows, "validation": 0}
    for factor, outcome in (1, "agrees"), (BOHR, "disagrees"):
        tables = {"data": data, "molecule": {"forces": "forces", "force_factor": factor}}
        verdict = judged(tables, None)
        assert verdict.outcome == outcome
    assert verdict.factor == pytest.approx(1 / BOHR, rel=0.1)


def test_forces_of_other_rows_do_not_agree():
    assert judged(config(AMMONIA[0]), ARRAYS | {"F": ARRAYS["F"][::-1]}).outcome == "cannot tell"


def test_a_table_is_checked_in_its_own_units_and_before_training():
    x = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000]
    arrays = {"x": x, "y": np.sin(x[:, 0]) + (x[:, 1] / 1000) ** 2}
    slopes = np.c_[np.cos(x[:, 0]), x[:, 1] / 5e5]
    tables = {"data": {"gradients": "g"}}
    assert judged(tables, arrays | {"g": slopes}).outcome == "agrees"
    (warning,) = data_warnings(configured(tables, arrays | {"g": -slopes}))
    assert "contradict the gradients" in warning
