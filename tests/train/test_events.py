import pickle
import struct
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import gequiv as gq
from gequiv.train.runtime.replay import Replay
from gequiv.train.settings import AUTO_PENALTIES
from tests import oracles
from tests.train.cases import HELD_OUT, X, Y, assert_same_fit, averaged, stateful
from tests.train.sources.test_sources import pairs


def fit(**more):
    def loss(out, y):
        return {"gap": jnp.square(out - y)}

    options = {"steps": 130, "batch_size": 8, "loss": loss, "validation": HELD_OUT}
    return gq.fit(averaged(), X, Y, **options | more)


@pytest.fixture(scope="module")
def unwatched():
    return fit()


@pytest.fixture(scope="module")
def watched():
    events = []
    return fit(callbacks=[events.append, lambda event: event.terms.clear()]), events


def test_events_are_the_history_and_change_nothing(watched, unwatched):
    result, events = watched
    assert_same_fit(result, unwatched)
    rows = [vars(event) | event.terms for event in events]
    for name, values in unwatched.history.items():
        assert [row[name] for row in rows] == values.tolist()
    assert [event.is_last for event in events] == [False] * (len(events) - 1) + [True]
    assert {(event.run, event.penalty) for event in events} == {(None, None)}


def test_each_penalty_tried_has_its_own_events():
    events = []
    fit(penalty="auto", steps=4, callbacks=[events.append])
    assert sorted(event.penalty for event in events if event.is_last) == list(AUTO_PENALTIES)


def test_a_resumed_fit_tells_of_each_record_once(unwatched, tmp_path, sigterm_after):
    events = []
    sigterm_after(2)
    with pytest.raises(gq.Interrupted):
        fit(callbacks=[events.append], checkpoint_dir=tmp_path, checkpoint_every=0)
    for _ in range(2):
        fit(callbacks=[events.append], checkpoint_dir=tmp_path)
    assert [event.step for event in events] == unwatched.history["step"].tolist()


@pytest.mark.parametrize("step", [60, 130])
def test_a_callback_that_raises_costs_no_work_and_no_record(step, unwatched, tmp_path):
    def fragile(event):
        if event.step >= step:
            raise ZeroDivisionError

    events = []
    with pytest.raises(ZeroDivisionError, match="The callback fragile raised this at step"):
        fit(callbacks=[fragile, events.append], checkpoint_dir=tmp_path)
    assert_same_fit(fit(callbacks=[events.append], checkpoint_dir=tmp_path), unwatched)
    assert [event.step for event in events] == unwatched.history["step"].tolist()


def test_a_callback_that_exits_leaves_a_checkpoint(tmp_path):
    with pytest.raises(SystemExit):
        fit(callbacks=[sys.exit], checkpoint_dir=tmp_path)
    assert any(tmp_path.glob("fit/0*"))


@pytest.mark.parametrize("callbacks", [print, [3], "print"])
def test_callbacks_are_a_list_of_functions(callbacks):
    with pytest.raises(gq.InputError, match=r"as in \[print\]"):
        fit(callbacks=callbacks)


def assert_has_its_loss(event):
    """The validation loss was measured inside the program, on the weights of that step."""
    error = np.mean((event.model(HELD_OUT[0]) - HELD_OUT[1]) ** 2)
    np.testing.assert_allclose(error, event.val_loss, 1e-5)


@pytest.mark.parametrize("spared_bytes", [2**28, 0])
def test_an_events_model_is_that_of_a_fit_that_ends_there(spared_bytes, monkeypatch):
    monkeypatch.setattr("gequiv.train.runtime.program.MAX_SPARED_BYTES", spared_bytes)
    models = {}

    def keep(event):
        if event.step in (40, 50, 90):
            models[event.step] = event.model

    def fit(steps, **more):
        options = {"batch_size": 8, "schedule": "constant", "ema": 0.9}
        return gq.fit(stateful(), X, Y, steps=steps, **options, **more)

    assert_same_fit(fit(100, callbacks=[keep]), fit(100))
    for step in (40, 50, 90):
        oracles.assert_close(models[step](X), fit(step).model(X), 0)


@pytest.mark.costly
@pytest.mark.parametrize(
    "options",
    [
        {"steps": 300, "patience": 16},  # more records than slots
        {"steps": 30, "penalty": "auto"},
        {"steps": 30, "optimizer": "lm"},
        {"epochs": 5, "batch_size": 8, "x": pairs(), "y": None},
    ],
)
@pytest.mark.parametrize("seconds", [0, 0.5])
def test_every_events_model_has_its_loss(options, seconds, monkeypatch):
    monkeypatch.setattr("gequiv.train.runtime.driver.CHUNK_SECONDS", seconds)
    monkeypatch.setattr("gequiv.train.runtime.feed.WINDOW_ROWS", 100)
    events = []
    options = {"x": X, "y": Y, "validation": HELD_OUT} | options
    result = gq.fit(averaged(), callbacks=[assert_has_its_loss, events.append], **options)
    told = [event.step for event in events if event.penalty in (None, result.penalty)]
    assert told == result.history["step"].tolist()


def test_a_model_that_is_not_read_is_never_made(monkeypatch):
    monkeypatch.delattr(Replay, "weights")
    events = []
    fit(callbacks=[events.append])
    assert pickle.loads(pickle.dumps(events)) == events
    with pytest.raises(gq.InputError, match="Read it inside the callback"):
        _ = events[0].model


def test_tensorboard_logs_are_those_that_its_library_writes(watched, tmp_path):
    tensorboardX = pytest.importorskip("tensorboardX")
    result, events = watched
    log = gq.TensorBoard(tmp_path / "ours")
    for event in events:
        log(event)
    (path,) = tmp_path.glob("ours/*tfevents*")
    content, bodies = path.read_bytes(), []
    while content:
        (size,) = struct.unpack_from("<Q", content)
        bodies.append(content[12 : 12 + size])
        content = content[16 + size :]
    writer = tensorboardX.RecordWriter(str(tmp_path / "theirs"))
    for body in bodies:
        writer.write(body)
    writer.close()
    assert path.read_bytes() == (tmp_path / "theirs").read_bytes()
    records = map(tensorboardX.proto.event_pb2.Event.FromString, bodies)
    rows = [{"step": r.step} | {v.tag: v.simple_value for v in r.summary.value} for r in records]
    for name, values in result.history.items():
        assert [row[name] for row in rows] == values.tolist()


def test_tensorboard_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(gq.InputError, match=r"pip install .gequiv\[tensorboard\]"):
        gq.TensorBoard(tmp_path)
