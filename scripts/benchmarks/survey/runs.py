"""Sweeps, finished runs and saved models, from Python."""

import itertools
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import pandas as pd
from flax import nnx

import gequiv as gq
from benchmarks import textbook
from benchmarks.survey import plain_predict
from benchmarks.survey.entries import Draw, Entry, Side, Timing, in_rounds, warm
from benchmarks.survey.layers import layer_wise
from benchmarks.survey.training import warm_up
from benchmarks.timing import require_close

QUIET = {"report": False, "progress": False}
AGAIN = "again, beside the first"


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory()


def new_folder() -> Path:
    """An empty one, which lasts as long as the process."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def sweep_config(draw: Draw) -> tuple[str, dict]:
    """What `textbook` trains: the averaged net under C8, with no rows held out."""
    width = draw.number("width", (6, 12), (12, 24))
    samples, steps = (
        draw.number("rows", (50, 100), (200, 400)),
        draw.number("steps", *[(250, 350)] * 2),
    )
    grid = {
        "width": [width * 2**i for i in range(draw.number("widths", (2, 2), (3, 3)))],
        "samples": [samples],
        "seed": [*range(draw.number("seeds", (2, 3), (6, 10)))],
    }
    data = {"target": "barron", "test_samples": 0, "validation_samples": 0}
    config = {"data": data, "symmetry": {"group": "C8"}, "train": {"steps": steps}, "sweep": grid}
    runs = len(grid["width"]) * len(grid["seed"])
    return f"{runs} runs from width {width}, {samples} rows, {steps} steps", config


@lru_cache(maxsize=1)
def sweeps(draw: Draw) -> dict[str, Timing]:
    sizes, config = sweep_config(draw)
    train, grid = jax.jit(jax.vmap(textbook.trainer(config["train"]["steps"]))), config["sweep"]

    def plain() -> list[jax.Array]:
        shapes = itertools.product(grid["width"], grid["samples"])
        return [train(*textbook.drawn(*shape, len(grid["seed"]))) for shape in shapes]

    def ours() -> None:
        gq.run_sweep(config, new_folder(), **QUIET)

    warm_up()
    first, repeated = in_rounds(sizes, ours, plain, rounds=1), in_rounds(sizes, ours, plain)
    return {"first": first, "repeated": repeated, AGAIN: repeated._replace(other=first.ours)}


@lru_cache(maxsize=2)
def finished(seed: int, size: str) -> tuple[str, Path, pd.DataFrame]:
    """A folder with a "run", its export "net.npz", and the inputs of a table as "rows.csv"."""
    draw, folder = Draw(seed, "finished", size), new_folder()
    name, group = draw.group()
    width, inputs = draw.number("width", (16, 48), (64, 128)), group.natural().dim
    x = np.asarray(draw.normal("x", draw.number("rows", (50, 200), (20_000, 40_000)), inputs))
    config = {
        "symmetry": {"group": name},
        "model": {"kind": "averaged", "width": width},
        "train": {"steps": 20},
    }
    gq.run_sweep(config, folder / "run", (x[:200], x[:200].max(axis=1)), **QUIET)
    gq.export(folder / "run", folder / "net.npz")
    table = pd.DataFrame(x, columns=gq.load(folder / "run").features)
    table.to_csv(folder / "rows.csv", index=False)
    return f"{name}, {len(x)}x{inputs}, width {width}", folder, table


def predictions(folder: Path, table: pd.DataFrame) -> dict[str, tuple[Side, Side]]:
    predictor, weights = gq.load(folder / "run"), plain_predict.load(folder / "net.npz")
    x = table.to_numpy()
    return {
        "load and call": (
            lambda: gq.load(folder / "run")(x),
            lambda: plain_predict.net(plain_predict.load(folder / "net.npz"), x),
        ),
        "call": (partial(predictor, x), partial(plain_predict.net, weights, x)),
        "predict a table": (
            partial(predictor.predict, table),
            partial(plain_predict.predict, weights, table),
        ),
    }


def prediction(way: str, draw: Draw) -> Timing:
    sizes, folder, table = finished(draw.seed, draw.size)
    ours, plain = predictions(folder, table)[way]
    require_close("load", np.asarray(ours()), np.asarray(plain()))
    return warm(sizes, ours, plain) if way != "load and call" else in_rounds(sizes, ours, plain, 5)


def saving(draw: Draw) -> Timing:
    case, checkpointer = layer_wise(draw), ocp.StandardCheckpointer()
    net = case.ours.nnx

    def ours() -> None:
        gq.save_model(net, path := new_folder() / "net")
        gq.restore_model(net, path)

    def plain() -> None:
        checkpointer.save(path := new_folder() / "net", state := nnx.state(net))
        checkpointer.wait_until_finished()
        nnx.update(net, checkpointer.restore(path, state))

    return in_rounds(case.sizes, ours, plain, 7)


def sweep_row(which: str) -> Callable[[Draw], Timing]:
    return lambda draw: sweeps(draw)[which]


ENTRIES = [
    *(Entry("run_sweep", which, sweep_row(which)) for which in ("first", "repeated")),
    Entry("run_sweep", AGAIN, sweep_row(AGAIN), limit=None),
    *(
        Entry("load", way, partial(prediction, way))
        for way in ("load and call", "call", "predict a table")
    ),
    Entry("save_model", "save and restore", saving),
]
