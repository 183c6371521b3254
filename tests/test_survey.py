"""The survey of speed covers every layer, and compares like with like. Nothing here is timed."""

import importlib
from pathlib import Path

import jax
import pytest

import gequiv as gq


@pytest.fixture
def survey(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return importlib.import_module("benchmarks.survey")


def layers_named(survey, name):
    features = survey.layers.LAYERS | survey.grids.GRID_LAYERS
    return [feature for feature in features if feature.split(",")[0] == name]


def test_every_layer_has_a_row_for_each_interface_and_size(survey):
    names = {survey.name_of(*pair) for pair in survey.chosen(None)}
    for layer in gq.nn.__all__:
        assert layers_named(survey, layer), layer
        for feature in layers_named(survey, layer):
            for interface in ("pure, jit", "pure, gradient", "NNX, eager", "Linen, jit"):
                assert {f"{feature}/{interface}/{size}" for size in ("small", "large")} <= names


def test_the_seed_decides_the_sizes(survey):
    def sizes(seed):
        return survey.layers.LAYERS["RMSNorm"](survey.Draw(seed, "RMSNorm", "large")).sizes

    assert sizes(0) == sizes(0) != sizes(1)


@pytest.mark.costly
@pytest.mark.parametrize("layer", sorted(gq.nn.__all__, key=lambda name: name != "LayerNorm"))
def test_both_sides_agree_through_every_interface(survey, layer, full_products):
    # The hand-written sides broadcast and promote as users' code does.
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        for feature in layers_named(survey, layer):
            for interface in survey.interfaces.INTERFACES:
                survey.interfaces.checked_sides(interface, survey.Draw(0, feature, "small"))


@pytest.mark.costly
@pytest.mark.parametrize("model", ["Conv", "LEN, policy"])
def test_a_frozen_model_agrees_with_the_plain_one(survey, model, full_products):
    with jax.numpy_rank_promotion("allow"):
        survey.frozen.checked_sides(survey.Draw(0, model, "small"))


def test_sides_that_disagree_stop_the_survey(survey, monkeypatch):
    pools = survey.layers.LAYERS["InvariantPool, mean"], survey.layers.LAYERS["InvariantPool, max"]
    monkeypatch.setitem(
        survey.layers.LAYERS, "odd", lambda draw: pools[0](draw)._replace(ours=pools[1](draw).ours)
    )
    with pytest.raises(SystemExit, match="odd computes something else"):
        survey.interfaces.checked_sides("pure, jit", survey.Draw(0, "odd", "small"))
