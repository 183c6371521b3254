"""The commands. Each imports what it needs, so that `--help` is quick."""

import json
import sys
from contextlib import nullcontext
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

import gequiv
from gequiv.cli import BAD_INPUT, FAILED, process
from gequiv.errors import InputError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="A TOML file; see `init`.")]
Directory = Annotated[str, typer.Argument(metavar="DIR", help="A run directory.")]
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="The run directory.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="Override a key; no value unsets it."),
]
RunId = Annotated[
    str | None,
    typer.Option("--run", metavar="ID", help="A run of results.csv. Default: best on validation."),
]
Distributed = Annotated[bool, typer.Option("--distributed", help="Be one process of several.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(gequiv.__version__)
        raise typer.Exit


@app.callback()
def _gequiv(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train networks that obey a finite symmetry exactly.

    Exit status: 0 done, 2 bad input, 75 stopped early with a checkpoint, 1 anything else.
    """


@app.command()
def demo(out: Out = "runs/demo") -> None:
    """Run a built-in sweep, and write its report."""
    with resources.as_file(resources.files("gequiv.cli") / "demo.toml") as config:
        _run(str(config), out, [])


@app.command()
def init(
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="A table.")] = None,
) -> None:
    """Print a commented config, with the columns of DATA if it is given."""
    from gequiv.data.starter import starter_config

    print(starter_config(data), end="")


@app.command()
def check(config: ConfigFile, overrides: Overrides = None) -> None:
    """Show the plan and its cost, and test each generator against the data."""
    from gequiv import api
    from gequiv.cli import printing
    from gequiv.config.reading import read_config
    from gequiv.sweep import overview
    from gequiv.sweep.costs import Hardware
    from gequiv.sweep.starts import Starts
    from gequiv.sweep.study import Study

    study, hardware = Study.of(read_config(config, overrides or [])), Hardware.here()
    Starts(study, None, api.load)
    print(printing.plan(study, hardware, overview.programs(study, hardware)), flush=True)
    verdicts = overview.verdicts(study)
    print("", "\n".join(map(str, verdicts)) or "No symmetry is declared.", sep="\n")
    if wrong := [str(v.generator) for v in verdicts if v.outcome == "disagrees"]:
        print(f"error: the data contradict generator {', '.join(wrong)}.", file=sys.stderr)
        raise typer.Exit(BAD_INPUT)


@app.command()
def train(
    config: ConfigFile, out: Out, overrides: Overrides = None, distributed: Distributed = False
) -> None:
    """Train the one model that CONFIG describes, leaving any [sweep] aside. Resumes DIR."""
    _run(config, out, overrides or [], distributed, single=True)


@app.command()
def sweep(
    config: ConfigFile, out: Out, overrides: Overrides = None, distributed: Distributed = False
) -> None:
    """Train every combination under [sweep]. Resumes or extends DIR."""
    _run(config, out, overrides or [], distributed)


@app.command()
def resume(
    directory: Directory,
    data: Annotated[
        str | None, typer.Option("--data", metavar="FILE", help="Where the data file is now.")
    ] = None,
    overrides: Overrides = None,
    distributed: Distributed = False,
) -> None:
    """Finish the work in DIR."""
    from gequiv.config.reading import read_config
    from gequiv.sweep.manifest import Manifest
    from gequiv.train.storage import local_path

    manifest, config = Manifest.read(local_path(directory)), Path(directory) / "config.toml"
    moved = [] if data is None else [f"data.path={json.dumps(data, ensure_ascii=False)}"]
    source = str(config) if config.exists() else manifest.content["config"]
    overrides = moved + (overrides or [])
    if (path := read_config(source, overrides).data.path) and not Path(path).exists():
        raise InputError(f"The data file {path} is not there. Say where it is with --data FILE.")
    _run(source, directory, overrides, distributed)


@app.command()
def report(directory: Directory) -> None:
    """Write report.html and figures/ again, and print the summary."""
    from gequiv.report import summarize, write_report

    page = write_report(directory)
    print(summarize(directory), f"Report: {page}", sep="\n")


@app.command()
def predict(
    directory: Directory,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table with the input columns.")],
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="CSV, TSV, NPZ or Parquet.")],
    run: RunId = None,
) -> None:
    """Predict the targets of each row of FILE."""
    from gequiv.data.io.writing import write_table

    _require_spare(out, directory, file)
    predictor = gequiv.load(directory, run)
    write_table(table := predictor.predict(file), out)
    print(f"Wrote {len(table):,} predictions of run {predictor.run} to {out}")


@app.command()
def export(
    directory: Directory,
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="Ends in .npz or .jax.")],
    run: RunId = None,
    dtype: Annotated[str | None, typer.Option("--dtype", help="float32 or float64.")] = None,
) -> None:
    """Write plain matrices (.npz) or a jax.export function (.jax), which need no gequiv."""
    _require_spare(out, directory)
    gequiv.export(directory, out, run, dtype=dtype)
    print(f"Wrote {out}")


def _require_spare(out: str, directory: str, *inputs: str) -> None:
    from gequiv.sweep.manifest import Manifest
    from gequiv.train.storage import local_path

    data = Manifest.read(local_path(directory)).config.data
    needed = [*inputs, data.path, data.test_path, data.validation_path]
    needed += [f"{directory}/results.csv", f"{directory}/history.csv"]
    if any(path and Path(path).resolve() == Path(out).resolve() for path in needed):
        raise InputError(f"--out {out} would overwrite data or results. Choose another file.")


def _run(
    config: str | dict,
    out: str,
    overrides: list[str],
    distributed: bool = False,
    single: bool = False,
) -> None:
    with process.among_hosts() if distributed else nullcontext(), process.stoppable():
        with process.quick_imports():
            from gequiv.api import run_study
            from gequiv.config.reading import read_config
            from gequiv.report import summarize
            from gequiv.sweep.study import Study
            from gequiv.train import hosts
            from gequiv.train.storage import local_path
        process.use_compilation_cache()
        directory, settings = local_path(out), read_config(config, overrides)
        if single and settings.sweep:
            print("note: train leaves [sweep] aside; `gequiv sweep` runs it.", file=sys.stderr)
            settings = settings.model_copy(update={"sweep": {}})
        results = run_study(Study.of(settings), directory, report=True, progress=True)
    if hosts.is_primary():
        print(summarize(directory), f"Report: {Path(out) / 'report.html'}", sep="\n")
    if (results["status"] == "diverged").all():
        print("error: training diverged. Lower train.learning_rate.", file=sys.stderr)
        raise typer.Exit(FAILED)
