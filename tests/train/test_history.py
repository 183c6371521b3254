import jax
import numpy as np
import pytest
from flax import nnx

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from gequiv.train.records.history import Cadence
from tests import oracles
from tests.train.cases import HELD_OUT, X, Y, weights_of


def fit(**options):
    return gq.fit(nnx.Linear(3, 1, rngs=nnx.Rngs(0)), X, Y, **options)


@pytest.mark.parametrize("slots", [50, 777, 10_000])
@pytest.mark.parametrize("steps", [1, 7, 2000, 123_457, 2**30 - 1])
def test_slots_are_exact_on_the_host_and_in_a_program(steps, slots):
    ends = np.arange(1, slots + 1) * steps // slots
    at = np.clip(np.r_[ends - 1, ends, ends + 1], 1, steps)
    cadence = Cadence(*np.int32([steps, slots, steps, 1]))
    for slot in (Cadence.slot, jax.jit(Cadence.slot)):
        some = at[:: len(at) // 100]
        got = [int(slot(cadence, np.int32(step))) for step in some]
        assert got == (-(-slots * some // steps) - 1).tolist()


@pytest.mark.parametrize(
    ("steps", "gap"), [(100, 10), (2000, 40), (5000, 100), (6000, 100), (100_000, 100)]
)
def test_the_history_grows_with_the_run(steps, gap):
    assert fit(steps=steps).history["step"].tolist() == list(range(gap, steps + 1, gap))


def test_further_records_cost_little_validation():
    held_out = tuple(np.tile(side, (2, 1)) for side in HELD_OUT)
    steps = fit(steps=48_000, batch_size=4, validation=held_out).history["step"]
    assert set(np.diff(steps)) == {8 * 120 // 4}


def test_patience_validates_as_it_does_in_a_short_run():
    steps = fit(steps=20_000, patience=20_000, validation=HELD_OUT).history["step"]
    assert steps.tolist() == list(range(400, 20_001, 400))


@pytest.mark.parametrize(
    ("epochs", "batch_size", "period"), [(3, 1, 60), (49, 7, 9), (1100, 59, 2)]
)
def test_every_epoch_ends_with_a_record(epochs, batch_size, period):
    steps = fit(epochs=epochs, batch_size=batch_size).history["step"]
    assert {*range(period, epochs * period + 1, period)} <= {*steps.tolist()}
    assert len(steps) >= 10


@pytest.mark.costly
def test_a_long_fit_that_began_with_fifty_slots_resumes(tmp_path, sigterm_after):
    sigterm_after(3)
    with pytest.raises(gq.Interrupted):
        fit(steps=20_000, checkpoint_dir=tmp_path, checkpoint_every=0)
    series = Checkpoints(tmp_path / "fit")
    arrays, note = series.latest()
    short = {name: arrays[name][:, :50] for name in ("state.history", "state.history_steps")}
    series.save(arrays | short, note)
    resumed, unbroken = fit(steps=20_000, checkpoint_dir=tmp_path), fit(steps=20_000)
    oracles.assert_close(weights_of(resumed), weights_of(unbroken), 0)
    oracles.assert_close(resumed.history, unbroken.history, 0)


@pytest.mark.costly
def test_a_sweeps_run_keeps_its_records_in_any_company(tmp_path):
    def steps_told(name, steps):
        events = []
        config = {
            "data": {"target": "swirl", "samples": 16, "validation_samples": 16},
            "model": {"width": 2},
        }
        config |= {"train": {"optimizer": "adam"}, "sweep": {"steps": steps}}
        gq.run_sweep(config, tmp_path / name, callbacks=[events.append], report=False)
        runs = {event.run for event in events}
        return sorted(([e.step for e in events if e.run == run] for run in runs), key=len)

    short, long = steps_told("both", [130, 8000])
    assert ([short], long) == (steps_told("alone", [130]), list(range(100, 8001, 100)))
