"""Checks against NetKet's own operators.

Importing NetKet turns on float64 for the whole process, so `test_netket.py` gives these their own.
"""

import jax
import netket as nk
import numpy as np
import pytest

import gequiv as gq
from gequiv.interop import netket as adapter
from gequiv.interop.netket import character, representation, wavefunction
from tests import oracles
from tests.interop.examples import assert_examples_pass

RING = nk.graph.Chain(6)
STATES = np.asarray(nk.hilbert.Spin(0.5, 6).all_states())
KEY = jax.random.key(0)


def amplitudes(model, scale=1.0):
    """As a function of configurations, with random weights and biases."""
    shapes = jax.eval_shape(model.init, KEY, STATES)
    variables = oracles.random_like(shapes, np.random.default_rng(0))
    variables = jax.tree.map(lambda leaf: scale * np.asarray(leaf), variables)
    apply = jax.jit(model.apply)
    return lambda x: np.asarray(apply(variables, x))


def projected(psi, group, row):
    """NetKet's projector: the mean of `row[0] conj(row[g]) psi(g^-1 x)`."""
    terms = [
        np.conj(value) * psi(STATES[:, np.argsort(g)])
        for value, g in zip(row, group.to_array(), strict=True)
    ]
    return row[0] * np.mean(terms, axis=0)


def test_each_element_moves_a_configuration_as_netket_does():
    x, group = np.arange(1, 7), RING.space_group()
    for flip in (False, True):
        images = {tuple(sign * (g @ x)) for g in group for sign in (1, -1)[: 1 + flip]}
        assert set(map(tuple, representation(RING, spin_flip=flip).orbit(x))) == images
    star = nk.graph.Graph([(0, 1), (0, 2), (0, 3)])
    assert representation(star).group.order == 6


def test_a_momentum_is_the_one_that_netkets_projector_means():
    shifts = RING.translation_group()
    row = shifts.momentum_irrep(np.pi / 3)
    operators = nk.symmetry.canonical_representation(nk.hilbert.Spin(0.5, 6), shifts)
    projector = operators.projector(k=np.pi / 3).to_sparse()
    rep, phase = representation(shifts), character(shifts, row)
    rbm = nk.models.RBM(param_dtype=complex)
    for model in (
        wavefunction(shifts, row, features=[2]),
        wavefunction(rep, phase, features=[2, 1]),
        gq.linen.Symmetrize(rbm, rep, phase, reduction="logmeanexp"),
    ):
        psi = np.exp(amplitudes(model)(STATES))
        assert np.abs(psi).max() > 1e-3
        oracles.assert_close(projector @ psi, psi, 1e-10)


@pytest.mark.parametrize(
    ("number", "parity", "dtype"), [(0, None, float), (1, -1, float), (-1, 1, complex)]
)
def test_the_state_lies_in_the_sector_of_any_character(number, parity, dtype):
    group = RING.space_group()
    table = group.character_table()
    logs = amplitudes(
        wavefunction(RING, table[number], parity=parity, features=(2, 2), param_dtype=dtype), 0.5
    )
    psi = np.exp(logs(STATES))
    assert (psi.dtype == float) == (number == 0)
    assert np.abs(psi).max() > 1e-3
    oracles.assert_close(projected(lambda x: np.exp(logs(x)), group, table[number]), psi, 1e-10)
    elsewhere = projected(lambda x: np.exp(logs(x)), group, table[2])
    assert np.abs(elsewhere).max() < 1e-10 * np.abs(psi).max()
    if parity:
        oracles.assert_close(np.exp(logs(-STATES)), parity * psi, 1e-10)


def test_huge_logarithms_stay_finite():
    logs = amplitudes(wavefunction(RING, features=(2, 2)), 100)(STATES)
    assert np.isfinite(logs).all()
    assert logs.real.max() > 1e3


def test_amplitudes_that_cancel_exactly_leave_netkets_gradient_finite():
    pair = nk.graph.Chain(2).translation_group()
    hilbert, row = nk.hilbert.Spin(0.5, 2), [1, -1]
    hamiltonian = nk.operator.Ising(hilbert, nk.graph.Chain(2), h=1.0)
    odd = representation(pair), character(pair, row)
    for model in (
        wavefunction(pair, row, features=[1], param_dtype=float),
        gq.linen.Symmetrize(nk.models.RBM(), *odd, reduction="logmeanexp"),
    ):
        state = nk.vqs.FullSumState(hilbert, model, seed=0)
        oracles.assert_close(np.abs(state.to_array()) ** 2, np.array([0, 0.5, 0.5, 0]), 1e-10)
        gradient = state.expect_and_grad(hamiltonian)[1]
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


def test_a_mask_keeps_only_near_sites():
    model = wavefunction(RING, features=(2, 3), mask=RING.distances() <= 1)
    layers = jax.eval_shape(model.init, KEY, STATES)["params"]["net"]
    # Three sites, at each of which a shift and a mirror sit.
    assert [layer["kernel"].size for layer in layers.values()] == [3 * 2, 3 * 2 * 2 * 3]
    logs = amplitudes(model)
    gq.assert_equivariant(lambda x: np.exp(logs(x)), model.rep, x=STATES)


def test_qubits_lie_in_the_sector_of_their_own_flip():
    qubits, shifts = nk.hilbert.Qubit(6), RING.translation_group()
    model = wavefunction(shifts, hilbert=qubits, parity=-1, features=(2, 2))
    psi = np.asarray(nk.vqs.FullSumState(qubits, model, seed=0).to_array())
    flipped = qubits.states_to_numbers(1 - qubits.all_states())
    assert np.vdot(psi, psi[flipped]) == pytest.approx(-1)


def test_fermions_and_undeclared_occupations_are_refused():
    fermions = nk.hilbert.SpinOrbitalFermions(6, n_fermions=2)
    with pytest.raises(gq.InputError, match="Moving fermions"):
        wavefunction(RING, hilbert=fermions)
    with pytest.raises(gq.InputError, match="6 like sites"):
        wavefunction(RING, hilbert=nk.hilbert.Qubit(5))
    model, occupations = wavefunction(RING, features=[1]), fermions.all_states()
    with pytest.raises(gq.InputError, match="hilbert=hilbert"):
        model.init(KEY, occupations)
    logs = amplitudes(model)
    assert np.isnan(logs(occupations)).all()
    assert np.isfinite(logs(nk.hilbert.Spin(1, 6).all_states())).all()
    with pytest.raises(jax.errors.JaxRuntimeError, match="hilbert=hilbert"):
        nk.vqs.FullSumState(fermions, model, seed=0).to_array()


def test_mistakes_are_named():
    table = RING.space_group().character_table()
    for build, message in [
        (lambda: wavefunction(RING, np.exp(1j * np.arange(12))), "no character of the group"),
        (lambda: wavefunction(RING, table[0] + table[1]), "no character of the group"),
        (lambda: wavefunction(RING, table), "one row"),
        (lambda: wavefunction(RING, parity=0), "1 or -1"),
        (lambda: wavefunction(RING, character(RING, table[0], parity=-1), parity=1), "same parity"),
        (lambda: wavefunction(RING, features=4), r"as in \(4, 4\)"),
        (lambda: wavefunction(RING, mask=np.eye(5)), "each pair of the 6 sites"),
        (lambda: wavefunction(representation(RING), table[0]), "rep.group.character"),
        (lambda: character(RING, table[-1]), "roots of unity"),
        (lambda: representation(RING, spin_flip=-1), "as parity="),
        (lambda: representation([[1, 0]]), "NetKet graph or PermutationGroup"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            build()


def test_the_examples_in_the_docstrings():
    assert_examples_pass(adapter)
