"""The work behind the fixtures in `fixtures/release-0.3`, which release 0.3.0 wrote in format 2.

They hold the stored forms that it added, on made-up data. Each case in `stopped` got SIGTERM
midway, and keeps its last checkpoints only. `finished` holds what the release gave when it was left
to finish, and `expected.json` its outputs, and the records that it made after resuming. In text
files, the folder that they were written in reads `/nowhere`. Never change a case, and never
regenerate a fixture.
"""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import gequiv as gq
from tests.compatibility.cases_0_2 import made_up

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.3"


def expected(name):
    return json.loads((FIXTURES / "expected.json").read_text())[name]


SPACE = gq.groups.grid("square")
SQUARE = SPACE.group
PAIRS, IMAGES = made_up(60, 2), made_up(40, 2, 2, 3)
_CELLS = gq.groups.grid_cells(SPACE, 2)
TOKENS = np.random.RandomState(0).randint(0, 5, (40, 3))


def _on_pairs(rows):
    return PAIRS[:rows], np.square(PAIRS[:rows]).sum(axis=1) + PAIRS[:rows].prod(axis=1)


def _config(model, train, symmetry=None, data=()):
    return {
        "data": {"test": 10, **dict(data)},
        "symmetry": symmetry or {"group": "S2"},
        "model": {"width": 3, **model},
        "train": {"checkpoint_every": 0, **train},
    }


SWEEPS = {
    "auto": (
        _config({"kind": "auto", "depth": 1}, {"steps": 40, "learning_rate": 0.125}),
        _on_pairs(60),
    ),
    "study": (
        {
            "data": {"target": "barron", "samples": 16, "validation_samples": 8, "test_samples": 8},
            "symmetry": {"group": "C4"},
            "model": {"kind": "averaged", "width": 2},
            "train": {"steps": 12, "checkpoint_every": 0},
            "sweep": {"group": ["C2", "C4"], "noise": [0.25], "data.options.atoms": [4]},
        },
        None,
    ),
    "images": (
        _config(
            {"kind": "filtered", "options": {"gain": 0.5}},
            {"epochs": 4, "batch_size": 8, "warmup": 2, "ema": 0.75},
            _CELLS.tensor(SQUARE.trivial(3)),
        ),
        (IMAGES, np.square(IMAGES).sum(axis=(1, 2, 3))),
    ),
    "tokens": (
        _config({"kind": "embedded"}, {"steps": 12}, {"group": "S3"}, {"scale": "none"}),
        (TOKENS, np.sqrt(TOKENS).sum(axis=1)),
    ),
    # The default solver is the exchange here, and the directory records that.
    "penalised": (_config({"kind": "averaged"}, {"steps": 12, "penalty": 1e-4}), _on_pairs(40)),
    "recording": (
        _config(
            {"kind": "len", "orbits": [{"count": 3, "feature": "x[0]", "signed": True}]},
            {"steps": 12},
            {"generators": [{"negate": ["x[0]"]}]},
            {"split": "stretches"},
        ),
        (PAIRS, np.square(PAIRS).sum(axis=1)),
    ),
    "fields": (
        _config({"kind": "pointwise"}, {"steps": 12}, 2 * (_CELLS.tensor(SQUARE.trivial(3)),)),
        (IMAGES, np.square(IMAGES)),
    ),
    "classes": (
        _config(
            {"kind": "auto", "depth": 2},
            {"steps": 40, "learning_rate": 0.125, "weight_decay": 0.125},
            data={"task": "classification"},
        ),
        (PAIRS, np.where(PAIRS.sum(axis=1) > 0, "up", "down")),
    ),
    "targets": (
        {
            "data": {"target": "barron", "samples": 16, "validation_samples": 8, "test_samples": 8},
            "model": {"kind": "averaged", "width": 2},
            "train": {"steps": 12, "checkpoint_every": 0},
            "sweep": {"group": ["C3", "C4"]},
        },
        None,
    ),
    # It starts from the finished sweep "penalised", which is no longer where the config says.
    "continued": (
        _config({"kind": "averaged"}, {"steps": 12, "init_from": "/nowhere/penalised"}),
        _on_pairs(60),
    ),
}


class _Filtered(nnx.Module):
    def __init__(self, rep_in, rep_out, run, rngs):
        self.gain = run.options["gain"]
        self.conv = gq.nn.Conv(SPACE, SQUARE.trivial(3), SQUARE.trivial(run.width), 3, rngs=rngs)

    def __call__(self, x):
        return self.gain * jnp.square(self.conv(x)).sum(axis=(1, 2, 3))[:, None]


class _Embedded(nnx.Module):
    def __init__(self, rep_in, rep_out, run, rngs):
        self.embed = nnx.Embed(5, run.width, rngs=rngs)

    def __call__(self, x):
        return self.embed(x).sum(axis=(1, 2))[:, None]


def _pointwise(rep_in, rep_out, run, rngs):
    return nnx.Linear(run.input_shape[-1], run.output_shape[-1], rngs=rngs)


MODELS = {"filtered": _Filtered, "embedded": _Embedded, "pointwise": _pointwise}


def sweep(name, folder, **options):
    config, data = SWEEPS[name]
    return gq.run_sweep(config, folder, data, models=MODELS, report=False, **options)


def outputs(name, folder):
    """Of each run on a few rows, with intervals for a regression."""
    _, data = SWEEPS[name]
    rows = PAIRS if data is None else data[0]
    runs = gq.report.read_results(folder)["run"]
    predictors = {run: gq.load(folder, run, models=MODELS) for run in runs}
    return {
        run: p(rows[:3]) if p.classes else p.predict(rows[:3], coverage=0.75).to_numpy()
        for run, p in predictors.items()
    }


def started_from(directory, folder):
    """On more rows than the sweep "penalised" had, of which only the new ones may be tested on."""
    config = _config({"kind": "averaged"}, {"steps": 1, "init_from": str(directory)})
    gq.run_sweep(config, folder, _on_pairs(60), report=False)
    return np.load(folder / "checkpoints" / "split.npz")["test"]


def energy():
    pair = gq.groups.symmetric(2).natural()
    return gq.nn.LEN(pair, [2 * pair], activation="tanh", rngs=nnx.Rngs(0))


def fit(**options):
    """Epochs, augmentation, an average, a metric, and an optimiser that is given matrices."""
    x, y = _on_pairs(60)
    return gq.fit(
        energy(),
        x[:44],
        y[:44],
        optimizer=optax.adamw(0.01, mask=lambda tree: jax.tree.map(lambda p: p.ndim > 1, tree)),
        epochs=4,
        batch_size=8,
        ema=0.75,
        augment=lambda key, x, y: (x + jax.random.uniform(key, x.shape) / 16, y),
        validation=(x[44:], y[44:]),
        metrics={"size": lambda outputs, y: abs(outputs)},
        **options,
    )


class Layers(nnx.Module):
    """Each new layer on its own. The saved arrays are random, so that their order shows."""

    def __init__(self, rngs):
        mixed, regular = SQUARE.trivial() + SPACE, SQUARE.regular()
        self.dilated = gq.nn.Conv(SPACE, mixed, SPACE, 3, kernel_dilation=2, rngs=rngs)
        self.depthwise = gq.nn.Conv(SPACE, regular, regular, 3, depthwise=True, rngs=rngs)
        self.transposed = gq.nn.ConvTranspose(SPACE, mixed, SPACE, 2, 2, rngs=rngs)
        self.positions = gq.nn.PositionEmbedding(SPACE, 3, mixed, rngs=rngs)
        self.transformer = gq.nn.Transformer(2 * mixed, 2, 2, rngs=rngs)
        self.pool = gq.nn.Pool(SPACE, mixed, 3, reduction="mean")
        self.upsample = gq.nn.Upsample(SPACE, mixed, 2, "linear")

    def outputs(self):
        features = {"depthwise": 8, "transformer": 6}
        names = [*features, "dilated", "transposed", "positions", "pool", "upsample"]
        return {name: getattr(self, name)(made_up(3, 3, features.get(name, 3))) for name in names}


def pickled():
    """Beside these, the fixtures hold a `FoundSymmetry` and a fitted `EquivariantRegressor`."""
    layers = nnx.eval_shape(lambda: Layers(nnx.Rngs(0)))
    names = "dilated", "transposed", "positions", "transformer", "pool", "upsample"
    return [gq.Field(SPACE, SPACE, periodic=True), *(getattr(layers, name).pure for name in names)]
