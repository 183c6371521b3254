from dataclasses import replace

import pytest

from gequiv.config.reading import read_config
from gequiv.sweep.costs import Hardware
from gequiv.sweep.packs import Shape
from gequiv.sweep.plan import make_packs, pack_bytes
from gequiv.sweep.study import Study
from tests.sweep.configs import config

CPU = Hardware("cpu", "cpu", 1, 1, 2**29, 2)
GPU = Hardware("gpu", "H100", 4, 1, 40 * 2**30, 1)


def planned(hardware, **sweep):
    study = Study.of(read_config(config((), {"activation": "relu"}, {"steps": 300}, **sweep)))
    return study, make_packs(study, study.runs, hardware)


@pytest.mark.parametrize(("hardware", "most"), [(CPU, 5), (GPU, 1)])
def test_a_few_programs_serve_a_whole_grid(hardware, most):
    grid = {"width": [8, 16, 32, 64, 128], "samples": [64, 256, 1024], "seed": [*range(8)]}
    study, packs = planned(hardware, **grid)
    assert len({Shape.of(study, pack) for pack in packs}) <= most
    assert sorted(name for pack in packs for name in pack.runs) == sorted(study.trials)
    for pack in packs:
        runs = [study.trials[name] for name in pack.runs]
        assert all(run.width <= pack.width and run.samples <= pack.rows for run in runs)


def test_a_tiny_run_is_not_padded_to_a_huge_one():
    _, packs = planned(CPU, width=[2, 4096], samples=[5000], seed=[0, 1])
    assert {pack.width for pack in packs} == {2, 4096}


def test_packs_fit_the_memory():
    small = replace(GPU, memory=2**24)
    study, packs = planned(small, width=[64], samples=[1000], seed=[*range(100)])
    assert len(packs) > 1
    assert all(pack_bytes(study, pack, small) <= small.memory for pack in packs)
