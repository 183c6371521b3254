from dataclasses import replace

import jax
import numpy as np
import pytest

from gequiv.config.reading import read_config
from gequiv.sweep.execution.prepared_pack import PreparedPack
from gequiv.sweep.execution.starting_weights import StartingWeights
from gequiv.sweep.planning.costs import Hardware, RunCosts
from gequiv.sweep.planning.packs import make_packs, pack_bytes
from gequiv.sweep.planning.plan import plan
from gequiv.sweep.planning.programs import ProgramSpec
from tests.devices import abstract_device
from tests.sweep.configs import config

CPU = Hardware("cpu", "cpu", 1, 1, 2**29, 2)
GPU = Hardware("gpu", "H100", 4, 1, 40 * 2**30, 1)


def planned(hardware, **grid):
    sweep = plan(read_config(config((), {"activation": "relu"}, {"steps": 300}, **grid)))
    return sweep, make_packs(sweep, sweep.runs, hardware)


@pytest.mark.parametrize(("hardware", "most"), [(CPU, 5), (GPU, 1)])
def test_a_few_programs_serve_a_whole_grid(hardware, most):
    grid = {"width": [8, 16, 32, 64, 128], "samples": [64, 256, 1024], "seed": [*range(8)]}
    sweep, packs = planned(hardware, **grid)
    assert len({ProgramSpec.of(sweep, pack) for pack in packs}) <= most
    assert sorted(name for pack in packs for name in pack.runs) == sorted(sweep.trials)
    for pack in packs:
        runs = [sweep.trials[name] for name in pack.runs]
        assert all(run.width <= pack.width and run.samples <= pack.rows for run in runs)


def test_a_tiny_run_is_not_padded_to_a_huge_one():
    _, packs = planned(CPU, width=[2, 4096], samples=[5000], seed=[0, 1])
    assert {pack.width for pack in packs} == {2, 4096}


def test_packs_fit_the_memory():
    small = replace(GPU, memory=2**24)
    sweep, packs = planned(small, width=[1024], samples=[1000], seed=[*range(100)])
    assert len(packs) > 1
    assert all(pack_bytes(sweep, pack, small) <= small.memory for pack in packs)


@pytest.mark.costly
@pytest.mark.parametrize(
    ("model", "train"),
    [
        ({"width": 256}, {}),
        ({"width": 128, "activation": "relu"}, {"batch_size": 64}),
        ({"kind": "len", "width": 32, "depth": 2}, {"penalty": 1e-5}),
        ({"width": 32}, {"optimizer": "lm"}),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_the_planned_memory_is_near_the_compilers(model, train):
    """`scripts/check-accelerators` holds the same against an H100's compiler."""
    sweep, hardware = plan(read_config(config({"samples": 4096}, model, train))), Hardware.here()
    (pack,) = make_packs(sweep, sweep.runs, hardware)
    spec = ProgramSpec.of(sweep, pack)
    with jax.enable_x64(spec.run.dtype == "float64"):
        program = spec.program(sweep)
        prepared = PreparedPack(sweep, pack, spec, program, StartingWeights(sweep, None))
        usage = program.compiled(prepared.first_state, prepared.jobs, 1).memory_analysis()
    used = usage.temp_size_in_bytes + usage.argument_size_in_bytes + usage.output_size_in_bytes
    assert used / 3 <= pack_bytes(sweep, pack, hardware) <= 3 * used


def test_a_gpus_step_on_forces_is_planned_with_its_hidden_values():
    """The Pallas kernel stores none, but has no second derivatives, so it takes only energies."""
    rows = np.random.default_rng(0).normal(size=(2, 40, 5, 3))
    tables = {
        "molecule": {"forces": "forces", "elements": [*"CHHHH"]},
        "model": {"width": 8, "dtype": "float32"},
        "train": {"optimizer": "adam"},
    }
    arrays = {"positions": rows[0], "forces": rows[1], "energy": rows[0, :, 0, 0]}
    sweep = plan(read_config(tables), arrays)
    wide = sweep.architecture(run := sweep.runs[0])
    with abstract_device("cuda"):
        assert wide.implementation_for(2048) == "pallas"
        assert RunCosts(sweep, run, wide).scratch_bytes(2048, 0, None) > 4 * 4 * 2048 * wide.neurons
