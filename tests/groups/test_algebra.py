import numpy as np
import pytest

import gequiv as gq
from tests import oracles


def test_derived_representations():
    rng = np.random.default_rng(0)
    group = gq.groups.symmetric(3)
    a, b = oracles.skewed(group.natural(), rng), group.regular()
    x, y = rng.normal(size=3), rng.normal(size=6)
    for s in range(2):
        moved = a.act(x, s), b.act(y, s)
        np.testing.assert_allclose(a.tensor(b).act(np.kron(x, y), s), np.kron(*moved))
        np.testing.assert_allclose((2 * (a + b)).act(np.r_[x, y, x, y], s), np.hstack(moved * 2))
        assert a.dual().act(y[:3], s) @ moved[0] == pytest.approx(y[:3] @ x)
    assert a.determinant() == group.sign() == group.sign([-1, 1])
    assert not a.is_orthogonal
    with pytest.raises(gq.InputError, match="different groups"):
        a + gq.groups.cyclic(6).regular()
    with pytest.raises(gq.InputError, match="copies"):
        0 * a


def test_unsigned_moves_the_sizes_of_the_features():
    signed = gq.groups.signed_permutations(3).natural()
    scaled = gq.Rep.from_matrices([[[0, -2], [-0.5, 0]]])
    for rep in (signed, scaled):
        x = np.random.default_rng(0).normal(size=rep.dim)
        np.testing.assert_allclose(rep.unsigned().orbit(np.abs(x)), np.abs(rep.orbit(x)))
    with pytest.raises(gq.InputError, match="mixes features"):
        gq.groups.plane_rotations(3).unsigned()


def test_select_is_the_action_on_some_features():
    plane = gq.groups.plane_rotations(3)
    rep, x = plane.group.regular() + plane + plane.group.trivial(), np.arange(6.0)
    for chosen in (slice(3, None), [4, 3, -1], np.arange(6) < 3, [5]):
        np.testing.assert_allclose(rep.select(chosen).orbit(x[chosen]), rep.orbit(x)[:, chosen])
    with pytest.raises(gq.InputError, match="ties feature 4 to feature 3"):
        rep.select(slice(4, None))
    for wrong in ([], [5, 5], [6], [0.5], "all"):
        with pytest.raises(gq.InputError, match="Select at least one"):
            rep.select(wrong)
