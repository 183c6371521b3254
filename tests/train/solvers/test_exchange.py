"""What `optimizer="exchange"` promises, measured by `gq.risk`, which shares no code with it."""

from functools import cache
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.train.solvers.exchange.ridge import Ridge
from tests import oracles
from tests.train import cases
from tests.train.shallow_nets import NETS, POINTS, REGULAR, S3, rows_for

slow = pytest.mark.slow
jitted_risk = nnx.jit(gq.risk, static_argnames="penalty")


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "short orbits to vectors",
        *(
            pytest.param(name, marks=slow)
            for name in ("no group", "skewed", "short orbits", "no bias")
        ),
    ],
)
def test_the_output_weights_are_optimal_and_adam_does_no_better(name):
    model = NETS[name]()
    x, y, weights = rows_for(model, 50)
    repeated = [np.repeat(side, weights.astype(int), axis=0) for side in (x, y)]
    options = {"sample_weight": weights, "penalty": 1e-4}
    result = gq.fit(model, x, y, optimizer="exchange", steps=600, **options)
    risk = jax.jit(
        jax.value_and_grad(lambda params: model.pure.risk(params, *repeated, penalty=1e-4))
    )
    value, slope = jax.device_get(risk(result.model.params))
    last = slope["a"] if "a" in slope else slope["layers"][1]
    sizes = result.model.params["a"] if "a" in slope else result.model.params["layers"][1]
    for gradient, size in zip(*map(jax.tree.leaves, (last, sizes)), strict=True):
        assert np.abs(gradient * size).max() < 1e-6 * value
    oracles.assert_close(
        result.history["train_loss"][-1], jitted_risk(result.model, *repeated), 1e-8
    )
    assert value < 1.01 * risk(gq.fit(model, x, y, optimizer="adam", **options).model.params)[0]


@pytest.mark.usefixtures("x64")
def test_each_added_unit_is_the_best_given_those_before_it():
    rng = np.random.default_rng(0)
    units = np.tile(rng.normal(size=(40, 4)), 2) + 0.2 * rng.normal(size=(40, 8))  # near twins
    y, chosen = units[:, :4] @ [1, 4, 2, 1], [0]

    def error(extra):
        return np.linalg.lstsq(units[:, [*chosen, extra]], y)[1].item()

    for _ in range(3):
        chosen.append(min({*range(8)} - {*chosen}, key=error))
    ridge = Ridge((units.T @ units).reshape(8, 1, 8, 1), (y @ units).reshape(8, 1, 1))
    added = jax.jit(Ridge.additions, static_argnums=3)(ridge, np.ones(1, bool), 3, 3)
    assert (added + 1).tolist() == chosen[1:]


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
def test_it_does_as_well_as_trying_every_set_of_kinks():
    line, x = gq.groups.cyclic(1).trivial(), np.linspace(-1, 1, 80)[:, None]
    y, kinks = np.sin(7 * x) * np.exp(x), np.linspace(-1.1, 1.1, 34)
    features = np.hstack([np.maximum(x - kinks, 0), np.maximum(kinks - x, 0)])
    sets = np.array(list(combinations(range(features.shape[1]), 3)))
    gram, moments = features.T @ features + 1e-9 * np.eye(68), features.T @ y
    best = np.linalg.solve(gram[sets[..., None], sets[:, None]], moments[sets])
    least = (np.square(y).sum() - (best * moments[sets]).sum(axis=(1, 2)).max()) / len(x)
    for seed in range(3):
        model = gq.nn.GroupAveragedMLP(line, 3, param_dtype=float, rngs=nnx.Rngs(seed))
        assert gq.risk(gq.fit(model, x, y, optimizer="exchange", seed=seed).model, x, y) < least


@slow
@pytest.mark.usefixtures("x64")
def test_it_resolves_fine_features_about_as_well_as_kinks_placed_by_their_formula():
    """Evenly spaced kinks are the best for a parabola, which here fills six narrow caps."""
    rng, edge = np.random.default_rng(0), np.cos(np.pi / 6)
    x = rng.uniform(-1, 1, (2000, 2))
    x = x[np.square(x).sum(axis=1) <= 1]
    along = x @ np.array([oracles.rotation(n * np.pi / 3)[0] for n in range(6)]).T
    y = np.square(np.maximum(along - edge, 0)).mean(axis=1)
    kinks = edge + (1 - edge) * (np.arange(16) + 0.5) / 16
    features = np.maximum(along[..., None] - kinks, 0).mean(axis=1)
    placed = np.linalg.lstsq(features, y)[1][0] / len(x)
    turns = gq.groups.plane_rotations(6)
    model = gq.nn.GroupAveragedMLP(turns, 16, param_dtype=float, rngs=nnx.Rngs(0))
    assert gq.risk(gq.fit(model, x, y, optimizer="exchange").model, x, y) < 2.5 * placed


@pytest.mark.costly
def test_a_narrow_net_reaches_the_published_objective_from_every_seed():
    """The prototype's median on this problem, which is W6's first, is 2.59e-3."""
    rng = np.random.RandomState(260)
    x = rng.uniform(-1, 1, (5120, 2))
    x = x[np.square(x).sum(axis=1) <= 1][:256]
    waves = np.array([oracles.rotation(n * np.pi / 3)[:, 0] for n in range(3)])
    y = np.cos(6 * x @ waves.T).sum(axis=1) + 0.02 * rng.standard_normal(256)
    plane = gq.Rep.from_matrices([oracles.rotation(np.pi / 3), np.diag([1.0, -1])])
    ratios = []
    for seed in range(4):
        model = gq.nn.GroupAveragedMLP(plane, 4, rngs=nnx.Rngs(seed))
        model = gq.fit(model, x, y, optimizer="exchange", penalty=1e-8, seed=seed).model
        assert model.w[...].dtype == jnp.float32
        ratios.append(gq.risk(model, x, y, penalty=1e-8) / 2.59e-3)
    assert np.median(ratios) < 1.2
    assert max(ratios) < 2.5


@pytest.mark.costly
@pytest.mark.usefixtures("x64")
def test_the_polish_recovers_a_teacher_and_no_solver_spoils_one():
    teacher, student = (NETS["invariant"](rngs=nnx.Rngs(seed)) for seed in (1, 2))
    teacher.w[...] *= 4  # so that each unit bends within the data, and can be told from the rest
    x = rows_for(teacher, 80)[0]
    y = np.asarray(teacher(x))
    polished = gq.fit(student, x, y, optimizer="exchange+lm")
    assert gq.risk(polished.model, x, y) < 1e-18 * y.var()
    assert (np.diff(polished.history["train_loss"]) <= 0).all()
    for name in ("exchange", "exchange+lm"):
        kept = gq.fit(teacher, x, y, optimizer=name, steps=40).model
        oracles.assert_close(kept.params, teacher.params, 1e-12)


@slow
@pytest.mark.usefixtures("x64")
def test_the_inputs_units_do_not_matter():
    model = NETS["no group"]()
    x, y, _ = rows_for(model, 100)
    risks = [
        gq.risk(gq.fit(model, inputs, y, optimizer="exchange").model, inputs, y)
        for inputs in (x, x * [1e3, 1, 1e-3] + [0, 1e3, 0])
    ]
    assert risks[1] < 1.5 * risks[0] < 0.05 * y.var()


@cache
def risk_with_idle_column(values, penalty):
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] ** 2
    x[:, 2] = values(x[:, 2])
    model = gq.nn.GroupAveragedMLP(gq.groups.cyclic(1).trivial(3), 8, rngs=nnx.Rngs(0))
    model = gq.fit(model, x, y, optimizer="exchange", penalty=penalty).model
    return gq.risk(model, x, y, penalty=penalty)


@slow
@pytest.mark.parametrize(
    ("values", "penalty"),
    [(lambda v: 1e-6 * v, 1e-4), (lambda v: 1e-3 * v, 1e-4), (lambda v: 1 + 2.0**-23 * (v > 0), 0)],
    ids=["tiny", "small", "constant but for float32's rounding"],
)
def test_a_column_that_barely_varies_does_no_harm(values, penalty):
    assert risk_with_idle_column(values, penalty) < 1.3 * risk_with_idle_column(
        np.zeros_like, penalty
    )


@pytest.mark.costly
@pytest.mark.parametrize("optimizer", ["exchange", pytest.param("exchange+lm", marks=slow)])
def test_it_resumes_exactly(optimizer, tmp_path, sigterm_after):
    def fit(**more):
        options = {"optimizer": optimizer, "steps": 100, "penalty": 1e-6, "schedule": "constant"}
        return gq.fit(cases.averaged(), cases.X, cases.Y, **options, **more)

    cases.assert_resumes_exactly(fit, tmp_path, sigterm_after)


def layerwise(*hidden, **options):
    return gq.nn.LEN(POINTS, hidden, **options, rngs=nnx.Rngs(0))


def wide():
    return gq.nn.GroupAveragedMLP(POINTS, 5000, rngs=nnx.Rngs(0))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cases.dense, {}, "not a plain, averaged or layer-wise net.*'adam'"),
        (lambda: layerwise(REGULAR, REGULAR), {}, "one hidden layer.*'adam'"),
        (lambda: layerwise(POINTS + S3.sign(), activation="tanh"), {}, "than permute them.*'adam'"),
        (wide, {}, "5,000 output weights.*4,096.*'adam'"),
        (cases.averaged, {"loss": lambda out, y: jnp.abs(out - y)}, "'mse'.*'lbfgs' or 'adam'"),
        (cases.averaged, {"batch_size": 8}, "full batch"),
        (cases.averaged, {"learning_rate": 0.1}, "Leave out learning_rate"),
    ],
)
def test_what_it_cannot_take_is_refused_with_another_solver(model, options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(model(), cases.X, cases.Y, optimizer="exchange", **options)
