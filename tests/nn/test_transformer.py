from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import gequiv as gq
from gequiv.jax_tools.jaxprs import equations
from gequiv.pure import transformer
from tests import oracles
from tests.devices import pretend
from tests.nn import plain_transformer

D4 = gq.groups.dihedral(4)
REP = 2 * D4.natural() + 2 * D4.trivial()
MODEL = gq.pure.Transformer(REP, 2, 2, 2)
KEY = jax.random.key(0)


def tokens(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def weights(model):
    """Near the first ones, so that the scores stay moderate, and with no zeros or ones."""
    rng = np.random.default_rng(1)
    return jax.tree.map(
        lambda spec: np.float32(spec.mean + (spec.std + 0.1) * rng.normal(size=spec.shape)),
        model.parameter_specs(),
    )


def module(*arguments, **options):
    return gq.nn.Transformer(*arguments, **options, rngs=nnx.Rngs(0))


X, PARAMS = tokens(2, 5, REP.dim), weights(MODEL)


def test_it_is_a_plain_transformer_with_shared_weights():
    oracles.assert_close(
        MODEL.apply(PARAMS, X), plain_transformer.transformer(MODEL, PARAMS, X), 1e-5
    )


@pytest.mark.costly
@pytest.mark.parametrize("in_tiles", [True, False])
def test_masks_and_biases_reach_their_own_sequences(in_tiles, monkeypatch):
    pretend(monkeypatch, tiles_fit_cache=in_tiles)
    model = replace(MODEL, use_bias=in_tiles)
    params, x = weights(model), tokens(3, 2, transformer.TILE_TOKENS // 2, REP.dim)
    mask, bias = tokens(3, 1, 1, 1, x.shape[2]) > 0, tokens(2, x.shape[2], x.shape[2])
    wanted = plain_transformer.transformer(model, params, x, mask, bias)
    oracles.assert_close(model.apply(params, x, mask=mask, bias=bias), wanted, 1e-5)


@pytest.mark.costly
def test_it_is_the_group_average_of_the_plain_operation():
    [moves] = oracles.elements(REP)
    images = plain_transformer.transformer(MODEL, PARAMS, np.einsum("gij,btj->gbti", moves, X))
    average = np.einsum("gji,gbtj->bti", moves, images) / len(moves)
    oracles.assert_close(MODEL.apply(PARAMS, X), average, 1e-5)


REPS = {
    "skewed": lambda: 2 * oracles.skewed(D4.natural(), np.random.default_rng(0)),
    "vectors": lambda: 2 * gq.groups.plane_rotations(3, reflections=True),
    "signs": lambda: 2 * D4.natural() + 2 * D4.sign([1, -1]),
    "sets": lambda: 2 * gq.groups.symmetric(30).natural(),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", REPS)
def test_it_is_equivariant_for_any_representation_and_any_dropout(name):
    model = gq.pure.Transformer(rep := REPS[name](), 2, 2, dropout_rate=0.2)
    apply = partial(model.apply, weights(model), bias=tokens(5, 5), dropout_key=KEY)
    x = tokens(5, rep.dim)
    for number in range(len(rep.group.essential_generators)):
        move = partial(rep.act, generator=number)
        oracles.assert_close(apply(np.float32(move(x))), move(np.asarray(apply(x))), 2e-5)


def test_the_hidden_features_follow_a_plain_rule():
    signs = REPS["signs"]()
    assert gq.pure.Transformer(REP, 1, 2).mlp_hidden == 4 * REP
    assert gq.pure.Transformer(signs, 1, 2, activation="tanh").mlp_hidden == 4 * signs
    assert gq.pure.Transformer(signs, 1, 2, 3).mlp_hidden == 3 * D4.regular()
    assert gq.pure.Transformer(REP, 1, 2, mlp_hidden=D4.regular()).mlp_hidden == D4.regular()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": 0}, "depth"),
        ({"mlp_ratio": 2.5}, "mlp_ratio"),
        ({"num_heads": 4}, r"Take num_heads from \[1, 2\]"),
        ({"head": "round"}, "head must be"),
        ({"dropout_rate": 1.5}, "from 0 to 1"),
        ({"rep": 2 * gq.groups.symmetric(9).sign()}, "Give mlp_hidden= shorter orbits"),
        ({"mlp_hidden": D4.sign([1, -1])}, "does not commute with mlp_hidden"),
        ({"implementation": "tiled"}, "no implementation 'tiled'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.pure.Transformer(**{"rep": REP, "depth": 2, "num_heads": 2} | options)


def test_bad_calls_are_refused():
    with pytest.raises(gq.InputError, match=r"\(\.\.\., tokens, 10\)"):
        MODEL.apply(PARAMS, X[0, 0])
    with pytest.raises(gq.InputError, match=r"\['kernel'\] is \(2, 24\)"):
        replace(MODEL, depth=3).apply(PARAMS, X)


@pytest.mark.costly
def test_implementations_agree_on_one_set_of_parameters():
    def results(implementation):
        apply = replace(MODEL, implementation=implementation).apply
        return jax.jit(jax.value_and_grad(lambda p: jnp.sin(apply(p, X)).sum()))(PARAMS)

    oracles.assert_close(results("fourier"), results("dense"), 2e-5)


def test_the_program_does_not_grow_with_the_depth():
    def size(depth):
        model = replace(MODEL, depth=depth)
        gradient = jax.grad(lambda params: model.apply(params, X, mask=np.tri(5)).sum())
        return len(list(equations(jax.make_jaxpr(gradient)(weights(model)))))

    assert size(2) == size(40)


@pytest.mark.costly
def test_all_fronts_hold_the_same_parameters_and_draw_each_block_anew():
    ours, twin = module(REP, 2, 2, 2), gq.linen.Transformer(REP, 2, 2, 2)
    shapes = jax.eval_shape(twin.init, KEY, X)["params"]
    assert jax.tree.map(np.shape, shapes) == jax.tree.map(np.shape, ours.params)
    assert not np.allclose(*ours.mlp_in["kernel"][...])
    nnx.update(ours, PARAMS)
    wanted = MODEL.apply(PARAMS, X)
    oracles.assert_close((ours(X), twin.apply({"params": PARAMS}, X)), (wanted, wanted), 1e-6)


@pytest.mark.costly
def test_initialisers_see_one_block_and_may_be_partitioned():
    asked = []

    def kernel_init(key, shape, dtype):
        asked.append(shape)
        return jnp.full(shape, 2, dtype)

    with jax.set_mesh(jax.make_mesh((1,), ("model",), (AxisType.Auto,))):
        model = module(
            D4.regular(),
            3,
            1,
            kernel_init=nnx.with_partitioning(kernel_init, (None, "model")),
            bias_init=jax.nn.initializers.constant(3),
        )
    assert sorted(asked) == [(8, 1)] * 12 + [(8, 4)] * 3 + [(32, 1)] * 3
    assert (model.mlp_in["kernel"][...] == 2).all()
    assert (model.mlp_in["bias"][...] == 3).all()
    assert model.mlp_in["kernel"].get_metadata()["out_sharding"] == (None, "model")


@pytest.mark.costly
def test_hidden_nan_reaches_neither_the_real_tokens_nor_the_gradient():
    real = np.arange(5) < 3

    @jax.jit
    @jax.value_and_grad
    def both(params, x, mask):
        return jnp.sin(MODEL.apply(params, x, mask=mask)[:, :3]).sum()

    padded = np.where(real[:, None], X, np.nan)
    oracles.assert_close(both(PARAMS, padded, real), both(PARAMS, X[:, :3], None), 1e-5)


def test_nan_spreads_one_step_of_the_mask_in_each_block():
    x = np.where(np.arange(5)[:, None] == 1, np.nan, X[0])
    out = MODEL.apply(PARAMS, x, mask=np.eye(5, k=-1))
    assert np.isnan(out).any(axis=1).tolist() == [False, True, True, True, False]


@pytest.mark.costly
@pytest.mark.parametrize("name", ["MultiHeadAttention", "Transformer"])
def test_dropout_is_switched_as_in_flax(name):
    arguments = (REP, 2) if name == "MultiHeadAttention" else (REP, 2, 2, 2)
    build = partial(getattr(gq.nn, name), *arguments)
    model, plain = build(dropout_rate=0.5, rngs=nnx.Rngs(0)), build(rngs=nnx.Rngs(0))(X)
    assert not np.allclose(model(X), model(X))
    np.testing.assert_array_equal(*(model(X, rngs=nnx.Rngs(dropout=1)) for _ in range(2)))
    switched_off = [model(X, deterministic=True), nnx.view(model, deterministic=True)(X)]
    model.eval()
    switched_off += [model(X), model.pure.apply(model.params, X)]
    twin = getattr(gq.linen, name)(*arguments, dropout_rate=0.5)
    apply = partial(twin.apply, {"params": model.params}, X, rngs={"dropout": KEY})
    assert not np.allclose(apply(deterministic=False), plain)
    oracles.assert_close([*switched_off, apply(deterministic=True)], [plain] * 5, 1e-6)


@pytest.mark.costly
def test_each_tile_of_sequences_draws_its_own_dropout():
    x = np.tile(tokens(1, transformer.TILE_TOKENS, REP.dim), (2, 1, 1))
    assert not np.allclose(*replace(MODEL, dropout_rate=0.5).apply(PARAMS, x, dropout_key=KEY))


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
def test_vmap_and_derivatives():
    x, step = np.float64(X), np.float64(tokens(*X.shape, seed=1))
    apply = partial(MODEL.apply, PARAMS)
    gradient = jax.jit(jax.grad(lambda x: jnp.sin(apply(x)).sum()))
    oracles.assert_close(jax.vmap(apply)(x), apply(x), 1e-12)
    slope = (gradient(x + 1e-6 * step) - gradient(x - 1e-6 * step)) / 2e-6
    oracles.assert_close(jax.jvp(gradient, (x,), (step,))[1], slope, 1e-6)


@pytest.mark.costly
def test_bfloat16_and_empty_batches():
    out = replace(MODEL, dtype=jnp.bfloat16).apply(PARAMS, X)
    assert out.dtype == jnp.bfloat16
    oracles.assert_close(out, MODEL.apply(PARAMS, X), 0.05)
    assert MODEL.apply(PARAMS, X[:0]).shape == (0, 5, REP.dim)


@pytest.mark.costly
@pytest.mark.parametrize("axes", ["manual", "explicit"])
def test_a_sharded_batch(axes):
    def loss(params, x):
        return jnp.sin(MODEL.apply(params, x, mask=x[:, None, None, :, 0] > -1)).mean()

    x = tokens(2 * jax.device_count(), 5, REP.dim)
    wanted = jax.jit(jax.value_and_grad(loss))(PARAMS, x)
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), (AxisType.Explicit,))
    with jax.set_mesh(mesh):
        params, x = jax.device_put((PARAMS, x), (P(), NamedSharding(mesh, P("rows"))))
        sharded = jax.shard_map(lambda *a: jax.lax.pmean(loss(*a), "rows"), out_specs=P())
        got = jax.jit(jax.value_and_grad(sharded if axes == "manual" else loss))(params, x)
    oracles.assert_close(got, wanted, 2e-5)


@pytest.mark.costly
@pytest.mark.parametrize("front", ["nn", "linen", "pure"])
def test_a_decay_mask_takes_the_kernels_and_not_the_stacked_vectors(front):
    model = module(REP, 2, 2, 2) if front == "nn" else getattr(gq, front).Transformer(REP, 2, 2, 2)
    params = {"params": PARAMS} if front == "linen" else PARAMS
    if front == "nn":
        nnx.update(model, PARAMS)
        params = nnx.state(model, nnx.Param)
    decay = optax.add_decayed_weights(1.0, partial(jax.tree.map, lambda p: p.ndim > 1))
    optimizer, zeros = gq.with_matrices(decay, model), jax.tree.map(np.zeros_like, params)
    got = jax.jit(lambda: optimizer.update(zeros, optimizer.init(params), params)[0])()
    wanted = jax.tree.map_with_path(lambda path, p: p * (path[-1].key == "kernel"), PARAMS)
    oracles.assert_close(got, wanted, 0)


@pytest.mark.costly
def test_fit_trains_it_with_muon_and_it_is_saved_and_restored(tmp_path):
    rep = 2 * D4.regular()
    build, x = partial(module, rep, 2, 2, 1, dropout_rate=0.05), tokens(16, 3, rep.dim)
    optimizer = optax.contrib.muon(0.02)
    result = gq.fit(
        build(), x, x[:, ::-1].mean(1, keepdims=True) + x, steps=60, optimizer=optimizer
    )
    assert result.history["train_loss"][-1] < result.history["train_loss"][0] / 3
    gq.save_model(result.model, tmp_path)
    np.testing.assert_array_equal(
        gq.restore_model(nnx.eval_shape(build), tmp_path)(x), result.model(x)
    )
    with pytest.raises(gq.InputError, match="activation was gelu"):
        gq.restore_model(build(activation="relu"), tmp_path)
    with pytest.raises(gq.InputError, match="mlp_hidden differs"):
        gq.restore_model(build(mlp_hidden=4 * D4.natural()), tmp_path)


@pytest.mark.costly
def test_freezing_expands_the_weights_once():
    frozen = gq.freeze(partial(MODEL.apply, PARAMS), X)
    oracles.assert_close(frozen(X), MODEL.apply(PARAMS, X), 1e-6)
    shapes = {
        atom.aval.shape for step in equations(jax.make_jaxpr(frozen)(X)) for atom in step.invars
    }
    assert not {PARAMS["mlp_in"]["kernel"].shape, PARAMS["mlp_in"]["kernel"].shape[1:]} & shapes


@pytest.mark.costly
@pytest.mark.parametrize(("implementation", "masked"), [("auto", True), ("fourier", False)])
def test_it_runs_in_onnxruntime(implementation, masked, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = module(REP, 2, 2, 2, dropout_rate=0.1, implementation=implementation)
    nnx.update(model, PARAMS)

    def with_padding(x):
        real = x[:, None, None, :, 0] > -1
        return model(x, mask=real, bias=tokens(2, 5, 5), deterministic=True)

    gq.export(with_padding if masked else model, path := tmp_path / "m.onnx", example=X)
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    x = tokens(3, 5, REP.dim, seed=1)
    given = (x[:, None, None, :, 0] > -1, tokens(2, 5, 5)) if masked else ()
    wanted = plain_transformer.transformer(MODEL, PARAMS, x, *given)
    oracles.assert_close(session.run(None, {"x": x})[0], wanted, 1e-5)
