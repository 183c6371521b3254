"""Derivative targets in `fit`, against dense sums and solves on JAX's own Jacobians."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.flatten_util import ravel_pytree

import gequiv as gq
from gequiv.store.checkpoints.state import Weights
from gequiv.train.problem import jacobian
from gequiv.train.problem.batch import Batch
from gequiv.train.problem.derivatives import Derivatives
from gequiv.train.problem.job import Job
from gequiv.train.problem.models import NetworkModel
from gequiv.train.problem.objective import Objective
from gequiv.train.problem.problem import Mode, make_problem
from gequiv.train.solvers import SOLVERS
from tests import oracles
from tests.train import cases
from tests.train.cases import HELD_OUT, WEIGHTS, X, Y, averaged, dense
from tests.train.shallow_nets import NETS, POINTS, REGULAR, rows_for

slow = pytest.mark.slow
SLOPES, HELD_OUT_SLOPES = np.cos(X), np.cos(HELD_OUT[0])
WEIGHT = 0.7


def slopes_of(model, x):
    return jax.jit(jax.vmap(jax.jacfwd(lambda row: model(row[None])[0])))(x)


def deep():
    return gq.nn.LEN(POINTS, [REGULAR, POINTS], None, "tanh", param_dtype=float, rngs=nnx.Rngs(0))


def objective_of(model, rows, has_tangents):
    """An objective with row weights and padding, and the residuals that it must square."""
    (x, y, weight), net, rng = rows_for(model, rows), model.pure, np.random.default_rng(1)
    tangents = rng.normal(size=(rows, 2, x.shape[1])) if has_tangents else None
    targets = rng.normal(size=(*y.shape, 2 if has_tangents else x.shape[1]))
    derivatives = Derivatives.weighted([targets], WEIGHT, float)._replace(tangents=tangents)
    batch, used = Batch(x, y, weight, np.int32(rows - 1), derivatives), slice(rows - 1)
    problem = make_problem(
        NetworkModel(net),
        Weights(model.params),
        [batch],
        loss="mse",
        plus_one=True,
        penalised=False,
    )
    job = Job(
        batch,
        None,
        steps=0,
        patience=0,
        learning_rate=0,
        weight_decay=0,
        penalty=None,
        seed=0,
        scales=jax.tree.map(lambda _: np.ones(()), model.params),
    )

    def residuals(params):
        slopes = slopes_of(lambda x: net.apply(params, x), x)
        slopes = slopes if tangents is None else slopes @ tangents.swapaxes(1, 2)
        shares = np.sqrt(weight / (rows - 1))
        values = (net.apply(params, x) - y) * shares[:, None] / y[0].size ** 0.5
        along = (slopes - targets) * shares[:, None, None] * (WEIGHT / targets[0].size) ** 0.5
        return jnp.append(values[used], along[used])

    return Objective(problem, job, (), batch, Mode()), residuals


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    ("name", "rows", "has_tangents"),
    [
        ("invariant", 20, True),
        ("skewed", 3, False),
        pytest.param("no group", 20, False, marks=slow),
        pytest.param("short orbits to vectors", 20, True, marks=slow),
        pytest.param("deep", 20, True, marks=slow),
    ],
)
def test_the_gauss_newton_model_is_that_of_all_residuals(name, rows, has_tangents, monkeypatch):
    monkeypatch.setattr(jacobian, "CPU_RESIDUALS", 24)
    model = deep() if name == "deep" else NETS[name]()
    objective, residuals = objective_of(model, rows, has_tangents)
    flat, unravel = ravel_pytree(model.params)

    @jax.jit
    def both(params):
        value, quadratic = objective.quadratic(params)
        wanted = residuals(params), jax.jacfwd(lambda at: residuals(unravel(at)))(flat)
        return (value, objective.trial(params), objective(params)), quadratic.move(0.1), wanted

    values, move, (r, root) = jax.device_get(both(model.params))
    np.testing.assert_allclose(values, r @ r, rtol=1e-12)
    wanted = np.linalg.solve(2 * root.T @ root + 0.1 * np.eye(len(flat)), -2 * root.T @ r)
    oracles.assert_close(move, wanted, 1e-9)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", ["no group", pytest.param("skewed", marks=slow)])
def test_the_exchange_solves_the_least_squares_of_both_terms(name):
    model = NETS[name]()
    (objective, residuals), params = objective_of(model, 20, True), model.params
    regression, a = objective.regression(), params["a"]
    units = regression.form.units(params)

    @jax.jit
    def both():
        def at(a):
            return residuals(params | {"a": a})

        loss = jax.value_and_grad(lambda tree: jnp.square(residuals(tree)).sum())(params)
        got = regression.equations(units.inner), regression.slope(units)
        return *got, jax.jacfwd(at)(a).reshape(-1, a.size), at(0 * a), loss

    equations, got, design, offset, (loss, slope) = jax.device_get(both())
    size = equations.moments[..., 0].size
    solved = np.linalg.solve(
        equations.gram.reshape(size, size), equations.moments.reshape(size, -1)
    )
    oracles.assert_close(solved.ravel() * len(a), np.linalg.lstsq(design, -offset)[0], 1e-7)
    oracles.assert_close(got, (loss, np.column_stack([slope["w"], slope["b"]])), 1e-10)


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.usefixtures("on_cpu")
def test_a_step_of_levenberg_marquardt_needs_no_more_memory_for_more_rows():
    def temporaries(rows):
        model = gq.nn.GroupAveragedMLP(
            POINTS, 32, None, "silu", param_dtype=float, rngs=nnx.Rngs(0)
        )
        objective, _ = objective_of(model, rows, True)

        def quadratic(batch):
            return Objective(objective.problem, objective.job, (), batch, Mode()).quadratic(
                model.params
            )

        return (
            jax.jit(quadratic).lower(objective.batch).compile().memory_analysis().temp_size_in_bytes
        )

    assert temporaries(50_000) < 1.2 * temporaries(500)


@pytest.mark.costly
@pytest.mark.parametrize(
    "optimizer",
    [
        "adam",
        "lm",
        *(pytest.param(name, marks=slow) for name in ("lbfgs", "exchange", "exchange+lm")),
    ],
)
def test_every_solver_fits_what_only_the_gradients_tell(optimizer):
    """The values are all 0, at rows where the function crosses 0."""
    x = X - X.mean(axis=1, keepdims=True)
    net = gq.nn.GroupAveragedMLP(cases.REP, 6, activation="tanh", rngs=nnx.Rngs(0))
    steps = 300 if SOLVERS[optimizer].takes_minibatches else 40
    result = gq.fit(net, x, 0 * Y, gradients=np.ones_like(x), optimizer=optimizer, steps=steps)
    history = result.history
    assert np.abs(slopes_of(result.model, x) - 1).mean() < 0.1
    assert list(history) == ["step", "train_loss", "values", "gradients"]
    np.testing.assert_allclose(
        history["values"] + history["gradients"], history["train_loss"], 1e-4
    )


@pytest.mark.costly
@pytest.mark.parametrize("model", [averaged, dense])
@pytest.mark.usefixtures("full_products")
def test_the_terms_are_weighted_means_and_the_default_weight_balances_them(model):
    held_out = {"validation": (*HELD_OUT, WEIGHTS), "validation_gradients": HELD_OUT_SLOPES}
    result = gq.fit(model(), X, Y, gradients=SLOPES, sample_weight=WEIGHTS, steps=1, **held_out)

    def mean(values):
        return np.average(np.reshape(values, (60, -1)).mean(axis=1), weights=WEIGHTS)

    weight = mean((Y - mean(Y)) ** 2) / mean(SLOPES**2)
    errors = slopes_of(model(), X)[:, 0] - SLOPES
    held_out = slopes_of(result.model, HELD_OUT[0])[:, 0] - HELD_OUT_SLOPES
    assert result.gradient_weight == pytest.approx(weight)
    assert result.history["values"][0] == pytest.approx(mean((model()(X) - Y) ** 2), 1e-5)
    assert result.history["gradients"][0] == pytest.approx(weight * mean(errors**2), 1e-5)
    assert result.history["val_gradients"][0] == pytest.approx(weight * mean(held_out**2), 1e-5)


def test_a_weight_of_zero_is_a_fit_without_gradients():
    options = {"steps": 3, "validation": HELD_OUT}
    ignored = gq.fit(averaged(), X, Y, gradients=SLOPES, gradient_weight=0, **options)
    cases.assert_same_fit(ignored, gq.fit(averaged(), X, Y, **options))


class Pair(nnx.Module):
    def __init__(self):
        self.net = dense(3)

    def __call__(self, x):
        out = self.net(x["q"] * x["scale"][:, None] + x["kind"][:, None].astype(x["q"].dtype))
        return {"one": out[:, 0], "two": out[:, 1:]}


@pytest.mark.costly
def test_trees_have_the_layout_of_jacrev_and_a_loss_keeps_its_own_terms():
    x = {"q": X, "scale": Y[:, 0], "kind": WEIGHTS}
    y, events = {"one": Y[:, 0], "two": X[:, :2]}, []

    def of_row(q, scale, kind):
        out = Pair()({"q": q[None], "scale": scale[None], "kind": kind[None]})
        return jax.tree.map(lambda leaf: leaf[0], out)

    exact = jax.jit(jax.vmap(jax.jacrev(of_row, (0, 1))))(X, x["scale"], WEIGHTS)
    gradients = {
        k: {"q": q + 1, "scale": scale + 1, "kind": None} for k, (q, scale) in exact.items()
    }
    history = gq.fit(
        Pair(),
        x,
        y,
        loss=lambda out, y: {"first": (out["one"] - y["one"]) ** 2},
        gradients=gradients,
        gradient_weight=WEIGHT,
        validation=(x, y),
        callbacks=[events.append],
        steps=1,
    ).history
    assert history["gradients"][0] == pytest.approx(WEIGHT, 1e-5)  # every target is off by 1
    assert list(events[0].terms) == ["first", "val_first", "gradients"]
    assert history["val_loss"] == history["val_first"]


def test_labels_have_no_gradients():
    model = nnx.Sequential(nnx.Embed(4, 1, rngs=nnx.Rngs(0)))
    with pytest.raises(gq.InputError, match="give None for labels"):
        gq.fit(model, WEIGHTS, Y, gradients=Y)


@slow
def test_mapped_gradients_stream_and_resume_and_are_part_of_the_checkpoint(tmp_path, sigterm_after):
    def fit(gradients=SLOPES, **more):
        return gq.fit(averaged(), X, Y, gradients=gradients, batch_size=16, steps=40, **more)

    np.save(tmp_path / "g.npy", SLOPES)
    cases.assert_same_fit(fit(np.load(tmp_path / "g.npy", mmap_mode="r")), fit(), 1e-6)
    cases.assert_resumes_exactly(fit, tmp_path, sigterm_after)
    for change, name in [({"gradients": -SLOPES}, "data"), ({"gradient_weight": 2}, "gradient_w")]:
        with pytest.raises(gq.InputError, match=f"different `{name}"):
            fit(checkpoint_dir=tmp_path, **change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gradients": SLOPES[:, :2]}, r"row of gradients is \(2,\), and a row of x is \(3,\)"),
        ({"gradients": {"x": SLOPES}}, "structure and shapes of x"),
        ({"gradients": SLOPES[:50]}, "x has 60 rows, but gradients has 50"),
        ({"gradients": np.stack([SLOPES] * 2, 1)}, "has 1 output.* gradients are for 2"),
        ({"gradients": np.where(X[7, 1] == X, np.nan, X)}, "Row 7 of gradients holds NaN"),
        ({"gradients": SLOPES * 1j}, "for real x and y"),
        ({"gradients": SLOPES, "gradient_weight": -1}, "gradient_weight must be a finite"),
        ({"gradient_weight": 1}, "Pass gradients="),
        ({"gradients": SLOPES, "validation_gradients": SLOPES}, "Pass validation="),
        ({"gradients": SLOPES, "loss": lambda o, y: {"gradients": o - y}}, "Rename"),
    ],
)
def test_bad_gradients_are_refused(options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(averaged(), X, Y, **options)
