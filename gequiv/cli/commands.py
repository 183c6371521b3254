"""The commands. Each imports what it needs, so that `--help` is quick."""

import sys
from contextlib import nullcontext
from importlib import resources
from shlex import quote
from typing import TYPE_CHECKING, Annotated

import typer

import gequiv
from gequiv.cli import process
from gequiv.cli.models import imported_models
from gequiv.cli.status import BAD_INPUT, FAILED
from gequiv.errors import InputError
from gequiv.store.run_directory.paths import REPORT, TENSORBOARD

if TYPE_CHECKING:
    from gequiv.config.tables import Config

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="A TOML file; see `init`.")]
Directory = Annotated[str, typer.Argument(metavar="DIR", help="A run directory, or its URL.")]
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="The run directory, or its URL.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="TABLE.KEY=VALUE",
        help="Override a key and any swept list of it; no value unsets it.",
    ),
]
RunId = Annotated[
    str | None,
    typer.Option("--run", metavar="ID", help="A run of results.csv. Default: best on validation."),
]
Models = Annotated[
    list[str] | None,
    typer.Option("--models", metavar="MODULE:NAME", help="Your own model, or a dict of them."),
]
Logging = Annotated[bool, typer.Option("--tensorboard", help="Log losses in DIR/tensorboard.")]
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
@process.stoppable()
def demo(out: Out = "runs/demo") -> None:
    """Run a built-in sweep, and write its report."""
    from gequiv.config.reading import read_config

    with resources.as_file(resources.files("gequiv.cli") / "demo.toml") as config:
        _train(read_config(config), out)


@app.command()
def init(
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A table, or geometries.")
    ] = None,
) -> None:
    """Print a commented config, with the columns of DATA if it is given."""
    from gequiv.starter.config import starter_config

    process.configure_output(encoding="utf-8")  # as TOML is, whatever the locale
    print(starter_config(data), end="")


@app.command()
def find(config: ConfigFile, overrides: Overrides = None) -> None:
    """Search the data for a symmetry, and print it as a [symmetry] table to paste.

    It leaves out the test rows, and takes no hint from a declared symmetry.
    """
    from gequiv.api.finding import symmetry_of
    from gequiv.config.reading import read_config

    process.configure_output(encoding="utf-8")
    print(symmetry_of(read_config(config, overrides or [])), end="")


@app.command()
def check(config: ConfigFile, overrides: Overrides = None, models: Models = None) -> None:
    """Show the plan and its cost, and test each generator and any gradients against the data."""
    from gequiv.cli import printing
    from gequiv.config.reading import read_config
    from gequiv.sweep.execution.starting_weights import StartingWeights
    from gequiv.sweep.planning import checks
    from gequiv.sweep.planning.costs import Hardware
    from gequiv.sweep.planning.memory import require_room
    from gequiv.sweep.planning.plan import plan

    planned = plan(read_config(config, overrides or []), models=imported_models(models))
    StartingWeights(planned, None)  # which refuses weights that do not fit
    hardware = Hardware.here()
    planned.require_sound(planned.trials.values())
    require_room(planned, planned.trials.values(), hardware)
    print(printing.plan(planned, hardware), flush=True)
    verdicts = checks.verdicts(planned.dataset)
    advice = "" if planned.dataset.molecule else f" `gequiv find {quote(config)}` searches for one."
    print("", "\n".join(map(str, verdicts)) or f"No symmetry is declared.{advice}", sep="\n")
    numbers = [str(verdict.generator) for verdict in verdicts if verdict.outcome == "disagrees"]
    wrong = [f"generator {', '.join(numbers)}"] if numbers else []
    if slopes := checks.gradient_verdict(planned.dataset):
        print(slopes)
    if slopes and slopes.outcome == "disagrees":
        wrong.append(f"the {slopes.subject}")
    if wrong:
        print(f"error: the data contradict {' and '.join(wrong)}.", file=sys.stderr)
        raise typer.Exit(BAD_INPUT)


@app.command()
@process.stoppable()
def train(
    config: ConfigFile,
    out: Out,
    overrides: Overrides = None,
    models: Models = None,
    tensorboard: Logging = False,
    distributed: Distributed = False,
) -> None:
    """Train the one model that CONFIG describes, leaving any [sweep] aside. Resumes DIR."""
    from gequiv.config.reading import read_config

    settings = read_config(config, overrides or [])
    if settings.sweep:
        print("note: train leaves [sweep] aside; `gequiv sweep` runs it.", file=sys.stderr)
    _train(settings.model_copy(update={"sweep": {}}), out, models, tensorboard, distributed)


@app.command()
@process.stoppable()
def sweep(
    config: ConfigFile,
    out: Out,
    overrides: Overrides = None,
    models: Models = None,
    tensorboard: Logging = False,
    distributed: Distributed = False,
) -> None:
    """Train every combination under [sweep]. Resumes or extends DIR."""
    from gequiv.config.reading import read_config

    _train(read_config(config, overrides or []), out, models, tensorboard, distributed)


@app.command()
@process.stoppable()
def resume(
    directory: Directory,
    data: Annotated[
        str | None, typer.Option("--data", metavar="FILE", help="Where the data file is now.")
    ] = None,
    overrides: Overrides = None,
    models: Models = None,
    tensorboard: Logging = False,
    distributed: Distributed = False,
) -> None:
    """Finish the work in DIR."""
    from gequiv.cli.resuming import stored_config, suspecting_config

    with suspecting_config(directory):
        settings = stored_config(directory, data, overrides or [])
        _train(settings, directory, models, tensorboard, distributed)


@app.command()
def tune(
    config: ConfigFile,
    out: Annotated[
        str | None,
        typer.Option("--out", metavar="FILE", help="Default: train.tuning, or else tuning.json."),
    ] = None,
    overrides: Overrides = None,
    models: Models = None,
) -> None:
    """Time CONFIG's implementations, tiles and pack sizes on this device, and save the fastest."""
    from gequiv.cli import printing
    from gequiv.config.reading import read_config

    process.use_compilation_cache()
    settings = read_config(config, overrides or [])
    path = out or settings.train.tuning or "tuning.json"
    measured = gequiv.tune(settings, path, models=imported_models(models))
    print(printing.tuning(measured, path, is_named=path == settings.train.tuning))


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
    out: Annotated[
        str, typer.Option("--out", metavar="FILE", help="CSV, TSV, NPZ, Parquet or XYZ.")
    ],
    run: RunId = None,
    coverage: Annotated[
        float | None,
        typer.Option("--coverage", metavar="SHARE", help="Add intervals, such as 0.9 for 90 %."),
    ] = None,
    models: Models = None,
) -> None:
    """Predict the targets of each row of FILE; for a molecule, its energies and forces."""
    from gequiv.cli.predicting import write_predictions

    count, name = write_predictions(directory, file, out, run, imported_models(models), coverage)
    print(f"Wrote {count:,} predictions of run {name} to {out}")


@app.command()
def export(
    directory: Directory,
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="Ends in .npz, .jax or .onnx.")],
    run: RunId = None,
    dtype: Annotated[str | None, typer.Option("--dtype", help="float32 or float64.")] = None,
    models: Models = None,
) -> None:
    """Write plain matrices (.npz), a jax.export function (.jax) or an ONNX model (.onnx)."""
    gequiv.export(directory, out, run, dtype=dtype, models=imported_models(models))
    print(f"Wrote {out}")


@app.command()
def doctor() -> None:
    """Check that gequiv works on this machine, and print a table for a bug report."""
    from gequiv.cli import printing
    from gequiv.doctor.examination import examine

    failures = 0
    print(printing.FINDINGS_HEADER)
    for finding in examine():
        print(printing.finding_row(finding), flush=True)
        failures += finding.result == "FAILED"
    print(f"\n{failures} check(s) failed." if failures else "\nAll checks passed.")
    raise typer.Exit(FAILED if failures else 0)


@app.command()
def launcher(name: Annotated[str, typer.Argument(metavar="NAME", help="slurm or tpu-vm.")]) -> None:
    """Print a script that runs a sweep on a cluster."""
    folder = resources.files("gequiv.cli") / "launchers"
    scripts = {script.name.removesuffix(".sh"): script for script in folder.iterdir()}
    if name not in scripts:
        raise InputError(f"There is no launcher {name!r}. Choose {' or '.join(sorted(scripts))}.")
    print(scripts[name].read_text(), end="")


def _train(
    settings: "Config",
    out: str,
    models: list[str] | None = None,
    tensorboard: bool = False,
    distributed: bool = False,
) -> None:
    with process.among_hosts() if distributed else nullcontext():
        from gequiv import hosts

        process.use_compilation_cache()
        folder = out.rstrip("/")  # a Path would spoil a URL
        callbacks = [gequiv.TensorBoard(f"{folder}/{TENSORBOARD}")] if tensorboard else []
        results = gequiv.run_sweep(
            settings, out, models=imported_models(models), callbacks=callbacks
        )
    if hosts.is_primary():
        summary = gequiv.report.summarize(out)
        print(summary, f"Report: {folder}/{REPORT}", sep="\n")
    if (results["status"] == "diverged").all():
        print("error: training diverged. Lower train.learning_rate.", file=sys.stderr)
        raise typer.Exit(FAILED)
