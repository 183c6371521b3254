import numpy as np
import pytest

import gequiv as gq
from gequiv.data import Scaling
from tests.oracles import elements, random_group, random_rep


def images(rep, x):
    return np.einsum("gij,nj->gni", elements(rep)[0], x).reshape(-1, rep.dim)


def fit(x, rep, mode="standard"):
    scaling = Scaling.fit(x, x, rep, rep, mode)
    return scaling.x_shift, scaling.x_scale


@pytest.mark.parametrize("seed", range(6))
def test_statistics_are_those_of_the_rows_and_their_images(seed):
    rng = np.random.default_rng(seed)
    rep = random_rep(random_group(rng), rng)
    x = rng.normal(rng.normal(size=rep.dim), rng.uniform(0.1, 5, rep.dim), (20, rep.dim))
    everything = images(rep, x)
    shift, scale = fit(x, rep)
    assert np.allclose(shift, everything.mean(axis=0))
    for orbit in rep.orbits():
        assert np.allclose(scale[orbit] ** 2, everything[:, orbit].var(axis=0).mean())
    for mode in ("standard", "unit"):
        shift, scale = fit(x, rep, mode)
        assert np.allclose(images(rep, (x - shift) / scale), (everything - shift) / scale)
    assert 0.5 < np.abs((everything - shift) / scale).max() <= 1 + 1e-12


def test_every_chunk_of_a_long_table_counts():
    x = np.random.default_rng(0).normal(size=(150_000, 2)) + np.linspace(0, 9, 150_000)[:, None]
    np.testing.assert_allclose(
        fit(x, gq.groups.cyclic(2).natural()), [[x.mean()] * 2, [x.std()] * 2]
    )


def test_unit_scaling_fills_the_cube():
    rep = gq.Rep.from_permutations([[1, 0, 2]], [[1, 1, -1]])
    shift, scale = fit([[1, 3, 2], [3, 5, -4]], rep, "unit")
    assert (shift.tolist(), scale.tolist()) == ([1, 1, 0], [4, 4, 4])


def test_a_group_too_large_to_list():
    x = np.random.default_rng(0).normal(np.arange(60), size=(9, 60))
    shift, scale = fit(x, gq.groups.symmetric(60).natural())
    assert np.allclose(shift, x.mean())
    assert np.allclose(scale, x.std())


def test_a_skewed_action_of_a_group_too_large_to_list():
    group = gq.groups.symmetric(12)
    skew = np.array([[0, 2], [0.5, 0]])
    rep = gq.Rep.from_matrices([skew, skew], group=group, check=False)
    x = np.random.default_rng(0).normal(size=(9, 2))
    assert np.allclose(fit(x, rep)[1] ** 2, np.vstack([x, x @ skew.T]).var(axis=0).mean())


@pytest.mark.parametrize("mode", ["standard", "unit"])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-300), (0, 1e300), (1e9, 1), (-4e-20, 1e-26)])
def test_units_and_offsets_drop_out(mode, offset, unit):
    rep = gq.groups.symmetric(3).natural()
    x = np.random.default_rng(0).normal(size=(1000, 3))
    raw = offset + unit * x
    (shift, scale), (base_shift, base_scale) = fit(raw, rep, mode), fit(x, rep, mode)
    assert np.allclose((raw - shift) / scale, (x - base_shift) / base_scale, atol=1e-6)
    assert len(set(shift)) == len(set(scale)) == 1


@pytest.mark.parametrize("mode", ["standard", "unit"])
@pytest.mark.parametrize("value", [0.0, 0.1, -7e30, 1e-40])
def test_constant_columns_become_zero(mode, value):
    x = np.full((7, 3), value)
    shift, scale = fit(x, gq.groups.symmetric(3).natural(), mode)
    assert np.abs((x - shift) / scale).max() < 1e-15
    assert (scale >= 1).all()


def test_what_is_left_alone():
    rep = gq.groups.cyclic(2).natural()
    x = np.array([[1.0, 5.0], [2.0, 8.0]])
    classes = Scaling.fit(x, np.eye(2), rep, rep, "standard", "classification")
    assert (classes.y_shift.tolist(), classes.y_scale.tolist()) == ([0, 0], [1, 1])
    assert [part.tolist() for part in fit(x, rep, "none")] == [[0, 0], [1, 1]]


def test_refusals():
    rep = gq.groups.cyclic(2).natural()
    with pytest.raises(gq.InputError, match="Did you mean 'standard'"):
        fit(np.eye(2), rep, "standardise")
    with pytest.raises(gq.InputError, match=r"shape \(n, 2\)"):
        fit(np.eye(3), rep)
    with pytest.raises(gq.InputError, match=r"x\[0, 1\] is NaN"):
        fit([[0, np.nan]], rep)


def test_complex_rows_are_refused():
    swap = gq.Rep.from_permutations([[1, 0]])
    with pytest.raises(gq.InputError, match="x is complex"):
        Scaling.fit(np.array([[1, 1j], [2, 0]]), np.ones((2, 2)), swap, swap)
