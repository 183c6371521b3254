import pickle

import numpy as np
import pytest

import gequiv as gq
from tests import oracles

THIRD = np.exp(2j * np.pi / 3)
C3, C6, D4 = gq.groups.cyclic(3), gq.groups.cyclic(6), gq.groups.dihedral(4)
A4 = gq.Rep.from_permutations([[1, 2, 0, 3], [1, 0, 3, 2]]).group


@pytest.mark.parametrize("value", [THIRD, -0.5 + 0.866j, np.complex64(THIRD)])
def test_rounded_values_become_the_exact_roots(value):
    phase = C3.character([value])
    assert phase == C3.character([THIRD]) != C3.character([THIRD.conjugate()])
    np.testing.assert_allclose(phase.character(), THIRD ** np.arange(3), atol=1e-13)


def test_real_values_are_a_sign():
    assert D4.character([1, -1 + 0j]) == D4.sign([1, -1])
    assert C6.character([np.exp(1j * np.pi)]).is_signed_permutation


def test_characters_combine_as_other_representations_do():
    phase, conjugate = C3.character([THIRD]), C3.character([THIRD**2])
    assert phase.dual() == phase.tensor(phase) == (2 * phase).determinant() == conjugate
    assert phase.tensor(conjugate) == phase.unsigned() == C3.trivial()
    mixed = C3.natural() + phase
    np.testing.assert_allclose(mixed.act([1, 2, 3, 4], 0)[-1], 4 * THIRD)
    assert gq.Rep.from_json(mixed.to_json()) == pickle.loads(pickle.dumps(mixed)) == mixed
    assert mixed.fingerprint != (C3.natural() + conjugate).fingerprint


def test_the_maps_between_complex_representations_are_as_many_as_the_characters_say():
    phase = A4.character([THIRD, 1])
    skewed = oracles.skewed(A4.natural(), np.random.default_rng(0))
    reps = [phase, phase.dual(), A4.regular(), phase.tensor(A4.natural()), phase.tensor(skewed)]
    for rep_in in reps:
        for rep_out in reps:
            ins, outs = (np.trace(m, axis1=1, axis2=2) for m in oracles.elements(rep_in, rep_out))
            assert gq.intertwiner_dim(rep_in, rep_out) == round((ins.conj() * outs).mean().real)


def test_a_listed_group_takes_a_value_for_each_element():
    shifts = [np.roll(np.arange(4), k) for k in (2, 0, 3, 1)]
    rep = gq.Rep.from_elements(shifts)
    phase, wave = rep.group.character([-1, 1, -1j, 1j]), 1j ** np.arange(4)
    np.testing.assert_allclose(phase.act([wave[0]], 0), rep.act(wave.conj(), 0)[0])


@pytest.mark.parametrize(
    ("group", "values", "message"),
    [
        (C3, [1j], r"not a representation.*g0\^3 = identity"),
        (D4, [1j, 1], "not a representation"),
        (C3, [2], "roots of unity"),
        (C3, [np.nan], "roots of unity"),
        (D4, [1], r"2 generator\(s\), but 1"),
        (C3, [[1, 1]], "a list of roots"),
        (C3, "third", "a list of roots"),
    ],
)
def test_what_is_no_character_is_refused(group, values, message):
    with pytest.raises(gq.InputError, match=message):
        group.character(values)


def test_the_data_and_the_theory_refuse_a_character():
    phase, x = C3.character([THIRD]), np.ones((30, 3))
    with pytest.raises(gq.InputError, match="takes real representations"):
        gq.data.check_symmetry(x, x[:, 0], C3.natural(), phase)
    with pytest.raises(gq.InputError, match="takes real representations"):
        gq.theory.len_architectures(phase, 3)
