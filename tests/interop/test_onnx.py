import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.cli import main
from gequiv.ops.activations import ACTIVATIONS
from tests import oracles

onnx = pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

D4, SET = gq.groups.dihedral(4), gq.groups.symmetric(5).natural()
REP = D4.natural() + D4.sign([1, -1])
RING = gq.groups.lattice((4, 4))
SQUARE = gq.groups.grid("square")


def rows(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def run(path, **inputs):
    onnx.checker.check_model(path, full_check=True)
    return runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)


def randomised(model):
    """Biases start at zero, which would hide a lost one."""
    nnx.update(model, oracles.random_like(nnx.state(model, nnx.Param), np.random.default_rng(0)))
    return model


def built(build):
    """With random parameters, and no time spent on compiling their initialisers."""
    return randomised(nnx.eval_shape(lambda: build(nnx.Rngs(0))))


def stack(*hidden, **options):
    return lambda rngs: gq.nn.LEN(hidden[0], hidden[1:], hidden[0], "silu", rngs=rngs, **options)


def normalised(rngs):
    hidden = 2 * D4.regular()
    first, norm = gq.nn.Normalizer(REP), gq.nn.BatchNorm(hidden, momentum=0.5)
    first.update(rows(9, 5) * 3 + 1)
    norm(rows(9, 16) + 1)
    others = (
        gq.nn.LayerNorm(hidden),
        gq.nn.Dropout(hidden, 0.5, rngs=rngs),
        gq.nn.InvariantPool(hidden, "max"),
    )
    return nnx.Sequential(first, gq.nn.LENLinear(REP, hidden, rngs=rngs), norm, *others)


MODELS = {
    "averaged": (lambda rngs: gq.nn.GroupAveragedMLP(REP, 6, rngs=rngs), (5,)),
    "parity": (
        lambda r: gq.nn.GroupAveragedMLP(REP, 3, REP, implementation="parity", rngs=r),
        (5,),
    ),
    "dense": (stack(REP, 2 * D4.regular(), D4.regular()), (5,)),
    "fourier": (stack(REP, 2 * D4.regular(), implementation="fourier"), (5,)),
    "pooling": (stack(SET, SET.tensor(SET), implementation="pooling"), (5,)),
    "lattice": (stack(RING.natural(), 2 * RING.regular(), implementation="lattice"), (16,)),
    "norms": (normalised, (5,)),
    "chunks": (lambda r: gq.nn.Symmetrize(nnx.Linear(5, 5, rngs=r), REP, REP, chunk_size=3), (5,)),
    "attention": (lambda rngs: gq.nn.MultiHeadAttention(2 * REP, 2, rngs=rngs), (3, 10)),
    "sets": (lambda rngs: gq.nn.SetLinear(3, 2, rngs=rngs), (4, 3)),
    "conv": (
        lambda r: gq.nn.Conv(SQUARE, SQUARE, SQUARE.group.regular(), 3, 2, rngs=r),
        (5, 5, 2),
    ),
}


@pytest.mark.costly
@pytest.mark.parametrize("name", MODELS)
def test_a_bare_net_runs_in_onnxruntime_on_any_number_of_rows(name, tmp_path):
    build, shape = MODELS[name]
    model = randomised(build(nnx.Rngs(0))) if build is normalised else built(build)
    path = tmp_path / "net.onnx"
    knows_its_inputs = hasattr(model, "rep_in") and len(shape) == 1
    gq.export(model, path, example=None if knows_its_inputs else rows(16, *shape))
    model.eval()
    x = rows(16, *shape) * 2
    wanted = nnx.jit(lambda net: net(x))(model)
    for count in (1, 7):
        oracles.assert_close(run(path, x=x[:count])[0], wanted[:count], 1e-5)


def test_every_named_activation_is_translated(tmp_path):
    @jax.jit
    def all_of_them(x):
        return jnp.stack([sigma(x) for sigma in ACTIVATIONS.values()], axis=1)

    x = np.float32([[-100, -20, -3, -0.5, 0, 1e-3, 0.7, 2.5, 7, 100]])
    gq.export(all_of_them, tmp_path / "all.onnx", example=x)
    np.testing.assert_allclose(run(tmp_path / "all.onnx", x=x)[0], all_of_them(x), 1e-5, 1e-6)


def test_choices_and_the_edges_of_functions(tmp_path):
    def function(given):
        x, y = given["x"], given["y"]
        picked = x.argmax(axis=1, keepdims=True), jnp.where(x > 0, x > 1, x > -1)
        edges = jnp.log1p(y), jnp.expm1(y), x**-2, jnp.round(y + 3)
        return jnp.hstack([*(choice.astype(x.dtype) for choice in picked), *edges])

    given = {"x": rows(3, 4) * 2, "y": np.float32([[1e-8], [-0.5], [np.inf]])}
    gq.export(function, path := tmp_path / "edges.onnx", example=given | {"y": np.ones((3, 1))})
    np.testing.assert_allclose(run(path, **given)[0], jax.jit(function)(given), 1e-6)


@pytest.mark.costly
def test_a_recurrent_model_is_written_out(tmp_path):
    state = D4.regular()
    cell = built(lambda rngs: nnx.GRUCell(REP.dim, state.dim, rngs=rngs))
    memory = nnx.RNN(gq.nn.Symmetrize(cell, (state, REP), (state, state)), rngs=nnx.Rngs(1))
    gq.export(memory, path := tmp_path / "memory.onnx", example=rows(1, 3, 5))
    oracles.assert_close(run(path, x=rows(4, 3, 5))[0], memory(rows(4, 3, 5)), 1e-5)


def test_a_dicts_keys_name_the_inputs_and_outputs(tmp_path):
    def step(given):
        turned = jnp.einsum("ij,njk->nki", rows(2, 3), given["q"])
        return {
            "action": turned[:, ::-1] * given["gain"][:, None],
            "q": jnp.pad(given["gain"], [(0, 0), (1, 2)], constant_values=7),
        }

    given = {"q": rows(5, 3, 4), "gain": rows(5, 1)}
    gq.export(step, tmp_path / "step.onnx", example=given)
    outputs = onnx.load(tmp_path / "step.onnx").graph.output
    assert [output.name for output in outputs] == ["action", "y_q"]
    oracles.assert_close(run(tmp_path / "step.onnx", **given), list(step(given).values()), 1e-6)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (
            lambda x: x - x.mean(axis=0, keepdims=True),
            {"example": rows(4, 2)},
            "treats its rows independently",
        ),
        (lambda x: x - x.mean(axis=0)[None], {"example": np.ones((1, 2))}, "rows independently"),
        (
            lambda x: jnp.where(x > 0.5, -1e9, x - x.mean(axis=0)[None]),
            {"example": rows(8, 2)},
            "rows independently",
        ),
        (lambda x, y: x + y, {"example": (rows(4, 2),) * 2}, r"lambda x: function\(\*x\)"),
        (lambda x: jnp.sort(x), {"example": rows(4, 2)}, "applies JAX's 'sort'"),
        (lambda x: x.sum(), {"example": rows(4, 2)}, "rows as its first axis"),
        (lambda x: jax.lax.complex(x, x), {"example": rows(4, 2)}, "'complex'"),
        (lambda x: x, {}, "example=x"),
        (lambda x: x, {"example": rows(3)}, r"as \(rows, features\)"),
        (gq.pure.LEN(REP, []), {}, "For a Linen or pure model"),
        (gq.linen.LEN(REP, []), {}, "For a Linen or pure model"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_nothing_is_lost(
    function, options, message, tmp_path
):
    (path := tmp_path / "old.onnx").write_bytes(b"kept")
    with pytest.raises(gq.InputError, match=message):
        gq.export(function, path, **options)
    assert path.read_bytes() == b"kept"


@pytest.mark.costly
def test_the_command_exports_every_kind_of_run(tmp_path):
    x = np.random.default_rng(0).normal(3, 2, (80, 2))
    config = {
        "symmetry": {"group": "S2"},
        "model": {"width": 3, "depth": 2, "activation": "gelu"},
        "train": {"steps": 5, "check_symmetry": False},
        "sweep": {"kind": ["averaged", "residual"]},
    }
    out, path = str(tmp_path / "out"), str(tmp_path / "model.onnx")
    results = gq.run_sweep(config, out, (x, x.prod(axis=1)), report=False, progress=False)
    for name in results["run"]:
        with pytest.raises(SystemExit, match="^0$"):
            main(["export", out, "--out", path, "--run", name])
        predictor = gq.load(out, name)
        oracles.assert_close(run(path, x=x.astype(np.float32))[0], predictor(x), 1e-5)
    notes = {note.key: json.loads(note.value) for note in onnx.load(path).metadata_props}
    assert notes["inputs"] == predictor.features


@pytest.mark.costly
def test_masks_that_are_read_from_the_input_are_translated(tmp_path):
    attention = built(lambda rngs: gq.nn.MultiHeadAttention(REP, 1, rngs=rngs))
    sets = built(lambda rngs: gq.nn.SetLinear(5, 2, rngs=rngs))

    def model(x):
        real = x[..., 0] > -0.5
        return sets(attention(x, mask=real[:, None, None]), real)

    gq.export(model, tmp_path / "masked.onnx", example=(x := rows(6, 3, 5)))
    oracles.assert_close(run(tmp_path / "masked.onnx", x=x)[0], jax.jit(model)(x), 1e-5)
