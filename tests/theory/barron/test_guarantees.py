import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.data import make_target
from gequiv.theory import BarronBounds, guarantee, sample_network
from gequiv.theory.barron.bounds import theory_penalty
from tests.theory.barron import cases
from tests.theory.barron.cases import C4, C6

TARGET = cases.target("C4", noise=0.1)
ROWS = TARGET.sample(500)
PENALTY = theory_penalty("relu", TARGET.barron_norm, 2, 500, 4)


def averaged(rep=C4, **options):
    return gq.nn.GroupAveragedMLP(rep, 4, rngs=nnx.Rngs(0), **options)


def measured(net):
    values, norm = cases.evaluated(net, ROWS[0])
    return np.mean((values - ROWS[1]) ** 2), norm


def test_proposition_3_holds_for_any_net():
    net = averaged()
    promise = guarantee(net, TARGET, ROWS)
    error, norm = measured(net)
    bounds = BarronBounds("relu", TARGET.barron_norm, 2, 500, 4, noise=0.1)
    assert promise.bounds == bounds
    assert promise.path_norm == pytest.approx(norm, rel=1e-5)
    assert promise.risk.terms["training error"] == pytest.approx(error, rel=1e-4)
    assert promise.risk.total == pytest.approx(error + bounds.gap(norm).total, rel=1e-5)
    assert np.abs(cases.evaluated(net, ROWS[0])[0]).max() < promise.output.total
    assert (promise.excess_risk, promise.assumed) == (None, ())
    assert "pass penalty=" in promise.withheld
    assert "Vacuous: predicting zero" in str(promise)


def test_theorem_2_needs_its_penalty_and_a_small_objective():
    net = sample_network(TARGET, 4)
    promise = guarantee(net, TARGET, ROWS, penalty=PENALTY)
    assert promise.excess_risk == promise.bounds.excess_risk(PENALTY)
    assert "shrinks the fit almost to zero" in str(promise)
    for options in ({"penalty": 1e-5}, {"penalty": PENALTY, "repaired": True}):
        assert "needs a penalty of at least" in guarantee(net, TARGET, ROWS, **options).withheld
    net.a[...] *= 10
    assert "does not minimise" in guarantee(net, TARGET, ROWS, penalty=PENALTY).withheld


def test_a_bound_below_the_error_of_predicting_zero_is_not_vacuous():
    promise = guarantee(averaged(), TARGET, ROWS)
    small = gq.theory.Bound({"training error": promise.zero_error / 2})
    assert not type(promise)(**vars(promise) | {"risk": small}).is_vacuous


def test_without_a_target_the_unchecked_assumptions_are_listed():
    promise = guarantee(averaged(), rows=ROWS, barron_norm=5, penalty=1e3)
    for words in ("independent", "unit cube", "invariant", "noise has mean 0", "at most 5"):
        assert sum(words in assumption for assumption in promise.assumed) == 1
    assert "pass noise=" in promise.withheld
    assert guarantee(averaged(), rows=ROWS, barron_norm=5, penalty=1e3, noise=0.1).excess_risk


@pytest.mark.parametrize("offset", [0.0, 0.7])
def test_a_len_with_short_orbits_and_an_output_bias(offset):
    group = C4.group
    hidden = 2 * group.regular() + group.cosets(group.subgroup([[0, 0]])) + group.trivial()
    net = gq.nn.LEN(C4, [hidden], rngs=nnx.Rngs(0))
    net.layers[0].bias[...] += 0.3
    net.layers[1].bias[...] += offset
    promise = guarantee(net, TARGET, ROWS)
    error, norm = measured(net)
    assert promise.risk.terms["training error"] == pytest.approx(error, rel=1e-4)
    with_constant = np.sqrt(5 / 4 * norm**2 + 5 * (offset * 9 / 8) ** 2)  # the neuron relu(8) / 8
    assert promise.path_norm == pytest.approx(with_constant if offset else norm, rel=1e-5)


def test_a_len_whose_hidden_units_change_sign():
    net = gq.nn.LEN(C4, [2 * C4 + C4.group.regular()], activation="tanh", rngs=nnx.Rngs(0))
    error, _ = measured(net)
    promise = guarantee(net, TARGET, ROWS, barron_norm=9)
    assert promise.risk.terms["training error"] == pytest.approx(error, rel=1e-4)


def test_every_unmet_assumption_is_named_at_once():
    target = make_target("example_5_1", noise=2.0, options={"domain": "gaussian"})
    words = "Assumption 1: .* unit cube.* Assumption 3: .* Barron norm: none is known"
    with pytest.raises(gq.InputError, match=words):
        guarantee(averaged(target.rep_in, activation="tanh"), target, target.sample(50))


HEXAGON = make_target("hexagon")
FAR = (np.ones((3, 2)), np.zeros(3))


@pytest.mark.parametrize(
    ("model", "arguments", "words"),
    [
        (lambda: nnx.Linear(2, 1, rngs=nnx.Rngs(0)), {}, "one hidden layer"),
        (lambda: gq.nn.LEN(C4, [C4.group.regular()] * 2, rngs=nnx.Rngs(0)), {}, "depth = 1"),
        (
            lambda: gq.nn.LEN(C6, [C6 + C6.group.trivial()], None, lambda z: z, rngs=nnx.Rngs(0)),
            {},
            "mixes them",
        ),
        (lambda: jax.tree.map(lambda leaf: leaf * np.nan, averaged()), {}, "not finite"),
        (lambda: averaged(rep_out=C4), {}, "2 equivariant output"),
        (lambda: averaged(activation=jnp.sin), {"barron_norm": 1}, "Assumption 2"),
        (lambda: averaged(C6), {}, "does not preserve the cube"),
        (averaged, {"target": HEXAGON, "rows": HEXAGON.sample(9)}, "Invariance: .* 'hexagon'"),
        (averaged, {"rows": None}, r"rows=\(x, y\)"),
        (averaged, {"target": ROWS}, "must be a Target"),
        (averaged, {"rows": (ROWS[0], ROWS[1][:9])}, "one y for each x"),
        (averaged, {"rows": (ROWS[0], ROWS[1] + 1)}, "do not come from the target"),
        (averaged, {"noise": 0.1}, "knows its own noise"),
        (averaged, {"target": None}, "Barron norm: none is known"),
        (lambda: averaged(C6), {"target": None, "rows": FAR}, "reaches 1.366"),
        (averaged, {"target": None, "rows": (FAR[0], FAR[1] + 5), "barron_norm": 1}, "y reaches 5"),
    ],
)
def test_refusals(model, arguments, words):
    with pytest.raises(gq.InputError, match=words):
        guarantee(model(), **{"target": TARGET, "rows": ROWS} | arguments)
