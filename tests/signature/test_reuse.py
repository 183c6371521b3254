"""A program serves every later call that computes the same, and no other."""

import gc
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import gequiv as gq
from gequiv.ops.two_layer import pallas
from gequiv.ops.two_layer.neurons import Neurons
from gequiv.signature import reuse
from gequiv.signature.fixed import is_fixed
from gequiv.signature.identities import MAX_CONSTANT, identity_of
from gequiv.signature.reuse import ReusedJit, forget_programs
from gequiv.train.solvers import SOLVERS, solver_for
from tests.sweep.configs import config
from tests.train.cases import REP, X, Y, assert_same_fit, averaged, dense, stateful

fit = partial(gq.fit, steps=5, progress=False)
run_sweep = partial(gq.run_sweep, report=False, progress=False)
ONES = np.ones(3, np.float32)
KEY_KINDS = "threefry2x32", "rbg"


@pytest.fixture
def work():
    """The names of the functions that JAX has "lowered" and "compiled"."""
    names = {"lowered": [], "compiled": []}
    kinds = {"jaxpr_to_mlir_module_duration": "lowered", "backend_compile_duration": "compiled"}

    def listener(event, _, **details):
        if kind := kinds.get(event.rpartition("/")[2]):
            names[kind].append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield names
    jax.monitoring.unregister_event_duration_listener(listener)


def forget(work):
    assert work["compiled"]
    for names in work.values():
        names.clear()


class Scaled(nnx.Module):
    """Its factors are a constant of its program, and no part of its state."""

    def __init__(self, factors):
        self.linear = nnx.Linear(3, 1, rngs=nnx.Rngs(0))
        self.scaled = lambda x: x * factors[None]

    def __call__(self, x):
        return self.linear(self.scaled(x))


@pytest.mark.costly
@pytest.mark.parametrize("optimizer", SOLVERS)
def test_a_second_fit_of_a_network_lowers_nothing(optimizer, work):
    def net(seed):
        rep = gq.groups.symmetric(3).natural()
        return gq.nn.GroupAveragedMLP(rep, 3, activation="silu", rngs=nnx.Rngs(seed))

    first, second = net(0), net(1)
    rate = {"learning_rate": 0.002} if SOLVERS[optimizer].has_learning_rate else {}
    other = partial(fit, second, 2 * X, -Y, optimizer=optimizer, penalty=0.1, seed=1, steps=7)
    fit(first, X, Y, optimizer=optimizer, penalty=1e-4)
    forget(work)
    reused = other(**rate)
    assert work == {"lowered": [], "compiled": []}
    if optimizer == "adam":
        forget_programs()
        assert_same_fit(reused, other(**rate))


@pytest.mark.costly
@pytest.mark.parametrize("model", [dense, stateful])
def test_a_second_fit_of_a_users_own_parts_compiles_nothing(model, work, tmp_path):
    def once(seed):
        own = {"optimizer": optax.sgd(0.01), "loss": lambda out, y: jnp.abs(out - y)}
        more = {"batch_size": 8, "seed": seed, "checkpoint_dir": tmp_path / str(seed)}
        fit(model(), X + seed, Y, validation=(X, Y), **own, **more)

    once(0)
    forget(work)
    once(1)
    assert work == {"lowered": [], "compiled": []}


@pytest.mark.costly
@pytest.mark.parametrize("kind", ["averaged", "len", "residual", "own"])
def test_a_second_sweep_compiles_nothing(kind, work, tmp_path):
    def own(rep_in, rep_out, run, rngs):
        return nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs)

    def once(seed):
        train = {"learning_rate": 0.01 / seed, "penalty": 0 if kind == "own" else 1e-4 * seed}
        settings = config({"seed": seed}, {"kind": kind}, train, seed=[seed, seed + 5])
        return run_sweep(settings, tmp_path / str(seed), models={"own": own})["test_mse"]

    first = once(1)
    forget(work)
    assert not np.isin(once(2), first).any()
    assert not work["compiled"]


def changed_array(box):
    return {"model": Scaled(np.float32([1, 2, box[0]]))}


def changed_activation(box):
    net = gq.nn.GroupAveragedMLP(REP, 3, activation=box[1], rngs=nnx.Rngs(0))
    return {"model": net}


def changed_loss(box):
    return {"model": averaged(), "loss": box[2]}


def changed_optimizer(box):
    return {"model": averaged(), "optimizer": box[3]}


def changed_layer(box):
    activation = "tanh" if box[0] == 1 else "silu"
    return {"model": gq.nn.GroupAveragedMLP(REP, 3, activation=activation, rngs=nnx.Rngs(0))}


def changed_group(box):
    rep = REP if box[0] == 1 else gq.Rep.from_permutations([[1, 2, 0]], signs=[[-1, -1, -1]])
    return {"model": gq.nn.GroupAveragedMLP(rep, 3, rngs=nnx.Rngs(0))}


@pytest.mark.costly
@pytest.mark.parametrize(
    "case",
    [
        changed_array,
        changed_activation,
        changed_loss,
        changed_optimizer,
        changed_layer,
        changed_group,
    ],
)
def test_a_fit_never_gets_the_program_of_another(case):
    """The functions are the same objects in both fits, and what they read is not."""
    box = [
        1,
        lambda x: jnp.tanh(box[0] * x),
        lambda out, y: jnp.abs(out - box[0] * y),
        optax.sgd(lambda _: 0.01 * box[0]),
    ]
    before = fit(x=X, y=Y, **case(box))
    box[0] = 2
    after = fit(x=X, y=Y, **case(box))
    assert after.history["train_loss"][-1] != before.history["train_loss"][-1]
    jax.clear_caches()
    assert_same_fit(after, fit(x=X, y=Y, **case(box)))


def test_no_data_weights_or_model_outlive_a_fit():
    def once():
        x, factors = X.copy(), np.float32([1, 2, 3])
        model = Scaled(factors)
        results = fit(model, x, Y), fit(net := averaged(), x, Y)
        held = x, factors, model, net, net.a[...], results[1].model.a[...]
        return [weakref.ref(value) for value in held]

    references = once()
    gc.collect()
    assert [reference() for reference in references] == [None] * 6
    assert not [array for array in jax.live_arrays() if array.shape == (1, *X.shape)]


def test_only_gequivs_own_frozen_values_are_fixed():
    class Subclass(gq.pure.GroupAveragedMLP):
        pass

    assert is_fixed((gq.pure.LEN(REP, [REP], REP, jnp.tanh), *SOLVERS.values()))
    for value in (
        gq.pure.GroupAveragedMLP(REP, 3, activation=lambda x: x),
        Subclass(REP, 3),
        solver_for(optax.sgd(0.1)),
        averaged(),
        ONES,
        [1],
    ):
        assert not is_fixed((1, value))


@pytest.mark.parametrize("size", [1, 1000, MAX_CONSTANT + 1])
def test_constants_that_differ_in_one_entry_make_two_programs(size):
    def last(value):
        table = np.arange(size, dtype=np.float32)
        table[-1] = value
        return ReusedJit(lambda at: jnp.asarray(table)[at])(np.int32(size - 1))

    assert [last(-1), last(-1 - 2**-23)] == [-1, np.float32(-1 - 2**-23)]


def test_a_large_constant_is_not_kept(work):
    table = np.arange(MAX_CONSTANT + 1, dtype=np.float32)
    for _ in range(2):
        ReusedJit(lambda at: jnp.asarray(table)[at])(np.int32(0))
    assert work["compiled"].count(work["compiled"][-1]) >= 2
    assert reuse._slot.cache_info().currsize == 0


def test_callbacks_and_references_are_each_functions_own():
    def called_back(value):
        like = jax.ShapeDtypeStruct((), np.float32)
        return ReusedJit(lambda x: x + jax.pure_callback(lambda: np.float32(value), like))(ONES)[0]

    def referred_to(value):
        reference = jax.new_ref(np.float32(value))
        return ReusedJit(lambda x: x + reference[...])(ONES)[0]

    assert [called_back(1), called_back(2), referred_to(3), referred_to(4)] == [2, 3, 4, 5]


def with_rule(value, x):
    function = jax.custom_vjp(jnp.sin)
    function.defvjp(lambda x: (jnp.sin(x), None), lambda _, slope: (value * slope,))
    return jax.value_and_grad(lambda x: function(x).sum())(x), function(x)


def recomputed(value, x):
    policy = jax.checkpoint_policies.save_only_these_names("none")
    return jax.grad(jax.checkpoint(lambda x: jnp.sin(value * x).sum(), policy=policy))(x)


def with_a_key(value, x):
    with jax.ensure_compile_time_eval():
        key = jax.random.key(value)
    return x + jax.random.normal(key)


def in_a_kernel(value, x):
    net = Neurons(jnp.ones((4, 16)), jnp.ones((1, 16)))
    forward = pallas.kernel(net, [jax.nn.relu, jnp.tanh][value - 1], interpret=True).forward
    return jax.grad(lambda net: forward(net, x[None]).sum())(net)


@pytest.mark.parametrize(
    "function",
    [
        with_rule,
        recomputed,
        in_a_kernel,
        lambda value, x: x * [0.0, -0.0][value - 1],
        lambda value, x: (x - 2 * x, 2 * x - x)[value - 1],
        lambda value, x: jnp.roll(x, value),
        lambda value, x: jax.lax.cond(x[0] > 0, lambda: x * value, lambda: x),
        lambda value, x: jax.lax.scan(lambda x, _: (x * x, None), x, length=value),
        lambda value, x: jnp.dot(x, x, precision=["default", "highest"][value - 1]),
        lambda value, x: jnp.linalg.solve(jnp.diag(x), x).at[value].set(0),
        lambda value, x: jax.random.normal(jax.random.key(0, impl=KEY_KINDS[value - 1])),
        with_a_key,
    ],
)
def test_two_traces_are_one_program_only_if_all_their_steps_agree(function):
    first, again, other = (
        identity_of(jax.jit(lambda x, value=value: function(value, x)).trace(ONES))
        for value in (1, 1, 2)
    )
    assert None not in (first, other)
    assert len({first, again}) == 1
    assert first != other


def test_arguments_and_results_keep_their_places():
    assert [ReusedJit(lambda *xs, at=at: -xs[at])(ONES, 2 * ONES)[0] for at in (0, 1)] == [-1, -2]
    assert [list(ReusedJit(lambda x, key=key: {key: x})(ONES)) for key in "ab"] == [["a"], ["b"]]


def test_a_program_follows_the_settings_of_jax():
    jitted = ReusedJit(lambda x: (x @ x, jnp.zeros(())))
    plain = jitted.compiled(ONES)
    with jax.enable_x64():
        assert jitted(ONES)[1].dtype == np.float64
    with jax.default_matmul_precision("highest"):
        assert jitted.compiled(ONES) is not plain
    assert jitted.compiled(ONES) is plain


def test_a_program_follows_the_device(two_devices):
    jitted = ReusedJit(jnp.negative)
    for device in jax.devices():
        assert jitted(jax.device_put(ONES, device)).devices() == {device}
        with jax.default_device(device):
            assert jitted(ONES).devices() == {device}


def test_the_oldest_programs_are_dropped():
    def program():
        return ReusedJit(jnp.negative).compiled(ONES)

    first = program()
    assert program() is first
    for number in range(reuse.MAX_PROGRAMS):
        reuse._slot(number, None)
    assert program() is not first
