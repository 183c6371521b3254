import resource

import numpy as np
import pytest

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from gequiv.store.files import locked


def numbers(seed):
    return {"weights": np.random.default_rng(seed).normal(size=20_000)}


@pytest.fixture
def saved(tmp_path):
    series = Checkpoints(tmp_path)
    for seed in range(3):
        series.save(numbers(seed), {"seed": seed})
    return series


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage", [flip_a_byte, lambda p: p.write_bytes(b""), lambda p: p.unlink()]
)
def test_damage_falls_back_to_the_one_before(saved, tmp_path, damage):
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00000002", "00000003"]
    files = (path for path in (tmp_path / "00000003").rglob("*") if path.is_file())
    damage(max(files, key=lambda path: path.stat().st_size))
    series = Checkpoints(tmp_path)
    with pytest.warns(UserWarning, match="damaged.*the one before"):
        arrays, note = series.latest()
    assert note == {"seed": 1}
    np.testing.assert_array_equal(arrays["weights"], numbers(1)["weights"])
    series.save(numbers(4), {})
    assert {path.name for path in tmp_path.iterdir()} == {
        "00000002",
        "00000003.damaged",
        "00000004",
    }


def test_a_write_that_runs_out_of_room_leaves_the_last_checkpoint(saved, tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, before[1]))
    try:
        with pytest.raises(gq.StorageError, match="disk is full.*intact"):
            saved.save(numbers(3), {"seed": 3})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert Checkpoints(tmp_path).latest()[1] == {"seed": 2}
    assert len(list(tmp_path.iterdir())) == 2


def test_a_newer_format_is_refused_and_not_taken_for_damage(saved, tmp_path):
    saved.save(numbers(3), {"format_version": 2})
    with pytest.raises(gq.InputError, match="format version 2.*Upgrade"):
        Checkpoints(tmp_path).latest()


def test_a_directory_is_held_by_one_at_a_time(tmp_path):
    with locked(tmp_path), pytest.raises(gq.InputError, match="Another process"):
        locked(tmp_path).__enter__()
    with locked(tmp_path):
        assert (tmp_path / ".lock").exists()
