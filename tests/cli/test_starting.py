"""A command starts quickly, since it imports no library that it does not need."""

import subprocess
import sys

import pytest
import tomli_w

from tests.sweep.configs import table, table_config

LIBRARIES = {
    *("flax", "jax", "jinja2", "matplotlib", "numpy", "optax", "orbax.checkpoint", "pandas"),
    *("chardet", "rich", "scipy.linalg", "scipy.sparse", "scipy.spatial", "scipy.special"),
}
TABLES = {"numpy", "pandas", "scipy.sparse"}
SPLITTING = {"scipy.linalg", "scipy.spatial", "scipy.special"}
MODELS = TABLES | {"jax", "optax"}
WEIGHTS = MODELS | {"orbax.checkpoint"}
DRAWING = {"jinja2", "matplotlib", "scipy.special"}


def imported(folder, *arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    modules = {f"{line.rpartition('|')[2].strip()}." for line in done.stderr.splitlines()}
    return {name for name in LIBRARIES if any(m.startswith(f"{name}.") for m in modules)}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a finished sweep, and what training it imported."""
    folder = tmp_path_factory.mktemp("starting")
    table().to_csv(folder / "t.csv", index=False)
    (folder / "c.toml").write_text(tomli_w.dumps(table_config("t.csv")))
    return folder, imported(folder, "-m", "gequiv", "sweep", "c.toml", "--out", "run")


@pytest.mark.parametrize("command", ["--help", "--version", "launcher slurm"])
def test_a_command_that_computes_nothing_imports_nothing_heavy(command, tmp_path):
    assert not imported(tmp_path, "-m", "gequiv", *command.split())


@pytest.mark.slow
def test_built_in_models_train_without_flax(trained):
    assert WEIGHTS | {"matplotlib"} <= trained[1] <= LIBRARIES - {"flax"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        ("init t.csv", TABLES),
        ("check c.toml", MODELS | SPLITTING),
        ("sweep c.toml --out run", WEIGHTS | SPLITTING),
        ("resume run", WEIGHTS | SPLITTING),
        ("predict run t.csv --out p.csv", WEIGHTS),
        ("export run --out m.npz", WEIGHTS),
        ("report run", TABLES | DRAWING),
    ],
)
def test_a_command_imports_only_what_it_needs(command, allowed, trained):
    assert imported(trained[0], "-m", "gequiv", *command.split()) <= allowed


@pytest.mark.slow
def test_load_imports_only_what_it_needs(trained):
    assert (
        imported(trained[0], "-c", "import gequiv; gequiv.load('run').predict('t.csv')") <= WEIGHTS
    )
