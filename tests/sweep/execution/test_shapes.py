"""Images, sets and token ids keep their form through a sweep, `load` and the exports."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.config.reading import read_config
from gequiv.datasets import dataset
from gequiv.datasets.columns.layout import RowLayout
from gequiv.sweep.planning.plan import plan

RNG = np.random.default_rng(0)
IMAGES = RNG.normal([5, -300], [1, 40], size=(60, 4, 3, 2))
MAPS = np.stack([IMAGES[..., 0] ** 2, IMAGES[..., 1] / 9, IMAGES.sum(axis=-1)], axis=-1)
TOKENS = RNG.integers(900, 1007, size=(60, 3))
SPLIT = {"split": "tail", "test": 10, "validation": 10}


def convolution(rep_in, rep_out, run, rngs):
    assert (run.input_shape, run.output_shape) == ((4, 3, 2), (4, 3, 3))
    return nnx.Conv(2, 3, (3, 3), rngs=rngs)


def flat(rep_in, rep_out, run, rngs):
    return nnx.Linear(rep_in.dim, rep_out.dim, rngs=rngs)


def flattening(*given):
    return nnx.Sequential(lambda x: x.reshape(len(x), -1), flat(*given))


def embedding(rep_in, rep_out, run, rngs):
    return nnx.Sequential(nnx.Embed(1007, 1, dtype=run.dtype, rngs=rngs), lambda x: x.sum(axis=1))


MODELS = {model.__name__: model for model in (convolution, flat, flattening, embedding)}


def tables(kind, data=(), **train):
    model = {"kind": kind, "width": 4}
    return {"data": SPLIT | dict(data), "model": model, "train": {"steps": 5} | train}


def trained(folder, config, data):
    results = gq.run_sweep(config, folder, data, models=MODELS, report=False, progress=False)
    assert set(results["status"]) == {"done"}
    return gq.load(folder, models=MODELS)


@pytest.fixture(scope="module", params=["convolution", "plain"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    trained(folder, tables(request.param), (IMAGES, MAPS))
    return folder


@pytest.mark.costly
def test_a_convolution_trains_as_fit_would_on_standardised_channels(tmp_path):
    predict = trained(tmp_path, tables("convolution"), (IMAGES, MAPS))
    means, deviations = (
        [statistic(side[:40], axis=(0, 1, 2)) for side in (IMAGES, MAPS)]
        for statistic in (np.mean, np.std)
    )
    x, y = (np.float32((side - means[i]) / deviations[i]) for i, side in enumerate((IMAGES, MAPS)))
    wanted = gq.fit(nnx.Conv(2, 3, (3, 3), rngs=nnx.Rngs(0)), x[:40], y[:40], steps=5).model(x)
    np.testing.assert_allclose(predict.model(x), wanted, atol=1e-5)
    np.testing.assert_allclose((predict(IMAGES) - means[1]) / deviations[1], wanted, atol=1e-5)


@pytest.mark.costly
def test_a_loaded_run_takes_and_gives_the_shapes(folder):
    predict = gq.load(folder, models=MODELS)
    wanted = predict(IMAGES[:6].reshape(6, -1))
    assert wanted.shape == (6, 36)
    forms = {
        "rows": predict(IMAGES[:6]),
        "nested": predict(IMAGES[:6].reshape(2, 3, 4, 3, 2)),
        "one by one": np.stack([predict(image) for image in IMAGES[:6]]),
        "named": predict({"x": IMAGES[:6]}),
        "traced": jax.jit(predict)(jnp.asarray(IMAGES[:6])),
        "table": predict.predict(IMAGES[:6]).to_numpy(),
    }
    for name, got in forms.items():
        np.testing.assert_allclose(got.reshape(wanted.shape), wanted, atol=1e-3, err_msg=name)
    assert forms["nested"].shape == (2, 3, 4, 3, 3)
    assert predict(IMAGES[:0]).shape == (0, 4, 3, 3)
    with pytest.raises(gq.InputError, match=r"takes \(\.\.\., 4, 3, 2\) or \(\.\.\., 24\)"):
        predict(IMAGES.transpose(0, 3, 1, 2))


@pytest.mark.costly
def test_exports_take_and_give_the_shapes(folder, tmp_path):
    x, wanted = np.float32(IMAGES[:5]), gq.load(folder, models=MODELS)(IMAGES[:5])
    gq.export(folder, tmp_path / "f.jax", dtype="float32", models=MODELS)
    function = jax.export.deserialize(bytearray((tmp_path / "f.jax").read_bytes()))
    np.testing.assert_allclose(function.call(x), wanted, atol=1e-3)
    runtime = pytest.importorskip("onnxruntime")
    gq.export(folder, tmp_path / "f.onnx", models=MODELS)
    (got,) = runtime.InferenceSession(tmp_path / "f.onnx").run(None, {"x": x})
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.costly
def test_built_in_kinds_scale_each_feature_and_are_compared_by_channel(tmp_path):
    sizes = np.array([1, 1e3, 1e-3, 1])[:, None, None]
    x, y = IMAGES * sizes, MAPS * sizes
    both = tables("plain") | {"sweep": {"kind": ["plain", "convolution"]}}
    results = gq.run_sweep(both, tmp_path, (x, y), models=MODELS, report=False)
    for run in results.itertuples():
        predict = gq.load(tmp_path, run.run, models=MODELS)
        errors = (predict(x[40:50]) - y[40:50]) / y[:40].std(axis=(0, 1, 2))
        assert run.val_loss == pytest.approx(np.mean(errors**2), rel=1e-4)
    scale = gq.load(tmp_path, results["run"][0]).scaling.x_scale
    np.testing.assert_allclose(scale, x[:40].std(axis=0).ravel())


def test_weights_to_start_from_refuse_another_shape(folder):
    config = read_config(tables("plain", init_from=str(folder)))
    with pytest.raises(gq.InputError, match=r"shape \(3, 4, 2\), and the earlier runs' had \(4, 3"):
        plan(config, (IMAGES.transpose(0, 2, 1, 3), MAPS), MODELS)


def test_a_model_of_flat_rows_is_told_the_fix():
    with pytest.raises(gq.InputError, match=r"flat rows of 24 .* \(4, 3, 2\).*x.reshape"):
        plan(read_config(tables("flat")), (IMAGES, MAPS), MODELS)
    assert plan(read_config(tables("flattening")), (IMAGES, MAPS), MODELS).trials


@pytest.mark.parametrize(
    ("arrays", "data", "wanted"),
    [
        ({"x": IMAGES}, {}, RowLayout((4, 3, 2))),
        ({"x": IMAGES}, {"ignore": ["x[5]"]}, RowLayout()),
        ({"x": IMAGES, "t": TOKENS}, {"scale": "none"}, RowLayout()),
        ({"x": IMAGES, "t": TOKENS}, {"inputs": ["X"]}, RowLayout((4, 3, 2))),
        ({"x": np.where(IMAGES > 5, "a", "b")}, {"scale": "none"}, RowLayout()),
        ({"t": TOKENS}, {"scale": "none"}, RowLayout(has_ids=True)),
        ({"t": TOKENS}, {"scale": "standard"}, RowLayout()),
        ({"t": TOKENS + 2**24}, {"scale": "none"}, RowLayout()),
    ],
)
def test_only_one_whole_array_of_numbers_has_a_shape(arrays, data, wanted):
    sweep = plan(read_config(tables("plain", data)), arrays | {"y": MAPS[:, 0, 0, 0]})
    assert sweep.dataset.schema.layout == wanted


@pytest.mark.costly
def test_a_directory_begun_flat_stays_flat_and_so_does_one_that_starts_from_it(
    tmp_path, monkeypatch
):
    config, data = tables("flat") | {"sweep": {"seed": [0]}}, (IMAGES, MAPS)
    with monkeypatch.context() as patch:
        patch.setattr(dataset, "with_layout", lambda coded, *_: coded)
        trained(tmp_path / "old", config, data)
    config["sweep"]["seed"].append(1)
    resumed = trained(tmp_path / "old", config, data)
    trained(tmp_path / "2d", config, (IMAGES.reshape(60, -1), MAPS.reshape(60, -1)))
    assert len({(tmp_path / name / "results.csv").read_text() for name in ("old", "2d")}) == 1
    assert "shape" not in str(json.loads((tmp_path / "old/manifest.json").read_text())["data"])
    started = trained(tmp_path / "new", tables("flat", init_from=str(tmp_path / "old")), data)
    assert (
        resumed(IMAGES.reshape(60, -1)).shape == started(IMAGES.reshape(60, -1)).shape == (60, 36)
    )


@pytest.mark.costly
def test_token_ids_reach_an_embedding_as_integers(tmp_path):
    y = (TOKENS - 950).sum(axis=1) / 50
    predict = trained(tmp_path, tables("embedding", {"scale": "none"}), (TOKENS, y))
    net = nnx.Sequential(nnx.Embed(1007, 1, rngs=nnx.Rngs(0)), lambda x: x.sum(axis=1))
    wanted = gq.fit(net, TOKENS[:40], y[:40], steps=5).model(TOKENS)
    np.testing.assert_allclose(predict(TOKENS), wanted, atol=1e-5)
    np.testing.assert_allclose(predict(jnp.asarray(TOKENS)), wanted, atol=1e-5)
    for wrong in (-TOKENS, TOKENS + 0.4):
        with pytest.raises(gq.InputError, match="token ids"):
            predict(wrong)
    gq.export(tmp_path, tmp_path / "f.jax", models=MODELS)
    function = jax.export.deserialize(bytearray((tmp_path / "f.jax").read_bytes()))
    np.testing.assert_allclose(function.call(np.float32(TOKENS)), wanted, atol=1e-5)
    runtime = pytest.importorskip("onnxruntime")
    gq.export(tmp_path, tmp_path / "f.onnx", models=MODELS)
    (got,) = runtime.InferenceSession(tmp_path / "f.onnx").run(None, {"x": np.float32(TOKENS)})
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_model_that_takes_floats_gets_whole_numbers_as_floats():
    seen = set()

    def noting(*given):
        return nnx.Sequential(lambda x: seen.add(x.dtype.name) or x, flat(*given))

    plan(
        read_config(tables("noting", {"scale": "none"})), (TOKENS, TOKENS[:, 0]), {"noting": noting}
    )
    assert seen == {"float32"}
