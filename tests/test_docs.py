"""The manual: its code runs, and its links lead somewhere."""

import contextlib
import importlib.util
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import jax
import pytest

from gequiv.cli import main
from gequiv.config.reading import read_config
from gequiv.models.kinds import KINDS
from gequiv.ops.two_layer.implementations import IMPLEMENTATIONS
from gequiv.train.solvers import SOLVERS
from tests import manual

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
# Brax relies on JAX's usual rules of promotion, and NetKet turns on float64 for the whole process.
IN_A_NEW_PROCESS = {"brax", "netket"}
WITH_CODE = [page for page in PAGES if re.search(r"^```(python|sh)$", page.read_text(), re.M)]
FOLLOWED_FROM_THE_WHEEL = ROOT / "docs/tutorials/first-model.md"  # by scripts/check-wheel


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_quickly(line):
    """A command's exit status. gequiv runs in this process, and experiments take a few steps."""
    line, _, output = line.partition(" > ")
    words = shlex.split(line, comments=True)
    files = "".join(Path(word).read_text() for word in words if word.endswith((".toml", ".py")))
    if "GEQUIV_DATA" in files and not Path(os.environ.get("GEQUIV_DATA", "missing")).is_dir():
        pytest.skip("GEQUIV_DATA does not name the folder of public data sets")
    if words[0] == "python":
        command = [sys.executable, *words[1:], "--quick"]
        return subprocess.run(command).returncode
    assert words[0] == "gequiv"
    if words[1] in ("train", "sweep") and words[2].startswith("experiments/"):
        words += ["--set", "train.steps=3"]
    with (
        Path(output or os.devnull).open("w") as file,
        contextlib.redirect_stdout(file),
        pytest.raises(SystemExit) as stop,
    ):
        main(words[1:])
    return stop.value.code


@pytest.fixture
def undone():
    """The pages add entries to tables, and folders to the import path."""
    with (
        mock.patch.dict(KINDS),
        mock.patch.dict(IMPLEMENTATIONS),
        mock.patch.dict(SOLVERS),
        mock.patch.object(sys, "path", sys.path[:]),
    ):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("undone")
@each([page for page in WITH_CODE if page != FOLLOWED_FROM_THE_WHEEL])
def test_the_page_runs(page, tmp_path, monkeypatch):
    needs = set(re.findall(r"<!-- needs: (\w+) -->", page.read_text()))
    if not all(map(importlib.util.find_spec, needs)):
        pytest.skip(f"needs {needs}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    if needs & IN_A_NEW_PROCESS:
        command = [sys.executable, manual.__file__, page]
        subprocess.run(command, check=True)
    else:
        with jax.numpy_dtype_promotion("standard"):  # some examples call Optax
            manual.follow(page, run_quickly)


def test_the_blocks_that_do_not_run_are_sound():
    for page in PAGES:
        for _, language, text in manual.BLOCK.findall(page.read_text()):
            assert language in ("python", "sh", "toml", "bash", "text"), page
            if language == "toml":
                read_config(tomllib.loads(text))
            for script in re.findall(r"\bscripts/[\w.-]+", text):
                assert os.access(ROOT / script, os.X_OK), page


@each(PAGES)
def test_links_lead_somewhere(page):
    prose = manual.BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / path for path in listed) == MANUAL


def test_the_architecture_names_every_folder():
    table = (ROOT / "docs/architecture.md").read_text().partition("\n## ")[0]
    folders = {path.parent.name for path in ROOT.glob("gequiv/*/**/__init__.py")}
    assert folders - set(re.findall(r"`(\w+)`", table)) == set()
