"""Read a config's data, with what earlier run directories decided about them, into a sweep."""

from contextlib import suppress
from functools import partial

from gequiv.config.tables import Config
from gequiv.datasets.dataset import load_dataset
from gequiv.datasets.recorded import RecordedData
from gequiv.errors import InputError
from gequiv.memory import within_memory
from gequiv.models.finished.loading import read_recorded, read_run
from gequiv.models.kinds import KindTable, Models
from gequiv.store.files import Location, location
from gequiv.sweep.planning.cases import Cases
from gequiv.sweep.planning.searches import first_stage
from gequiv.sweep.planning.sweep import Sweep


def plan(
    config: Config,
    data: object = None,
    models: Models | None = None,
    directory: Location | None = None,
) -> Sweep:
    """Read a config's data and check its runs, without writing anything.

    What `directory` has decided stands. One that cannot be continued is refused when it is claimed.
    """
    kinds = KindTable(models)
    earlier, solvers, searches = None, {}, {}
    with suppress(InputError):
        if directory:
            recorded = read_recorded(directory)
            earlier = recorded.earlier()
            config = _with_defaults_of(recorded.config, config)
            solvers, searches = recorded.manifest.solvers, recorded.manifest.searches
    config = _with_settings_of_start(config, kinds)
    cross_validates = "auto" in config.grid()["kind"] if earlier else _spares_validation(config)
    with within_memory():
        load = partial(
            load_dataset,
            earlier=earlier,
            molecule=config.molecule,
            starts=[] if earlier and earlier.split else _data_of_starts(config),
            cross_validates=cross_validates,
            averages=not _has_only_short_orbits(config),
        )
        sweep = Sweep(Cases(config, data, load), kinds, solvers)
        for run in (run for run in sweep.runs if run.kind == "auto"):
            sweep.adopt({run.id: searches.get(run.id) or first_stage(sweep, run)})
    return sweep


def _with_defaults_of(earlier: Config, config: Config) -> Config:
    """A directory keeps the default kind, solver and exchanges of atoms that it began with."""
    if "kind" not in config.model.model_fields_set and earlier.model.kind in ("averaged", "auto"):
        config = config.with_defaults("model", kind=earlier.model.kind)
    began_with_adam = earlier.train.optimizer == "adam" and earlier.model.kind != "auto"
    if began_with_adam and config.train.optimizer == "auto":
        train = config.train.model_copy(update={"optimizer": "adam"})  # as set, so it is recorded
        config = config.model_copy(update={"train": train})
    return _with_exchanges_of(earlier, config)


def _with_exchanges_of(earlier: Config, config: Config) -> Config:
    if config.molecule and config.molecule.permutations is None and earlier.molecule:
        return config.with_defaults("molecule", permutations=earlier.molecule.permutations)
    return config


def _has_only_short_orbits(config: Config) -> bool:
    grid = config.grid()
    return all(grid["orbits"]) and {"len", "residual"}.issuperset(grid["kind"])


def _spares_validation(config: Config) -> bool:
    """Whether folds can make every choice. Members that go on from init_from have none."""
    grid = config.grid()
    compares_starts = any(grid["init_from"]) and bool(config.sweep)
    return grid["kind"] == ["auto"] and grid["patience"] == [None] and not compares_starts


def _with_settings_of_start(config: Config, kinds: KindTable) -> Config:
    """Weights to start from bring their range, exchanges and kind "auto", unless those are set."""
    grid = config.grid()
    takes_range = config.molecule and grid["range"] == [None]
    if (path := grid["init_from"][0]) and (config.molecule or not config.sets("kind")):
        with suppress(InputError):  # `StartingWeights` says what is wrong with them
            start = read_run(location(path), grid["init_run"][0], kinds).run
            config = _with_exchanges_of(read_recorded(location(path)).config, config)
            if takes_range:
                config = config.with_defaults("molecule", range=start.range)
            if start.kind == "auto" and not config.sets("kind"):
                config = config.with_defaults("model", kind="auto")
    return config


def _data_of_starts(config: Config) -> list[RecordedData]:
    """What each directory in `init_from` knows of its rows. A faulty one is refused later."""
    starts = []
    for path in map(location, filter(None, config.grid()["init_from"])):
        with suppress(InputError):
            recorded = read_recorded(path)
            starts.append(earlier := recorded.earlier())
            if earlier.split is None and (then := recorded.config).data.path:
                data = load_dataset(then.data, then.symmetry, None, earlier, then.molecule)
                if data.fingerprint == earlier.record.fingerprint:
                    starts[-1] = earlier._replace(split=data.split())
    return starts
