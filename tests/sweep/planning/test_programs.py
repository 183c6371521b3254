import jax
import numpy as np
import pytest

from gequiv.config.reading import read_config
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.programs import ProgramSpec
from tests.devices import abstract_device, lowered
from tests.sweep.configs import config


@pytest.mark.costly
@pytest.mark.parametrize(
    ("platform", "model", "train"),
    [
        ("cuda", {"implementation": "pallas"}, {"batch_size": 8}),
        ("cuda", {"kind": "len", "depth": 2, "implementation": "fourier"}, {"optimizer": "lm"}),
        ("cuda", {"kind": "augmented"}, {"batch_size": 8, "patience": 4}),
        ("tpu", {}, {"batch_size": 8, "penalty": 1e-4}),
        ("tpu", {"kind": "len", "depth": 2, "implementation": "fourier"}, {}),
    ],
)
def test_the_whole_training_program_lowers_for_accelerators(platform, model, train):
    with abstract_device(platform):
        sweep = plan(read_config(config(model=model, train=train, width=[2, 4])))
        (pack,) = make_packs(sweep, sweep.runs, Hardware.here())
        spec = ProgramSpec.of(sweep, pack)
        program = spec.program(sweep)
    prepared = PreparedPack(sweep, pack, spec, program, StartingWeights(sweep, None))
    with jax.enable_x64(spec.run.dtype == "float64"):
        advance = jax.vmap(program.trainer.advance, (0, 0, None))
        text = lowered(
            platform, advance, *jax.device_get((prepared.first_state, prepared.jobs)), np.int32(9)
        )
    assert "stablehlo.while" in text
    assert ("xla.gpu.triton" in text) == (platform == "cuda" and "depth" not in model)
