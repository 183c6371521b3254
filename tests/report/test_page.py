import errno
import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.figure import Figure
from matplotlib.image import imread

from gequiv import InputError
from gequiv.errors import StorageError
from gequiv.report import summarize, write_report
from gequiv.report.figures.files import CREATOR
from tests.report.sweeps import GRID, power_law, stalling, write_sweep

pytestmark = pytest.mark.filterwarnings("error")
WIDTHS = {"kind": ["plain", "averaged"], "width": [4, 16], "seed": [0, 1]}
CURVES = {"gain", "width", "parameters", "objective", "learning"}


class Page(HTMLParser):
    """The page's tags, its links and its words."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes nearly all of a report's time. These hold only their mark and their name."""

    def draw(chart, kinds):
        content = f"{CREATOR}: {chart.name}".encode()
        return {f"{chart.name}.{suffix}": content for suffix in ("png", "pdf")}

    monkeypatch.setattr("gequiv.report.figures.drawing.draw", draw)


@pytest.fixture
def blank_pdfs(monkeypatch):
    """Each figure is then drawn once, and not twice."""
    monkeypatch.setattr(FigureCanvasPdf, "print_pdf", lambda *arguments, **options: None)


def files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def figures(directory):
    return {path.stem for path in directory.glob("figures/*")}


@pytest.mark.costly
def test_a_whole_report(tmp_path):
    sweep = GRID | {"samples": [100, 400], "penalty": [0.0, 1e-4]}
    write_sweep(tmp_path, notes=["From the run."], data={"notes": ["From the data."]}, **sweep)
    path = write_report(str(tmp_path))
    assert path == tmp_path / "report.html"
    assert figures(tmp_path) == CURVES | {"samples", "penalty", "path_norm"}
    for name in figures(tmp_path):
        assert (tmp_path / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        pixels = imread(tmp_path / f"figures/{name}.png")[..., :3]
        assert np.isclose(pixels, mpl.colors.to_rgb("#0072B2"), atol=0.01).all(-1).any()
    page = Page(path)
    assert not page.tags & {"script", "link", "iframe"}
    assert len(page.links) == len(figures(tmp_path))
    assert all(link.startswith("data:image/png;base64,") for link in page.links)
    for words in (
        "plain 100 -0.50 [-0.50, -0.50] -0.50 3 3",
        "averaged 64 -1.00 [-1.00, -1.00] 2 3",
        "averaged 400 16 3 [3, 3] 1.5 [1.5, 1.5]",
        "averaged 64 400 about 133 [133, 133] about 3",
        "penalty 0 18 18 penalty 0.0001 0 0",
        "From the run.",
        "From the data.",
    ):
        assert words in page.text


@pytest.mark.usefixtures("blank_figures")
def test_stalled_runs_are_listed_and_their_gain_is_not_quoted(tmp_path):
    sweep = WIDTHS | {"seed": [0, 1, 2], "activation": ["<b>", "relu"]}
    page = Page(write_report(write_sweep(tmp_path, **sweep, **stalling(width=16))))
    assert "b" not in page.tags
    assert re.search(r"<b> r\w+ averaged 16 400 2 0.0104 0.000104 \(width 16, seed 0\)", page.text)
    for words in (
        "at equal width 16 400 0.03x to 3x 3 1 stalled, seeds disagree",
        "averaged 400 16 0.03 to 3 1 stalled, seeds disagree",
        "averaged 400 -0.50 to 2.82 2 3 1 stalled, seeds disagree",
        "0.000208 to 0.0208 3 64 64 1 stalled",
        "stalled: that many seeds",
    ):
        assert words in page.text
    assert "0.646" not in page.text  # the mean gain


def huge(run):
    return 1e307 if (run["kind"], run["width"]) == ("plain", 4) else power_law(run)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("options", "drawn", "words"),
    [
        ({}, {"learning"}, "1 of 1 run finished"),
        ({"test": False, "validation": False}, {"learning"}, "on the training rows"),
        ({"samples": [10, 20]}, {"samples", "learning"}, "One seed gives no ranges"),
        ({"kind": ["plain", "len"]}, {"learning"}, "Gain of len over plain"),
        ({"edit": lambda row: {"status": "diverged"}}, {"learning"}, "No run has finished"),
        (WIDTHS | {"edit": lambda row: {"status": "unfinished"}}, {"learning"}, "0 of 8 runs"),
        (WIDTHS | {"law": lambda run: 0.0}, CURVES - {"gain"}, "An error of zero counts as"),
        (WIDTHS | {"law": huge}, CURVES, "1e+307"),
        (WIDTHS | {"law": lambda run: 10.0 ** (600 * run["seed"] - 300)}, CURVES, "1e+300"),
        (
            WIDTHS | {"edit": lambda row: {"neurons": None, "parameters": None}},
            CURVES - {"parameters"},
            "no plain net that wide",
        ),
        (
            {"penalty": [0.0, 0.1], "validation": False, "edit": lambda row: {"path_norm": None}},
            {"penalty", "learning"},
            "No best run",
        ),
    ],
)
@pytest.mark.usefixtures("blank_pdfs")
def test_unusual_sweeps(tmp_path, options, drawn, words):
    page = Page(write_report(write_sweep(tmp_path, **options)))
    assert figures(tmp_path) == drawn
    assert words in page.text
    assert not {"nan", "inf", "None"} & {*page.text.split(), *summarize(tmp_path).split()}


@pytest.mark.usefixtures("blank_figures")
def test_a_sweep_that_has_not_started(tmp_path):
    write_sweep(tmp_path, **WIDTHS, edit=lambda row: {"status": "unfinished"})
    (tmp_path / "history.csv").write_text("run,step,train_loss,val_loss\n")
    assert "No run has finished" in Page(write_report(tmp_path)).text
    assert not figures(tmp_path)


def test_names_stay_text(tmp_path, monkeypatch):
    drawn, draw_text = [], RendererAgg.draw_text

    def record(self, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        drawn.append((text, ismath))
        draw_text(self, gc, x, y, text, prop, angle, ismath, mtext)

    monkeypatch.setattr(RendererAgg, "draw_text", record)
    markup, names = '"><b>{{ 1 }}&amp;', [r"$\nothing{$ <b>", "σύνολο 活性"]
    data = {"source": markup, "targets": [markup, "温度"], "notes": [markup]}
    write_sweep(tmp_path, validation=False, data=data, activation=names)
    page = Page(write_report(tmp_path))
    assert "b" not in page.tags
    assert page.text.count(markup) == 4
    assert all(name in page.text for name in [*names, "温度"])
    assert (f"activation {names[0]}", False) in drawn
    assert {"activation σύνολο 活性", r"activation σύνολο \u6d3b\u6027"} & set(dict(drawn))


def test_a_users_matplotlib_style_is_neither_changed_nor_in_the_way(tmp_path):
    style = {"text.usetex": True, "savefig.bbox": "tight", "figure.autolayout": True}
    before = files(write_report(write_sweep(tmp_path)).parent)
    with mpl.rc_context(style | {"figure.facecolor": "black", "font.size": 30}):
        settings = mpl.rcParams.copy()
        write_report(tmp_path)
        assert dict.__eq__(mpl.rcParams, settings)
    assert files(tmp_path)["report.html"] == before["report.html"]


def test_only_its_own_stale_figures_are_removed(tmp_path):
    write_report(write_sweep(tmp_path, samples=[10, 20]))
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    write_report(write_sweep(tmp_path))
    assert figures(tmp_path) == {"learning", "mine"}


@pytest.mark.usefixtures("blank_figures")
def test_a_users_figures_stay_even_under_the_reports_names(tmp_path):
    (folder := tmp_path / "figures").mkdir()
    for name in ("gain.png", "learning.pdf"):
        Figure().savefig(folder / name)
    (folder / "width.png").touch()
    before = files(folder)
    with pytest.warns(UserWarning, match="learning.pdf is not a figure that gequiv drew"):
        write_report(write_sweep(tmp_path))
    assert files(folder).items() > before.items()


@pytest.mark.usefixtures("blank_figures")
def test_figures_that_the_first_release_drew_are_replaced(tmp_path):
    (folder := tmp_path / "figures").mkdir()
    for name in ("samples.png", "learning.png", "gain.png"):
        Figure().savefig(folder / name)
    listed = (f'<span class="file">figures/{name}.pdf</span>' for name in ("samples", "learning"))
    (tmp_path / "report.html").write_text("".join(listed))
    before = files(folder)
    write_report(write_sweep(tmp_path))
    assert figures(tmp_path) == {"learning", "gain"}
    assert files(folder)["learning.png"] != before["learning.png"]


@pytest.mark.parametrize(
    ("data", "edit", "words"),
    [
        ({"targets": ["a", "b"]}, None, "over plain in test relative RMSE"),
        (
            {"task": "classification"},
            lambda row: {"test_accuracy": 0.9},
            "over plain in test error rate",
        ),
    ],
)
@pytest.mark.usefixtures("blank_figures")
def test_results_without_the_detailed_columns(tmp_path, data, edit, words):
    write_sweep(tmp_path, kind=["plain", "averaged"], data=data, edit=edit)
    assert words in Page(write_report(tmp_path)).text
    assert words in summarize(tmp_path)


@pytest.mark.usefixtures("blank_figures")
def test_a_full_disk_leaves_the_last_report(tmp_path, monkeypatch):
    before = files(write_report(write_sweep(tmp_path)).parent)

    def fail(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    with pytest.raises(StorageError, match="disk is full.*is intact"):
        write_report(tmp_path)
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is missing"), ("run,step,train_loss,val_loss\nr1,,1,1\n", "a row has no step")],
)
def test_a_bad_history_is_refused_before_anything_is_written(tmp_path, content, message):
    (write_sweep(tmp_path) / "history.csv").unlink()
    if content:
        (tmp_path / "history.csv").write_text(content)
    before = files(tmp_path)
    with pytest.raises(InputError, match=f"history.csv.*{message}"):
        write_report(tmp_path)
    assert files(tmp_path) == before
