"""A report is drawn again unless it is whole, and that of the directory as it is now."""

import shutil

import pytest

import gequiv as gq
from gequiv.report import write_report
from gequiv.report.figures import drawing
from gequiv.report.page import seal
from gequiv.report.page.seal import is_up_to_date
from tests.report.sweeps import write_sweep
from tests.sweep.configs import table, table_config


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    return write_report(write_sweep(tmp_path_factory.mktemp("sealed") / "run")).parent


@pytest.fixture
def directory(reported, tmp_path):
    copy = shutil.copytree(reported, tmp_path / "run")
    assert is_up_to_date(copy)
    return copy


FILES = ["manifest.json", "config.toml", "results.csv", "history.csv", "report.html"]
FIGURES = ["figures/learning.png", "figures/learning.pdf"]


@pytest.mark.parametrize("name", FILES + FIGURES)
def test_a_changed_or_missing_file_outdates_it(name, directory):
    content = bytearray((directory / name).read_bytes())
    content[len(content) // 2] ^= 1
    (directory / name).write_bytes(content)
    assert not is_up_to_date(directory)
    (directory / name).unlink()
    assert not is_up_to_date(directory)


def test_so_does_a_new_table_a_new_name_or_another_release(directory, monkeypatch):
    (directory / "figures" / "mine.png").write_text("a user's own")
    assert is_up_to_date(directory)
    assert not is_up_to_date(shutil.copytree(directory, directory.with_name("other")))
    with monkeypatch.context() as patch:
        patch.setattr(seal, "__version__", "99")
        assert not is_up_to_date(directory)
    (directory / "parity.csv").touch()
    assert not is_up_to_date(directory)


def test_so_do_results_that_arrive_while_it_is_drawn(directory, monkeypatch):
    def draw(*arguments, draw=drawing.draw):
        with (directory / "history.csv").open("a") as history:
            history.write("\n")
        return draw(*arguments)

    monkeypatch.setattr(drawing, "draw", draw)
    write_report(directory)
    assert not is_up_to_date(directory)


@pytest.mark.costly
def test_a_sweep_draws_only_a_report_that_is_missing_or_outdated(tmp_path):
    def page_after(seeds, **options):
        gq.run_sweep(table_config(seed=seeds), tmp_path, table(), **options)
        return page.stat().st_ino, page.read_text()

    page = tmp_path / "report.html"
    first = page_after([0])
    assert page_after([0]) == page_after([0, 1], report=False) == first
    _, text = page_after([0, 1])
    assert "2 of 2 runs" in text
    page.unlink()
    assert page_after([0, 1])[1] == text
