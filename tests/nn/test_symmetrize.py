"""`Symmetrize` on trees and on logarithms."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from scipy import special

import gequiv as gq
from gequiv.ops.averaging import symmetrize
from tests import oracles

G = gq.groups.dihedral(3)
Q, V, SIGN = G.natural(), oracles.skewed(G.natural(), np.random.default_rng(0)), G.sign([1, -1])
C6 = gq.groups.cyclic(6)
KEY = jax.random.key(0)


def rows(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def lopsided(given, tanh=np.tanh):
    q, (v, clock) = given["q"], given["rest"]
    return tanh(q @ rows(3, 3) + v[..., ::-1]), {"odd": q[..., 0] * v[..., 1] * clock, "any": v}


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 4])
@pytest.mark.parametrize("front", ["pure", "nn", "linen"])
@pytest.mark.usefixtures("full_products")
def test_trees_are_averaged_part_by_part(front, chunk_size):
    reps = {"q": Q, "rest": [V, None]}, (Q, {"odd": SIGN, "any": None})
    x = {"q": rows(5, 3), "rest": (rows(5, 3, seed=2), 2.0)}
    terms = []
    for q, v, sign in zip(*oracles.elements(Q, V, SIGN), strict=True):
        act, more = lopsided({"q": x["q"] @ q.T, "rest": (x["rest"][0] @ v.T, 2.0)})
        terms.append((act @ q, more | {"odd": more["odd"] * sign.item()}))
    wanted = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *terms)
    layer = getattr(gq, front).Symmetrize(
        lambda *given: lopsided(given[-1], jnp.tanh), *reps, chunk_size=chunk_size
    )
    call = jax.jit(lambda x: layer(x) if front == "nn" else layer.apply({}, x))
    oracles.assert_close(call(x), wanted, 1e-5)
    assert hash(layer) is not None
    gq.assert_equivariant(call, *reps, x)
    assert gq.equivariance_error(lopsided, *reps, x) > 0.1


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"q": rows(3)}, r"\['v'\] is missing"),
        ({"q": rows(3), "v": rows(3), "w": rows(3)}, r"\['w'\] has no representation"),
        ({"q": rows(3), "v": rows(2)}, r"\['v'\] has another size"),
        (rows(6), r"rep_in has \{'q': 3, 'v': 3\} features, but the input has the shapes \(6,\)"),
    ],
)
def test_a_tree_that_does_not_match_is_named(x, message):
    with pytest.raises(gq.InputError, match=message):
        gq.nn.Symmetrize(lambda x: x["q"], {"q": Q, "v": V})(x)


def test_bad_trees_of_representations_are_refused():
    with pytest.raises(gq.InputError, match=r"function returned .*\[1\] is missing"):
        gq.nn.Symmetrize(lambda x: (x,), Q, (Q, Q))(rows(3))
    for reps, message in [
        (({"q": Q, "v": C6.natural()},), "different groups"),
        (({},), "holds no representation"),
        (({"q": 3},), "Expected a representation"),
    ]:
        with pytest.raises(gq.InputError, match=message):
            gq.nn.Symmetrize(jnp.sin, *reps)


@pytest.mark.costly
@pytest.mark.parametrize("front", ["nn", "linen"])
def test_any_recurrent_cell_becomes_equivariant_in_flaxs_rnn(front):
    hidden, x = 2 * Q, rows(2, 7, 3)
    reps = ((hidden, hidden), V), ((hidden, hidden), hidden)
    with jax.numpy_rank_promotion("allow"):
        if front == "nn":
            cell = gq.nn.Symmetrize(nnx.LSTMCell(3, 6, rngs=nnx.Rngs(0)), *reps)
            call = partial(nnx.jit(nnx.RNN.__call__), nnx.RNN(cell, rngs=nnx.Rngs(1)))
        else:
            rnn = linen.RNN(gq.linen.Symmetrize(linen.LSTMCell(6), *reps))
            call = jax.jit(lambda x: rnn.apply(rnn.init(KEY, x), x))
        out, moved = call(x), [call(V.act(x, s).astype(np.float32)) for s in range(2)]
    assert np.ptp(out, axis=-1).min() > 1e-3
    oracles.assert_close(moved, [hidden.act(out, s) for s in range(2)], 1e-5)


def test_saved_weights_know_a_tree_of_representations(tmp_path):
    def build(rep):
        return gq.nn.Symmetrize(nnx.GRUCell(3, 3, rngs=nnx.Rngs(0)), (Q, rep), (Q, Q))

    gq.save_model(build(Q), tmp_path / "cell")
    gq.restore_model(build(Q), tmp_path / "cell")
    with pytest.raises(gq.InputError, match=r"rep_in\.1 differs"):
        gq.restore_model(build(V), tmp_path / "cell")


@pytest.mark.costly
@pytest.mark.parametrize("chunk_size", [None, 4])
@pytest.mark.parametrize("momentum", [0, 1, 3])
def test_logmeanexp_projects_huge_logarithms(momentum, chunk_size, x64):
    phase, w = np.exp(2j * np.pi * momentum / 6), np.float64(rows(6))
    x = np.float64(rows(4, 6)) * [[1], [1], [3e3], [3e3]] + [[0], [-1e5], [0], [1e5]] * w

    @jax.jit
    def project(w):
        options = {"reduction": "logmeanexp", "chunk_size": chunk_size}
        return gq.nn.Symmetrize(lambda x: x @ w, C6.natural(), C6.character([phase]), **options)(x)

    logs = np.array([x @ g.T @ w for g in oracles.elements(C6.natural())[0]], complex)
    weights = phase ** -np.arange(6)[:, None] / 6
    wanted, got = special.logsumexp(logs, axis=0, b=weights), project(w)
    assert np.iscomplexobj(got) == (momentum != 0)
    np.testing.assert_allclose(np.exp(np.asarray(got) - wanted), 1, atol=1e-8)
    step = 1e-9 * np.arange(6)
    slope = (np.asarray(project(w + step)) - np.asarray(project(w - step))).real.sum() / 2
    assert jax.jit(jax.grad(lambda w: project(w).real.sum()))(w) @ step == pytest.approx(
        slope, 1e-4
    )


@pytest.mark.costly
def test_logmeanexp_moves_several_outputs_and_passes_masked_ones():
    rep = Q.tensor(SIGN) + G.trivial()

    def logs(x):
        return jnp.concatenate([x @ rows(3, 3), jnp.full_like(x[..., :1], -jnp.inf)], axis=-1)

    plain = gq.nn.Symmetrize(lambda x: jnp.exp(logs(x)), Q, rep)
    in_logs = gq.nn.Symmetrize(logs, Q, rep, reduction="logmeanexp", chunk_size=2)
    amplitudes, got = jax.jit(lambda x: (plain(x), in_logs(x)))(rows(5, 3))
    oracles.assert_close(np.exp(got), amplitudes, 1e-5)


def test_logmeanexp_leaves_out_the_padding_of_the_last_chunk():
    ring, x = gq.groups.cyclic(5).natural(), rows(4, 5)  # a group of 6 splits evenly
    first = gq.nn.Symmetrize(lambda x: x[..., :1], ring, reduction="logmeanexp", chunk_size=3)
    oracles.assert_close(
        jax.jit(first.__call__)(x), special.logsumexp(x, 1, 1 / 5, keepdims=True), 1e-5
    )


@pytest.mark.costly
def test_an_amplitude_that_cancels_is_below_rounding_with_a_finite_gradient():
    pair = gq.groups.symmetric(2)

    @jax.jit
    def odd(w, x):
        wrapped = gq.pure.Symmetrize(
            lambda w, x: x @ w, pair.natural(), pair.sign(), reduction="logmeanexp"
        )
        return wrapped.apply(w, x).real

    w, x = jnp.array([1.0, 2.0]), jnp.array([[3.0, 3.0], [0.0, 1.0]])
    assert -np.inf < odd(w, x)[0] < x[0] @ w + np.log(1e-10)
    assert np.isfinite(jax.jit(jax.jacobian(odd))(w, x)).all()


def test_equivariance_error_says_what_a_tree_needs():
    with pytest.raises(gq.InputError, match=r"lambda x: function\(\*x\)"):
        gq.equivariance_error(lambda a, b: a + b, (Q, Q), Q)
    with pytest.raises(gq.InputError, match="Give x"):
        gq.equivariance_error(lambda x: x["q"] * x["t"], {"q": Q, "t": None}, Q)


def test_reductions_that_do_not_apply_are_refused():
    with pytest.raises(gq.InputError, match="Did you mean 'logmeanexp'"):
        gq.nn.Symmetrize(jnp.sin, Q, reduction="logsumexp")
    with pytest.raises(gq.InputError, match="outputs that the group does not mix"):
        gq.nn.Symmetrize(jnp.sin, Q, V, reduction="logmeanexp")


def test_a_pool_takes_logarithms_too():
    x = 1e3 * rows(2, 6)
    wanted = special.logsumexp(x.reshape(2, 2, 3), axis=-1, b=1 / 3)
    oracles.assert_close(gq.nn.InvariantPool(2 * Q, "logmeanexp")(x), wanted, 1e-6)


@pytest.mark.parametrize("front", ["pure", "nn", "linen"])
def test_every_array_in_a_call_must_be_described(front):
    def logits(x, legal, scale=1.0):
        return jnp.where(legal, scale * x, -jnp.inf)

    def call(rep_in, *args, **kwargs):
        if front == "pure":
            return gq.pure.Symmetrize(lambda _, *a: logits(*a), rep_in, Q).apply({}, x, *args)
        layer = getattr(gq, front).Symmetrize(logits, rep_in, Q)
        return layer(x, *args, **kwargs) if front == "nn" else layer.apply({}, x, *args, **kwargs)

    x, legal = rows(3), np.array([True, False, True])
    for given in (legal, legal.tolist()):
        with pytest.raises(gq.InputError, match=r"Argument 2 .*\(rep_x, rep\)"):
            call(Q, given)
    with pytest.raises(gq.InputError, match="Argument 3"):
        call((Q, Q), legal, np.ones(3))
    assert np.isfinite(call((Q, Q), legal, jnp.float32(2))).tolist() == legal.tolist()
    assert np.isinf(call((Q, None), legal)).all()
    if front != "pure":
        with pytest.raises(gq.InputError, match=r"\(rep_x, \{'legal': rep\}\)"):
            call(Q, legal=legal)
        moved = call((Q, {"legal": Q}), legal=legal, scale=2.0)
        np.testing.assert_allclose(moved, logits(x, legal, 2), 1e-6)


def test_a_module_takes_described_keywords():
    norm, x, real = gq.nn.BatchNorm(Q, momentum=0), rows(4, 3), np.arange(4) < 3
    out = gq.nn.Symmetrize(norm, (Q, {"mask": None}), Q)(x, mask=real)
    oracles.assert_close(norm.mean[...], np.full(3, x[:3].mean()), 1e-5)
    oracles.assert_close(out, norm(x, mask=real), 1e-5)


@pytest.mark.parametrize("reduction", ["mean", "logmeanexp"])
@pytest.mark.parametrize("most_chunks", [1, 6], ids=["scan", "loop"])
def test_eager_chunks_add_up_to_the_average(most_chunks, reduction, monkeypatch):
    monkeypatch.setattr(symmetrize, "MAX_EAGER_CHUNKS", most_chunks)
    x, (images,) = rows(5, 3), oracles.elements(Q)
    terms = np.array([np.sin(x @ g.T).cumsum(axis=1) @ g for g in images])
    wanted = terms.mean(axis=0) if reduction == "mean" else np.log(np.exp(terms).mean(axis=0))
    layer = gq.nn.Symmetrize(
        lambda x: jnp.sin(x).cumsum(axis=1), Q, Q, chunk_size=2, reduction=reduction
    )
    oracles.assert_close(layer(x), wanted, 1e-5)


def test_a_second_eager_call_compiles_nothing(caplog):
    layer = gq.nn.Symmetrize(nnx.Linear(3, 3, rngs=nnx.Rngs(0)), Q, Q, chunk_size=2)
    with jax.log_compiles():
        layer(rows(37, 3))
        assert "Compiling" in caplog.text
        caplog.clear()
        layer(rows(37, 3, seed=2))
    assert "Compiling" not in caplog.text


def test_jit_holds_as_little_for_rows_that_it_closes_over():
    ring, x = gq.groups.cyclic(16).natural(), jnp.ones((2048, 16))

    def loss(w, x):
        return gq.nn.Symmetrize(lambda x: jnp.tanh(x @ w).sum(axis=-1), ring)(x).sum()

    def held(f, *rest):
        program = jax.jit(jax.grad(f)).lower(jnp.ones((16, 256)), *rest).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert held(lambda w: loss(w, x)) < 1.5 * held(loss, x)
