"""Complex values, wide integers and infinite logits keep their meaning under every solver."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import optimize, special

import gequiv as gq
from tests.train.cases import X, Y, assert_same_fit, averaged

SOLVERS = {
    "adam": {"steps": 600, "learning_rate": 0.1},
    "lbfgs": {"steps": 60},
    "lm": {"steps": 20},
}
Z, TARGETS = (X + 1j * X[::-1]).astype(np.complex64), (Y - 2j * X[:, :1]).astype(np.complex64)


def linear(outputs=1, **options):
    return nnx.Linear(3, outputs, use_bias=False, **options, rngs=nnx.Rngs(0))


@pytest.fixture(autouse=True)
def usual_promotion():
    with jax.numpy_dtype_promotion("standard"):
        yield


@pytest.mark.costly
@pytest.mark.parametrize("solver", SOLVERS)
def test_complex_data_give_the_least_squares_solution(solver):
    result = gq.fit(linear(), Z, TARGETS, optimizer=solver, **SOLVERS[solver])
    wanted = np.linalg.lstsq(*(np.vstack([side.real, side.imag]) for side in (Z, TARGETS)))[0]
    np.testing.assert_allclose(result.model.kernel[...], wanted, atol=1e-3)
    error = np.mean(np.abs(Z @ wanted - TARGETS) ** 2)
    assert result.history["train_loss"][-1] == pytest.approx(error, rel=1e-4)


@pytest.mark.costly
@pytest.mark.parametrize("solver", ["adam", "lm"])
def test_an_imaginary_part_out_of_a_nets_reach_stays_in_its_loss(solver):
    real, shifted = (gq.fit(averaged(), X, y, optimizer=solver, steps=2) for y in (Y, Y + 1j))
    np.testing.assert_allclose(shifted.history["train_loss"], real.history["train_loss"] + 1, 1e-5)


def test_complex_parameters_go_downhill():
    def loss(o, y):
        return jnp.square(jnp.abs(o - y))

    result = gq.fit(linear(param_dtype=jnp.complex64), Z, TARGETS, loss=loss, **SOLVERS["adam"])
    np.testing.assert_allclose(result.model.kernel[...], np.linalg.lstsq(Z, TARGETS)[0], atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "options", "message"),
    [
        (jnp.complex64, {"optimizer": "lm"}, "trains real parameters"),
        (jnp.complex64, {"optimizer": "lbfgs"}, "trains real parameters"),
        (jnp.float32, {"loss": lambda o, y: (o - y) ** 2}, "loss must be real"),
        (jnp.float32, {"sample_weight": Z[:, 0]}, "sample_weight is complex"),
    ],
)
def test_what_has_no_meaning_for_complex_values_is_refused(dtype, options, message):
    with pytest.raises(gq.InputError, match=message):
        gq.fit(linear(param_dtype=dtype), Z, TARGETS, **options)


WIDE = np.random.default_rng(0).integers(2**32, 2**33, X.shape)


@pytest.mark.costly
@pytest.mark.parametrize("solver", ["adam", "lm"])
def test_wide_integers_train_as_the_same_floats(solver):
    def fit(x):
        return gq.fit(linear(), x, x[:, :1], optimizer=solver, steps=2, validation=(x, x[:, :1]))

    assert_same_fit(fit(WIDE), fit(WIDE.astype(float)))


def test_wide_integers_that_are_read_late_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", WIDE)
    records = [(row, Y[0]) for row in WIDE]
    for x, y in ((np.load(tmp_path / "x.npy", mmap_mode="r"), Y), (records, None)):
        with pytest.raises(gq.InputError, match="do not fit in JAX's int32"):
            gq.fit(linear(), x, y, batch_size=8, steps=2)


def test_a_wide_label_does_not_wrap_into_a_class():
    with pytest.raises(gq.InputError, match="label"):
        gq.fit(linear(3), X, np.full(len(X), 2**32 + 1), loss="cross_entropy")


class Masked(nnx.Module):
    def __init__(self):
        self.linear = linear(3)

    def __call__(self, x):
        return jnp.where(x["legal"], self.linear(x["board"]), -jnp.inf)


RNG = np.random.default_rng(1)
LEGAL = RNG.integers(0, 3, (len(X), 1)) != np.arange(3)
MOVES = np.where(LEGAL, X + RNG.gumbel(size=X.shape), -np.inf).argmax(axis=1)


@pytest.mark.costly
@pytest.mark.parametrize("solver", SOLVERS)
def test_masked_logits_reach_the_likeliest_weights(solver):
    def entropy(kernel):
        logits = np.where(LEGAL, X @ kernel.reshape(3, 3), -np.inf)
        return -special.log_softmax(logits, axis=1)[np.arange(len(X)), MOVES].mean()

    x, options = {"board": X, "legal": LEGAL}, SOLVERS[solver] | {"optimizer": solver}
    result = gq.fit(Masked(), x, MOVES, loss="cross_entropy", **options)
    least = optimize.minimize(entropy, np.zeros(9)).fun
    assert entropy(np.asarray(result.model.linear.kernel[...])) == pytest.approx(least, rel=1e-4)
    assert result.history["train_loss"][-1] == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_label_that_is_masked_out_is_no_success(solver):
    x = {"board": X, "legal": ~LEGAL}
    with pytest.warns(UserWarning, match="infinite or NaN"):
        result = gq.fit(Masked(), x, MOVES, loss="cross_entropy", optimizer=solver, steps=3)
    assert result.status == "diverged"


@pytest.mark.costly
@pytest.mark.parametrize("solver", ["lbfgs", "lm"])
def test_a_gradient_of_nan_is_not_taken_for_convergence(solver):
    model = nnx.Sequential(linear(), lambda o: jnp.where(o > 0, jnp.sqrt(o), 0))
    with pytest.warns(UserWarning, match="infinite or NaN"):
        assert gq.fit(model, X, Y, optimizer=solver, steps=3).status == "diverged"
