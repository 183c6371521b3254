"""The default group of a molecule whose like atoms are too many."""

import numpy as np
import pytest

import gequiv as gq
from gequiv.datasets.molecules.exchanges import bond_exchanges
from tests.datasets.helpers import planned
from tests.molecules import BOHR, ETHANOL, config, sample

CORNERS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 3**0.5


def branched(methyls):
    """A carbon with so many methyl groups, and hydrogens for the rest."""
    elements, positions = ["C"], [np.zeros(3)]
    for at, corner in enumerate(CORNERS):
        if at < methyls:
            elements += "CHHH"
            positions += [1.53 * corner, *(1.53 * corner - 1.09 * np.delete(CORNERS, at, axis=0))]
        else:
            elements += "H"
            positions.append(1.09 * corner)
    return elements, np.array(positions)


@pytest.mark.parametrize(
    ("molecule", "order"),
    [(ETHANOL, 2 * 6), (branched(2), 6 * 6 * 2 * 2), (branched(3), 6**3 * 6)],
    ids=["ethanol", "propane", "isobutane"],
)
@pytest.mark.parametrize("unit", [1, BOHR, 10])
def test_the_bonds_are_kept_in_any_unit(molecule, order, unit):
    arrays = sample(molecule, 30)
    sweep = planned(config(molecule[0]), arrays | {"R": arrays["R"] / unit})
    assert sweep.dataset.rep_in.group.order == order
    permutations = sweep.config.molecule.permutations
    assert (
        f"all {order:,} exchanges that keep the bonds: permutations = {permutations}"
        in (sweep.dataset.notes[-1])
    )
    rest = np.array(molecule[1])
    bonded = np.linalg.norm(rest[:, None] - rest, axis=2) < 1.6
    assert all((bonded[perm][:, perm] == bonded).all() for perm in permutations)


def test_a_larger_group_gives_way_to_a_subgroup():
    elements, positions = branched(4)
    generators, note = bond_exchanges(elements, positions[None])
    order = gq.Rep.from_permutations(generators).group.order
    assert 6**4 <= order <= 5000
    assert f"{order:,} of the 31,104 exchanges" in note


def test_short_orbits_keep_every_exchange():
    model = {"kind": "len", "orbits": [{"feature": "H3-H4", "count": 2}]}
    assert (
        planned(config(ETHANOL[0], model=model), sample(ETHANOL, 9)).dataset.rep_in.group.order
        == 1440
    )


def test_short_orbits_beside_an_averaged_net_do_not():
    model = {"orbits": [{"feature": "H3-H4", "count": 2}]}
    tables = config(ETHANOL[0], model=model, sweep={"kind": ["len", "averaged"]})
    assert planned(tables, sample(ETHANOL, 9)).dataset.rep_in.group.order == 12


@pytest.mark.costly
def test_a_directory_and_its_successor_keep_the_group(tmp_path, monkeypatch):
    tables, arrays = config(ETHANOL[0], train={"steps": 2}), sample(ETHANOL, 20)
    gq.run_sweep(tables, tmp_path / "first", arrays, report=False)
    monkeypatch.delattr("gequiv.datasets.molecules.exchanges.bonds")
    gq.run_sweep(tables, tmp_path / "first", arrays, report=False)
    tables["train"]["init_from"] = str(tmp_path / "first")
    gq.run_sweep(tables, tmp_path / "second", arrays, report=False)
    assert gq.load(tmp_path / "second").rep_in.group.order == 12
