import pickle
import re
import tracemalloc
from dataclasses import fields
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import nnx
from flax.core import freeze

import gequiv as gq
from tests import oracles

PAIR = gq.groups.symmetric(2).natural()
KEY, X = jax.random.key(0), np.array([[1.0, 3.0]])
LINEAR = gq.pure.LENLinear(PAIR, PAIR)
LAYERS = [
    LINEAR,
    gq.pure.GroupAveragedMLP(PAIR, 3, PAIR),
    gq.pure.LEN(PAIR, [PAIR], PAIR),
    gq.pure.LayerNorm(PAIR),
    gq.pure.RMSNorm(PAIR),
    gq.pure.Normalizer(PAIR),
    gq.pure.Symmetrize(LINEAR, PAIR, PAIR),
]


def spoiled(params):
    """Each way to get one entry wrong, with the name that the refusal must give."""
    if "layers" in params:
        first, second = params["layers"]
        yield "layers", {"layers": [first]}
        yield from ((name, {"layers": [first, bad]}) for name, bad in spoiled(second))
        return
    yield "other", params | {"other": np.ones(1)}
    for name, value in params.items():
        rest = {key: array for key, array in params.items() if key != name}
        yield name, rest
        yield f"{name}_", rest | {f"{name}_": value}
        yield name, rest | {name: value[None]}


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
def test_every_method_names_a_missing_unknown_or_misshapen_parameter(layer):
    first = layer.init() if isinstance(layer, gq.pure.Normalizer) else layer.init(KEY)
    methods = {"apply": [X], "update": [X], "risk": [X, X], "path_norm": [], "to_dense": []}
    for name, params in spoiled(first):
        for method in filter(lambda method: hasattr(layer, method), methods):
            with pytest.raises(gq.InputError, match=rf"\['{name}'\] is"):
                getattr(layer, method)(params, *methods[method])


@pytest.mark.parametrize(
    "layer",
    [*LAYERS, gq.pure.Conv(PAIR, PAIR, PAIR, 3), gq.pure.Dropout(PAIR, 0.5)],
    ids=lambda layer: type(layer).__name__,
)
def test_a_pickle_holds_a_layers_fields_and_no_cache(layer):
    opened = pickle.loads(pickle.dumps(layer))
    assert set(vars(opened)) <= {field.name for field in fields(layer)}
    assert opened == layer


def test_a_renamed_or_unused_bias_is_never_dropped():
    params = LINEAR.init(KEY)
    renamed = {"kernel": params["kernel"], "b": params["bias"]}
    with pytest.raises(gq.InputError, match=r"\['b'\] is unknown and .*\['bias'\] is missing"):
        LINEAR.apply(renamed, X)
    with pytest.raises(gq.InputError, match=r"\['b'\] is unknown"):
        gq.linen.LENLinear(PAIR, PAIR).apply({"params": renamed}, X)
    with pytest.raises(gq.InputError, match=r"\['bias'\] is unknown"):
        gq.linen.LENLinear(PAIR, PAIR, use_bias=False).apply({"params": params}, X)
    with pytest.raises(gq.InputError, match=r"\['layers_2'\] is unknown"):
        gq.linen.LEN(PAIR, [PAIR], PAIR).apply(
            {"params": {f"layers_{i}": params for i in range(3)}}, X
        )


def test_linen_never_starts_misnamed_statistics_afresh():
    norm = gq.linen.Normalizer(PAIR)
    stats = norm.init(KEY, X)["batch_stats"]
    stats["average"] = stats.pop("mean")
    with pytest.raises(gq.InputError, match=r"\['average'\] is unknown"):
        norm.apply({"batch_stats": stats}, X, method="update", mutable="batch_stats")


def test_any_container_of_the_right_names_will_do():
    net = gq.nn.GroupAveragedMLP(PAIR, 3, rngs=nnx.Rngs(0))
    for params in (freeze(net.params), nnx.state(net), net.params | {"bias": None}):
        np.testing.assert_array_equal(net.pure.apply(params, X), net(X))
    deep = gq.nn.LEN(PAIR, [PAIR], rngs=nnx.Rngs(0))
    layers = tuple(deep.params["layers"])
    np.testing.assert_array_equal(deep.pure.apply({"layers": layers}, X), deep(X))


@pytest.mark.parametrize("weight", [2, 2**32])
def test_integer_parameters_are_turned_like_floats(weight):
    turn = gq.groups.plane_rotations(3)
    params = {"w": np.array([[weight, 1]]), "b": np.array([1]), "a": np.array([[3, -2]])}
    wanted = oracles.averaged_net(*params.values(), X, turn, turn, lambda z: np.maximum(z, 0))
    oracles.assert_close(gq.pure.GroupAveragedMLP(turn, 1, turn).apply(params, X), wanted, 1e-5)


def test_describing_a_huge_layer_allocates_none_of_its_weights():
    wide = 4000 * PAIR + PAIR.group.trivial()
    tracemalloc.start()
    try:
        weights = gq.pure.LENLinear(wide, wide).parameter_specs()["kernel"].shape[0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < weights == 2 * 4000**2 + 2 * 4000 + 1


def test_further_arguments_stay_or_move_as_rep_in_describes_them():
    c = np.array([[10.0, 20.0]])
    apart = gq.nn.Symmetrize(lambda x, c: x[..., 0] * c[..., 0], (PAIR, None))
    joined = gq.nn.Symmetrize(lambda both: both[..., 0] * both[..., 2], PAIR + PAIR)
    assert apart(X, c) == (1 * 10 + 3 * 10) / 2
    assert joined(np.hstack([X, c])) == (1 * 10 + 3 * 20) / 2
    assert gq.nn.Symmetrize(apart.module, (PAIR, PAIR))(X, c) == joined(np.hstack([X, c]))


def test_an_average_of_an_average():
    flips = gq.Rep.from_permutations([[0, 1]], signs=[[-1, -1]])
    plain = gq.pure.GroupAveragedMLP(gq.groups.cyclic(1).trivial(2), 3, activation="silu")
    twice = gq.pure.Symmetrize(gq.pure.Symmetrize(plain, PAIR), flips)
    params = twice.init(KEY)
    images = np.concatenate([X, -X, X[:, ::-1], -X[:, ::-1]])
    oracles.assert_close(twice.apply(params, X)[0], plain.apply(params, images).mean(0), 1e-5)
    with pytest.raises(gq.InputError, match="Flax front"):
        gq.nn.Symmetrize(twice, PAIR)


def test_the_manuals_haiku_module_gives_the_pure_layers_outputs_and_gradients():
    hk = pytest.importorskip("haiku")
    manual = (Path(__file__).parents[2] / "docs" / "layers.md").read_text()
    (example,) = re.findall(r"<!-- file: in_haiku.py -->\n```python\n(.*?)```", manual, re.S)
    exec(example, names := {"__name__": "in_haiku"})
    layer = gq.pure.LEN(PAIR, [2 * PAIR], PAIR, "tanh")
    model = hk.without_apply_rng(hk.transform(lambda x: names["Equivariant"](layer)(x)))
    first, other = (model.init(jax.random.key(seed), X)["equivariant"] for seed in (0, 1))
    assert (first["layers_0_kernel"] != other["layers_0_kernel"]).all()
    held = oracles.random_like(first, np.random.default_rng(0))
    layers = [{name: held[f"layers_{i}_{name}"] for name in ("kernel", "bias")} for i in (0, 1)]
    got, wanted = (
        jax.jit(jax.value_and_grad(lambda p, apply=apply: apply(p, X).prod()))(params)
        for apply, params in (
            (model.apply, {"equivariant": held}),
            (layer.apply, {"layers": layers}),
        )
    )
    oracles.assert_close(got, wanted, 1e-6)
