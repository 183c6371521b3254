import json
import shutil

import jax
import pandas as pd
import pytest
import tomli_w

import gequiv as gq
from gequiv.cli import main
from gequiv.ops.implementations import Implementation
from gequiv.ops.two_layer import implementations
from gequiv.signature.reuse import forget_programs
from gequiv.store.run_directory.manifest import Manifest
from gequiv.sweep.tuning import search
from gequiv.train.problem import problem
from gequiv.train.runtime.program import Program
from tests.sweep.configs import config

QUIET = {"report": False, "progress": False}
DEVICE = jax.devices()[0].device_kind
DEFAULT = "tiled" if jax.default_backend() == "cpu" else "pallas"


def tables(tuning=None, seeds=4, samples=16, **train):
    named = {} if tuning is None else {"tuning": str(tuning)}
    return config({"samples": samples}, (), {"steps": 40} | named | train, seed=[*range(seeds)])


def rigged_clock(self, candidate):
    """The reference is fastest, then tiles of 8 rows, then one run a device."""
    gains = (
        candidate.spec.tuned_implementation == "plain",
        candidate.spec.tile == 8,
        candidate.lanes == jax.device_count(),
    )
    return 0.5 ** sum(gains)


@pytest.fixture(scope="module")
def more_implementations():
    """One more that is right, and two that are not."""
    plain = implementations.IMPLEMENTATIONS["reference"].build

    def wrong(net, case):
        right = plain(net, case)
        return right._replace(forward=lambda *arguments: 1.01 * right.forward(*arguments))

    def broken(net, case):
        raise RuntimeError("the compiler gave up")

    with pytest.MonkeyPatch.context() as patch:
        for build in (plain, wrong, broken):
            name = "plain" if build is plain else build.__name__
            patch.setitem(
                implementations.IMPLEMENTATIONS, name, Implementation(build, lambda case: 99)
            )
        yield


@pytest.fixture(scope="module")
def tuned(more_implementations, tmp_path_factory):
    path = tmp_path_factory.mktemp("tuning") / "tuning.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search.TuningSearch, "_step_milliseconds", rigged_clock)
        return path, gq.tune(tables(), path, progress=False)


@pytest.fixture(scope="module")
def calm(tuned, tmp_path_factory):
    """A sweep that took the choices, and was never stopped."""
    folder = tmp_path_factory.mktemp("calm")
    return folder, gq.run_sweep(tables(tuned[0]), folder, **QUIET)


@pytest.mark.costly
def test_the_fastest_right_candidates_are_saved(tuned):
    path, measured = tuned
    (entry,) = json.loads(path.read_text())["programs"]
    wanted = {"device": DEVICE, "implementation": "plain", "tile": 8, "runs_a_device": 1}
    assert entry["choice"] == wanted
    verdicts = measured.set_index("value")["verdict"]
    assert "differs from the reference" in verdicts["wrong"]
    assert "the compiler gave up" in verdicts["broken"]
    assert verdicts[DEFAULT] == "default"
    if DEFAULT == "tiled":  # the same program; and not for this device
        assert not {"xla", "pallas"} & {*verdicts.index}


def test_a_sweep_takes_the_choices_and_keeps_them_without_the_file(
    tuned, calm, tmp_path, monkeypatch
):
    path, tiles, sum_rows = shutil.copy(tuned[0], tmp_path), set(), problem.sum_rows

    def stop(event):
        raise KeyError

    def spy(tiled, *arguments):
        tiles.add(tiled.tile)
        return sum_rows(tiled, *arguments)

    untuned = gq.run_sweep(tables(), tmp_path / "untuned", **QUIET)
    with pytest.raises(KeyError):
        gq.run_sweep(tables(path), tmp_path / "stopped", callbacks=[stop], **QUIET)
    (tmp_path / "tuning.json").unlink()
    monkeypatch.setattr(problem, "sum_rows", spy)
    forget_programs()
    resumed = gq.run_sweep(tables(path), tmp_path / "stopped", **QUIET)
    assert tiles == {8}
    pd.testing.assert_frame_equal(resumed, calm[1], check_exact=True)
    assert list(resumed["run"]) == list(untuned["run"])
    assert list(resumed["test_mse"]) == pytest.approx(list(untuned["test_mse"]), rel=1e-3)
    manifest, plain = (Manifest.read(tmp_path / name) for name in ("stopped", "untuned"))
    assert [(pack.tuned.tile, pack.lanes) for pack in manifest.packs] == [(8, jax.device_count())]
    assert [*manifest.implementations.values()] == ["plain"]
    assert [pack.tuned for pack in plain.packs] == [None]


def test_another_device_resumes_with_the_defaults_and_says_so(tuned, calm, tmp_path):
    shutil.copytree(calm[0], tmp_path, dirs_exist_ok=True)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(manifest.read_text().replace(f'"device": "{DEVICE}"', '"device": "TPU"'))
    with pytest.warns(UserWarning, match="was tuned for TPU"):
        gq.run_sweep(tables(tuned[0]), tmp_path, **QUIET)
    assert [*Manifest.read(tmp_path).implementations.values()] == [f"plain, then {DEFAULT}"]


def test_a_program_that_the_file_lacks_takes_the_defaults_and_says_so(tuned, tmp_path):
    with pytest.warns(UserWarning, match=r"no choices for 1 program\(s\)"):
        gq.run_sweep(config(train={"tuning": str(tuned[0])}), tmp_path, **QUIET)
    assert [pack.tuned for pack in Manifest.read(tmp_path).packs] == [None]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: None, "does not exist. Write it with `gequiv tune"),
        (lambda text: text[:40], "not a tuning file, or is damaged"),
        (lambda text: text.replace('"tile": 8', '"tile": 0'), "tile: input should be greater"),
        (lambda text: text.replace('"plain"', '"spectral"'), "cannot take.*needs an element"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 9'), "Upgrade"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_trained(tuned, tmp_path, edit, message):
    if (text := edit(tuned[0].read_text())) is not None:
        (tmp_path / "t.json").write_text(text)
    with pytest.raises(gq.InputError, match=message):
        gq.run_sweep(tables(tmp_path / "t.json"), tmp_path / "out", **QUIET)
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_a_pack_that_does_not_fit_is_halved_first(tmp_path, monkeypatch):
    compiled = Program.compiled

    def cramped(self, states, jobs, lanes):
        if lanes > 2 * jax.device_count():
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return compiled(self, states, jobs, lanes)

    monkeypatch.setattr(Program, "compiled", cramped)
    monkeypatch.setattr(search.TuningSearch, "_step_milliseconds", lambda self, candidate: 1.0)
    settings = tables(seeds=8 * jax.device_count(), optimizer="lm", steps=2)
    measured = gq.tune(settings, tmp_path / "t.json", progress=False).set_index("value")
    assert measured["verdict"].to_dict() == {
        8: "out of memory",
        4: "out of memory",
        2: "default, chosen",
        1: "",
    }
    assert '"runs_a_device": 2' in (tmp_path / "t.json").read_text()


def test_another_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "notes.json").write_text('{"mine": 1}')
    with pytest.raises(gq.InputError, match="not a tuning file"):
        gq.tune(tables(), path, progress=False)
    assert path.read_text() == '{"mine": 1}'


@pytest.mark.costly
def test_the_command_times_for_real_and_keeps_earlier_entries(tuned, tmp_path, capsys):
    shutil.copy(tuned[0], tmp_path / "t.json")
    settings = tables("t.json", seeds=1, samples=64)
    settings["model"] = {"width": 4, "implementation": "tiled"}
    (tmp_path / "c.toml").write_text(tomli_w.dumps(settings))
    with pytest.raises(SystemExit) as stop:
        main(["tune", str(tmp_path / "c.toml")])
    out = capsys.readouterr().out
    assert stop.value.code == 0
    assert (
        out.count("implementation") == 1
    )  # an implementation that the config names is not changed
    assert out.count(" tile ") == 3
    assert len(json.loads((tmp_path / "t.json").read_text())["programs"]) == 2
