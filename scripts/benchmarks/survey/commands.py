"""The commands as whole processes, beside a script for the same job or beside importing JAX."""

import os
import subprocess
import sys
from functools import lru_cache, partial
from pathlib import Path

import pandas as pd
import tomli_w

from benchmarks import textbook
from benchmarks.survey import plain_predict
from benchmarks.survey.entries import Draw, Entry, Timing, in_rounds
from benchmarks.survey.runs import finished, new_folder, sweep_config
from benchmarks.timing import require_close

START_LIMIT = 2.5
BESIDE_JAX = "process, beside `import jax`"


def python(*arguments: object, **environment: str) -> None:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed.\n{done.stderr}")


def gequiv(*arguments: object) -> None:
    """With an empty compilation cache."""
    python("-m", "gequiv", *arguments, JAX_COMPILATION_CACHE_DIR=str(new_folder()))


import_jax = partial(python, "-c", "import jax")


def predict(is_beside_script: bool, draw: Draw) -> Timing:
    sizes, folder, _ = finished(draw.seed, draw.size)
    rows, outs = folder / "rows.csv", (folder / "ours.csv", folder / "plain.csv")
    ours = partial(gequiv, "predict", folder / "run", rows, "--out", outs[0])
    if not is_beside_script:
        return in_rounds(sizes, ours, import_jax)
    script = partial(python, plain_predict.__file__, folder / "net.npz", rows, outs[1])
    timing = in_rounds(sizes, ours, script)
    require_close("predict", *(pd.read_csv(out)["y"].to_numpy() for out in outs))
    return timing


@lru_cache(maxsize=2)
def swept(seed: int, size: str) -> tuple[Path, Timing]:
    """A folder with a "config.toml" and its "run", and the time of that cold sweep."""
    (sizes, config), folder = sweep_config(Draw(seed, "sweep", size)), new_folder()
    (path := folder / "config.toml").write_text(tomli_w.dumps(config))
    ours = partial(gequiv, "sweep", path, "--out", folder / "run")
    return folder, in_rounds(sizes, ours, partial(python, textbook.__file__, path), rounds=1)


def on_a_sweep(words: str, rounds: int, draw: Draw) -> Timing:
    folder, cold = swept(draw.seed, draw.size)
    paths = {"config": folder / "config.toml", "run": folder / "run", "new": new_folder()}
    arguments = [word.format(**paths) for word in words.split()]
    return in_rounds(cold.sizes, partial(gequiv, *arguments), import_jax, rounds)


def libraries(_: Draw) -> Timing:
    """What no command that opens a run can be quicker than."""
    names = "jax, optax, orbax.checkpoint, pandas, pydantic.main, scipy.sparse, typer"
    return in_rounds(names, partial(python, "-c", f"import {names}"), import_jax)


WITHOUT_A_TARGET = {
    "--help": "--help",
    "init": "init",
    "check": "check {config}",
    "train": "train {config} --out {new}/run",
    "resume": "resume {run}",
    "report": "report {run}",
}

ENTRIES = [
    Entry("gequiv predict", "process", partial(predict, True)),
    Entry("gequiv predict", BESIDE_JAX, partial(predict, False), START_LIMIT, ("small",)),
    Entry("gequiv sweep", "cold process", lambda draw: swept(draw.seed, draw.size)[1]),
    Entry(
        "gequiv sweep",
        f"finished; {BESIDE_JAX}",
        partial(on_a_sweep, "sweep {config} --out {run}", 3),
        START_LIMIT,
    ),
    Entry("gequiv's libraries alone", BESIDE_JAX, libraries, None, ("small",)),
    *(
        Entry(f"gequiv {name}", BESIDE_JAX, partial(on_a_sweep, words, 1), None, ("small",))
        for name, words in WITHOUT_A_TARGET.items()
    ),
]
