"""The lone pack of a config, ready to train."""

from gequiv.config.reading import read_config
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.programs import ProgramSpec


def first_pack(tables, data, models=None):
    sweep = plan(read_config(tables), data, models)
    (pack,) = make_packs(sweep, sweep.trials.values(), Hardware.here())
    spec = ProgramSpec.of(sweep, pack)
    return pack, PreparedPack(sweep, pack, spec, spec.program(sweep), StartingWeights(sweep, None))
