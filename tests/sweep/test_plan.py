from dataclasses import replace

import pytest

from gequiv.api import plan
from gequiv.config.reading import read_config
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs, pack_bytes
from gequiv.sweep.planning.programs import ProgramSpec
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
    sweep, packs = planned(small, width=[64], samples=[1000], seed=[*range(100)])
    assert len(packs) > 1
    assert all(pack_bytes(sweep, pack, small) <= small.memory for pack in packs)
