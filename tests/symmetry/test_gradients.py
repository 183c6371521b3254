import re

import numpy as np
import pytest

from gequiv import api
from gequiv.config.reading import read_config
from gequiv.sweep.planning.checks import data_warnings, gradient_verdict
from tests.molecules import AMMONIA, BOHR, ETHANOL, config, sample

ARRAYS = sample(AMMONIA, 100, spread=0.1)


def verdict(tables, arrays):
    return gradient_verdict(api.plan(read_config(tables), arrays).dataset)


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
    found = verdict(config(AMMONIA[0]), ARRAYS | {"F": factor * ARRAYS["F"]})
    assert (found.outcome, found.factor) == ("disagrees", pytest.approx(1 / factor, 0.02))
    assert re.search(advice, found.text)


@pytest.mark.costly
@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize("spread", [0.02, 0.2])
def test_right_forces_are_never_blamed_however_rough_or_noisy(rows, spread):
    tables = config(ETHANOL[0], {"test": 0, "validation": 0}, {"permutations": []})
    arrays, noise = sample(ETHANOL, rows, spread=spread), np.random.default_rng(0).normal(size=rows)
    for level in (0, 0.5, 2):
        energies = arrays["E"] + level * arrays["E"].std() * noise - 1e5
        found = verdict(tables, arrays | {"E": energies}).outcome
        assert found == "agrees" if (level, spread) == (0, 0.02) else found != "disagrees"


def test_forces_of_other_rows_do_not_agree():
    assert verdict(config(AMMONIA[0]), ARRAYS | {"F": ARRAYS["F"][::-1]}).outcome == "cannot tell"


def test_a_table_is_checked_in_its_own_units_and_before_training():
    x = np.random.default_rng(0).normal(size=(200, 2)) * [1, 1000]
    arrays = {"x": x, "y": np.sin(x[:, 0]) + (x[:, 1] / 1000) ** 2}
    slopes, tables = np.c_[np.cos(x[:, 0]), x[:, 1] / 5e5], {"data": {"gradients": "g"}}
    assert verdict(tables, arrays | {"g": slopes}).outcome == "agrees"
    (warning,) = data_warnings(api.plan(read_config(tables), arrays | {"g": -slopes}).dataset)
    assert "contradict the gradients" in warning
