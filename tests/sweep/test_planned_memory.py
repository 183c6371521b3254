import numpy as np

from gequiv.config.reading import read_config
from gequiv.sweep.planning.costs import RunCosts
from gequiv.sweep.planning.plan import plan
from tests.devices import abstract_device


def test_a_gpus_step_on_forces_is_planned_with_its_hidden_values():
    """The kernel that stores none has no second derivatives, so it takes only the energies."""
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
