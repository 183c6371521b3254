"""Run the manual. Python and `sh` blocks run in order; `bash` blocks install, or need hardware."""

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
from gequiv.ops.two_layer.backends import BACKENDS
from gequiv.train.solvers import SOLVERS
from tests.devices import QUICK_COMPILES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w+)\n(.*?)^```", re.S | re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(line):
    words = shlex.split(line, comments=True)
    files = "".join(Path(word).read_text() for word in words if word.endswith((".toml", ".py")))
    if "GEQUIV_DATA" in files and not Path(os.environ.get("GEQUIV_DATA", "missing")).is_dir():
        return
    if words[0] == "python":
        command = [sys.executable, *words[1:], "--quick"]
        subprocess.run(command, check=True, env=os.environ | QUICK_COMPILES)
        return
    assert words[0] == "gequiv"
    if words[1] in ("train", "sweep") and words[2].startswith("experiments/"):
        words += ["--set", "train.steps=3"]
    with pytest.raises(SystemExit) as stop:
        main(words[1:])
    assert stop.value.code == 0, line


@pytest.fixture
def undone():
    """The pages add entries to tables, and folders to the import path."""
    with (
        mock.patch.dict(KINDS),
        mock.patch.dict(BACKENDS),
        mock.patch.dict(SOLVERS),
        mock.patch.object(sys, "path", sys.path[:]),
    ):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("undone")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_page_runs(page, tmp_path, monkeypatch):
    for module in re.findall(r"<!-- needs: (\w+) -->", page.read_text()):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"needs {module}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").symlink_to(ROOT / "experiments")
    namespace = {"__name__": "__main__"}
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            with jax.numpy_dtype_promotion("standard"):  # some examples call Optax
                exec(compile(text, page.name, "exec"), namespace)
        elif language == "toml":
            read_config(tomllib.loads(text))
        elif language == "sh":
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                run_command(line)
        else:
            assert language in ("bash", "text")
            assert all(os.access(ROOT / s, os.X_OK) for s in re.findall(r"scripts/[\w.-]+", text))


@each_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
