"""The report: one self-contained HTML page, and its figures as files."""

import base64
from importlib import import_module, resources

from gequiv.report.comparisons import gains, savings, slopes
from gequiv.report.figures.charts import charts
from gequiv.report.figures.files import CREATOR, write_figures
from gequiv.report.figures.panels import Chart
from gequiv.report.figures.parity import Parity, parity
from gequiv.report.orders import order_gains
from gequiv.report.page.seal import sealed, sources_digest
from gequiv.report.reading import what_was_read
from gequiv.report.study import Study
from gequiv.report.text import findings, searches, tables, targets
from gequiv.report.text.headlines import headlines, left_out
from gequiv.report.text.notes import caveats
from gequiv.store.files import Location, PathLike, location, replace_file
from gequiv.store.run_directory.paths import REPORT
from gequiv.store.run_directory.results import read_history


def write_report(directory: PathLike | Location) -> Location:
    """Write a run directory's report.html and figures/.

    Training ends by doing this. Call it yourself after `run_sweep(..., report=False)`, or to look
    at a sweep that is not finished. The data and the checkpoints are not read.

    Each file is replaced whole, and figures that an earlier report drew and this one does not are
    removed. A file in figures/ that gequiv did not draw is never replaced or removed.

    If a journal refuses the Type 3 fonts of the PDF files, put `pdf.fonttype: 42` in your
    matplotlibrc.

    Args:
        directory: The run directory.

    Returns:
        The path of the page, which is one self-contained file. The folder figures/ beside it has
        each figure as PNG and as PDF.

    Example:
        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> results = gq.run_sweep(config, "runs", (x, x.max(axis=1)), report=False)
        >>> page = gq.report.write_report("runs")
        >>> page.name, sorted(file.name for file in page.with_name("figures").iterdir())
        ('report.html', ['learning.pdf', 'learning.png'])
    """
    # Jinja and Matplotlib are slow to import, and only this needs them.
    import jinja2

    from gequiv.report.figures.drawing import draw

    sources = sources_digest(location(directory))
    study = Study(directory)
    history = read_history(study.directory, study.done["run"])
    by_width, by_neurons = gains(study, "width"), gains(study, "neurons")
    saved = savings(study)
    fitted = {against: slopes(study, against) for against in ("width", "parameters", "samples")}
    figures: list[Chart | Parity] = [*charts(study, history, by_width, by_neurons, fitted)]
    if scatter := parity(study):
        figures.append(scatter)
    files = {name: data for chart in figures for name, data in draw(chart, study.kinds).items()}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = resources.files("gequiv.report.page").joinpath("page.html.jinja").read_text("utf-8")
    page = environment.from_string(template).render(
        name=study.directory.resolve().name,
        creator=CREATOR,
        contradictions=study.manifest.alarms,
        targets=targets.of_kinds(study),
        measure=study.measure.label,
        progress=findings.progress(study),
        best=findings.best(study),
        search=searches.account(study),
        plain_shares=findings.plain_shares(study),
        headlines=headlines(study, by_width, by_neurons, saved),
        notes=[
            *caveats(study),
            *left_out(study, by_width),
            *study.manifest.data.notes,
            *study.manifest.notes,
        ],
        figures={chart.name: chart for chart in figures},
        files=files,
        gains=tables.gain_table(by_width, by_neurons),
        savings=tables.saving_table(saved),
        by_order=tables.order_table("Gains at equal width, by group", order_gains(study, by_width)),
        slopes={against: tables.slope_table(rows, against) for against, rows in fitted.items()},
        stalls=tables.stall_table(study),
        choices=tables.choice_table(study),
        errors=tables.error_table(study),
        runs=tables.run_table(study),
        facts=_facts(study),
        config=study.config,
    )
    write_figures(study.directory, files)
    content = sealed(page.encode("utf-8", "replace"), study.directory, sources)
    replace_file(study.directory / REPORT, content)
    return study.directory / REPORT


def import_libraries() -> None:
    """Those that `write_report` imports, which take as long as the rest of it."""
    for name in ("gequiv.report.figures.drawing", "jinja2", "scipy.special"):
        import_module(name)


def _facts(study: Study) -> dict[str, str]:
    manifest, data = study.manifest, study.manifest.data

    def listed(values: dict) -> str:
        return ", ".join(f"{key} {value}" for key, value in values.items() if value is not None)

    programs = [f"{program}: {name}" for program, name in manifest.implementations.items()]
    of_data = [key for key in study.cases if key != "group" or manifest.target_per_group]
    first = study.describe(study.results.index[:1], of_data)[0]
    facts = {
        "Data": f"{data.source}, described here for {first}" if first else data.source,
        "Task": data.task,
        **what_was_read(data, most=50),
        "Rows": listed(data.rows),
        "Group": "" if study.groups else manifest.group.name,
        "Groups": ", ".join(study.groups),
        "Devices": listed(manifest.devices),
        "Implementations": "; ".join(programs),
        "Versions": listed(manifest.versions),
    }
    return {name: text for name, text in facts.items() if text}
