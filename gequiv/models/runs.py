"""The runs that a config asks for, each with its settings resolved."""

import itertools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gequiv.config.sweep import DATA_OPTIONS, MODEL_OPTIONS, options_in
from gequiv.config.tables import DEFAULT_WIDTH, SEARCHED, SWEEPABLE, Config
from gequiv.errors import InputError
from gequiv.models.kinds import KindTable
from gequiv.store.files import Json
from gequiv.store.run_directory.runs import Options, Run
from gequiv.train.settings import default_learning_rate, run_length
from gequiv.train.solver_choice import leaves_choice
from gequiv.train.solvers import solver_for


def runs_of(
    config: Config,
    default_samples: int,
    kinds: KindTable,
    choose: Callable[[Run], str] = lambda run: "adam",
    target_per_group: bool = False,
) -> list[Run]:
    """The product of the sweep's lists, without repeats.

    Where `optimizer = "auto"` has a choice, `choose` makes it, given the run under Adam. A run of
    the kind "auto" has None for each setting that it is to choose. Unless there is a
    `target_per_group`, one run that ignores the group serves them all.
    """
    grid = config.grid()
    _check_grid(grid, config, kinds)
    grid["samples"] = [samples or default_samples for samples in grid["samples"]]
    unset: Json = dict.fromkeys(itertools.filterfalse(config.sets, SEARCHED))
    schedule = config.sets("schedule") or None

    def run_at(swept: Json) -> Run:
        kind, point = kinds[swept["kind"]], {key: swept[key] for key in SWEEPABLE}
        options = (point["options"] or {}) | options_in(swept, MODEL_OPTIONS)
        point["options"] = Options(options if kind.is_users else {})
        point["data_options"] = Options(options_in(swept, DATA_OPTIONS))
        point |= {"warmup": point["warmup"] or 0, "ema": point["ema"] or 0.0}
        if kind.ignores_group and not target_per_group:
            point["group"] = None
        if point["kind"] == "auto":
            rules: Json = {key: None for key in ("optimizer", "penalty") if point[key] == "auto"}
            orbits = point["orbits"] and json.dumps(point["orbits"])
            point |= {"orbits": orbits, "residual_penalty": None, "barron_norm": None}
            return Run(**{**point, **unset, **rules})
        if point["optimizer"] != "auto":
            return resolved(point, kinds)
        run = resolved(point | {"optimizer": "adam"}, kinds)
        adams = run.batch_size, run.warmup or None, run.ema or None
        if leaves_choice(run.penalty, *adams, point["learning_rate"], schedule):
            return resolved(point | {"optimizer": choose(run)}, kinds)
        return run

    points = (dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values()))
    return list(dict.fromkeys(map(run_at, points)))


def _check_grid(grid: dict[str, list], config: Config, kinds: KindTable) -> None:
    """Refuse a setting that no run would use, or that leaves two runs with one id."""
    solvers = [solver_for("adam" if name == "auto" else name) for name in grid["optimizer"]]
    unused = f"does not apply to {grid['optimizer'][0]!r}, which"
    if config.sets("steps") and any(grid["epochs"]):
        raise InputError(
            "steps and epochs both set the length of a run. Remove one, as --set train.steps= does."
        )
    if grid["batch_size"] != [None] and not any(solver.takes_minibatches for solver in solvers):
        raise InputError(f"batch_size {unused} takes the full batch. Remove it.")
    if any(grid["ema"]) and not any(solver.takes_minibatches for solver in solvers):
        raise InputError(f"ema {unused} seeks the minimum of one fixed objective. Remove it.")
    for key in ("learning_rate", "warmup"):
        if any(grid[key]) and not any(solver.has_learning_rate for solver in solvers):
            raise InputError(f"{key} {unused} sets its own step size. Remove it.")
    if grid["orbits"] != [None] and not any(kinds[name].takes_orbits for name in grid["kind"]):
        raise InputError('orbits describes a LEN. Set kind = "len", or remove it.')
    has_residual = any(kinds[name].residual_penalty for name in grid["kind"])
    if grid["residual_penalty"] != [None] and not has_residual:
        raise InputError(
            'residual_penalty is for a plain part. Set kind = "residual", or remove it.'
        )
    names = [*options_in(grid, MODEL_OPTIONS), *(name for o in grid["options"] for name in o or ())]
    if names and not any(kinds[name].is_users for name in grid["kind"]):
        raise InputError(
            f"The option {names[0]!r} is for a model of your own, and kind names none. Remove it, "
            f'or sweep a target\'s option as "{DATA_OPTIONS}{names[0]}".'
        )
    if config.groups and config.molecule:
        raise InputError("A molecule's symmetry follows from its atoms. Remove sweep.group.")
    if any(grid["init_from"]) and (config.groups or options_in(grid, DATA_OPTIONS)):
        raise InputError(
            "The weights of init_from are for one symmetry and one set of inputs. Remove it, or "
            "sweep neither the group nor the target's options."
        )
    if grid["range"] != [None] and config.molecule is None:
        raise InputError("range is that of a molecule's inputs. Add [molecule], or remove it.")
    has_gradients = config.data.gradients or (config.molecule and config.molecule.vectors)
    if grid["gradient_weight"] != [None] and not has_gradients:
        raise InputError(
            "gradient_weight needs gradients. Name them in data.gradients or molecule.forces, or "
            "remove it."
        )
    if "auto" in grid["kind"] and "theory" in grid["penalty"]:
        raise InputError('penalty = "theory" is for one net. Set kind = "averaged", or remove it.')
    if grid["init_run"] != [None] and grid["init_from"] == [None]:
        raise InputError("init_run picks a run from init_from. Set that to its directory.")
    if len({Path(path or "").name for path in grid["init_from"]}) < len(grid["init_from"]):
        raise InputError("Two directories under init_from have the same name. Rename one.")


def resolved(point: Json, kinds: KindTable) -> Run:
    """The run of one net with a named solver, from a value for each key that shapes a run."""
    point = dict(point)
    kind, solver = kinds[point["kind"]], solver_for(point["optimizer"])
    orbits = point["orbits"] if kind.takes_orbits else None
    listed = sum(orbit["count"] for orbit in point["orbits"] or ())
    width = point["width"] = point["width"] or listed or DEFAULT_WIDTH
    if orbits and width % listed:
        raise InputError(
            f"width = {width} is no multiple of the {listed} orbits listed. Leave it out, or make "
            "it a multiple: every count is then multiplied."
        )
    if orbits:
        orbits = json.dumps([o | {"count": o["count"] * width // listed} for o in orbits])
    point["orbits"] = orbits
    if kind.residual_penalty is None or point["residual_penalty"] is None:
        point["residual_penalty"] = kind.residual_penalty
    if solver.needs_float64:
        point["dtype"] = "float64"
    if not solver.takes_minibatches:
        del point["batch_size"], point["ema"]
    if not solver.has_learning_rate:
        point["learning_rate"] = None
        del point["schedule"], point["warmup"]
    elif point["learning_rate"] is None:
        point["learning_rate"] = default_learning_rate(kind.mean_field and point["depth"] == 1)
    if not solver.has_weight_decay:
        del point["weight_decay"]
    if point["penalty"] != "theory":
        del point["barron_norm"]
    run = Run(**point)
    steps = run_length(run.steps, run.epochs, run.samples, run.batch_size, run.warmup)
    return replace(run, steps=steps) if run.epochs else run


def with_steps(run: Run, rows: int) -> Run:
    """With those that any epochs take on this many rows, whose images do not count."""
    return replace(run, steps=run_length(run.steps, run.epochs, rows, run.batch_size, warmup=0))
