"""`tune`: from a config to the fastest way of training it on this device."""

import pandas as pd

from gequiv.api.data_files import data_files
from gequiv.config.reading import ConfigSource, read_config
from gequiv.config.tables import Config
from gequiv.memory import within_memory
from gequiv.models.kinds import Models
from gequiv.store.files import PathLike
from gequiv.store.outputs import output_path
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.tuning.programs import tune_programs
from gequiv.sweep.tuning.search import Measurement


def tune(
    config: ConfigSource | Config,
    out: PathLike,
    data: object = None,
    *,
    models: Models | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Time the ways in which a config could train on this device, and save the fastest.

    For each compiled program of the sweep, it chooses the implementation, then the tile (the rows
    taken at a time), and then the number of runs that a device holds at a time. Each candidate
    costs a compilation, so tuning pays only before a long sweep. A sweep takes the choices only if
    its config names the file in `train.tuning`.

    An implementation or a tile must reproduce the reference objective and gradient, and a default
    gives way only to a candidate that is 5 % faster. For a model of your own, and under "lm" and
    the exchange, only the number of runs is tuned.

    Args:
        config: The path of a TOML file, or a dict of its tables, as in `run_sweep`.
        out: The JSON file to write. What it holds for other programs and other devices is kept.
        data: Data to use in place of the config's file or target, as in `run_sweep`.
        models: A dict of your own kinds of model, as in `run_sweep`.
        progress: Whether to show progress on standard error. The default is True.

    Returns:
        A DataFrame with a row for each candidate. `program` is the program's number and
        description. `setting` is "implementation", "tile" or "runs_a_device", and `value` is what
        was tried for it. `milliseconds` is the time of one step of all the runs that train
        together, and is missing for a candidate that was refused. `verdict` marks the "default" and
        the "chosen" candidates, or says why one was refused.

    Example:
        Under "lm", only the number of runs at a time is tuned, which keeps this example quick.

        >>> import numpy as np
        >>> import gequiv as gq
        >>> x = np.random.default_rng(0).normal(size=(100, 2))
        >>> config = {"symmetry": {"group": "S2"}, "model": {"width": 8}, "train": {"steps": 200}}
        >>> config["train"]["optimizer"] = "lm"
        >>> times = gq.tune(config, "tuning.json", (x, x.max(axis=1)))
        >>> times[["setting", "value", "verdict"]]
                 setting  value          verdict
        0  runs_a_device      1  default, chosen
        >>> config["train"]["tuning"] = "tuning.json"  # a sweep of this config now takes them
    """
    settings = config if isinstance(config, Config) else read_config(config)
    path = output_path(out, data_files(settings))
    with within_memory():
        measured = tune_programs(plan(settings, data, models), path, progress)
    return pd.DataFrame(measured, columns=list(Measurement._fields))
