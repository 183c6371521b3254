import asyncio
import errno
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gequiv as gq
from gequiv.store.checkpoints import Checkpoints
from tests.compatibility.cases import STOPPED


def numbers(seed):
    return {"weights": np.random.default_rng(seed).normal(size=20_000)}


@pytest.fixture(scope="module")
def three_saves(tmp_path_factory):
    series = Checkpoints(tmp_path_factory.mktemp("series"))
    for seed in range(3):
        series.save(numbers(seed), {"seed": seed})
    return series.directory


@pytest.fixture
def saved(three_saves, tmp_path):
    series = Checkpoints(shutil.copytree(three_saves, tmp_path, dirs_exist_ok=True))
    series.latest()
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


# A command that works on a series. The command line keeps Orbax's unfinished tasks quiet.
COMMAND = """
import gc, resource, time
from pathlib import Path
import numpy as np
from gequiv.cli import main
from gequiv.cli.commands import app
from gequiv.store.checkpoints import Checkpoints

@app.command()
def read(folder: Path):
    series = Checkpoints(folder)
    print(series.latest()[1])
    print(series.latest()[1])

@app.command()
def overfill(folder: Path):
    arrays = {f"a{n}": np.random.default_rng(n).normal(size=5000) for n in range(30)}
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    Checkpoints(folder).save(arrays, {})

try:
    main()
finally:
    time.sleep(0.5)  # for the tasks that were under way
    gc.collect()
"""


def run_command(name, folder):
    command = [sys.executable, "-c", COMMAND, name, folder]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.costly
def test_data_files_that_are_cut_short_give_one_message(saved, tmp_path):
    saved.save({f"a{n}": numbers(n)["weights"] for n in range(30)}, {})
    for file in tmp_path.glob("00000004/state/ocdbt.process_0/d/*"):
        os.truncate(file, file.stat().st_size // 3)
    done = run_command("read", tmp_path)
    (message,) = done.stderr.splitlines()
    assert "00000004 is damaged" in message
    assert (done.returncode, done.stdout) == (0, "{'seed': 2}\n" * 2)


@pytest.mark.parametrize("word", ["skip_deserialize", "np.ndarray", "{"])
def test_garbled_metadata_are_damage(saved, tmp_path, word):
    path = tmp_path / "00000003/state/_METADATA"
    path.write_text(path.read_text().replace(word, "x"))
    with pytest.warns(UserWarning, match="damaged.*the one before"):
        assert Checkpoints(tmp_path).latest()[1] == {"seed": 1}


@pytest.mark.parametrize(
    "error", [OSError(errno.EIO, "Input/output error"), AttributeError("a changed interface")]
)
def test_a_readers_fault_is_not_damage(saved, tmp_path, monkeypatch, error):
    monkeypatch.setattr("orbax.checkpoint.v1.load", mock.Mock(side_effect=error))
    with pytest.raises(gq.StorageError, match=error.args[-1]):
        Checkpoints(tmp_path).latest()


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO])
@pytest.mark.parametrize(
    ("method", "name"), [("iterdir", ""), ("open", "gequiv-checkpoint"), ("open", "manifest.ocdbt")]
)
def test_what_cannot_be_read_is_not_taken_for_missing(saved, tmp_path, code, method, name):
    real = getattr(Path, method)

    def failing(path, *arguments, **options):
        if path.name == (name or tmp_path.name):
            raise OSError(code, os.strerror(code))
        return real(path, *arguments, **options)

    with (
        mock.patch.object(Path, method, failing),
        mock.patch("orbax.checkpoint.v1.load", side_effect=ValueError("NOT_FOUND: no metadata")),
        pytest.raises(gq.StorageError, match=os.strerror(code)),
    ):
        Checkpoints(tmp_path).latest()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax's tasks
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


@pytest.mark.slow
def test_a_full_disk_gives_one_message(saved, tmp_path):
    done = run_command("overfill", tmp_path)
    (message,) = done.stderr.splitlines()
    assert (done.returncode, "the disk is full" in message) == (1, True)
    assert Checkpoints(tmp_path).latest()[1] == {"seed": 2}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00000002", "00000003"]


def test_only_the_abandoned_writes_go_unmentioned(saved, monkeypatch, caplog):
    from orbax.checkpoint import v1 as ocp

    def fail(path, _):
        raise OSError(errno.ENOSPC, "no room", str(path))

    async def abandon(error):
        asyncio.get_running_loop().create_future().set_exception(error)

    monkeypatch.setattr(ocp, "save", save := mock.Mock(side_effect=fail))
    hook = sys.unraisablehook
    with pytest.raises(gq.StorageError):
        saved.save(numbers(3), {})
    assert sys.unraisablehook is hook
    asyncio.run(abandon(ValueError(f"a late write to {save.call_args.args[0]}")))
    asyncio.run(abandon(ValueError("the user's own task")))
    assert "the user's own task" in caplog.text
    assert "a late write" not in caplog.text


def test_writes_that_outlast_a_failed_save_leave_nothing(saved, tmp_path, monkeypatch):
    from orbax.checkpoint import v1 as ocp

    under_way = []

    def fail(path, _):
        under_way.extend([path / "a", path / "b"])
        raise OSError(errno.ENOSPC, "no room", str(path))

    def let_one_finish(_seconds):
        if under_way:
            under_way.pop().mkdir(parents=True)

    monkeypatch.setattr(ocp, "save", fail)
    monkeypatch.setattr("gequiv.store.checkpoints.drafts.time", mock.Mock(sleep=let_one_finish))
    with pytest.raises(gq.StorageError):
        saved.save(numbers(3), {})
    assert not under_way
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00000002", "00000003"]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_only_what_gequiv_wrote_is_deleted(saved, tmp_path):
    copies = [
        shutil.copytree(tmp_path / "00000003", tmp_path / n) for n in ("20261225", "00000001")
    ]
    names = "00000002/notes", "00000004/notes", "00000005", "00000003.damaged/notes", "99999999/a"
    for path in (files := [tmp_path / name for name in names]):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (tmp_path / "00000007").mkdir()
    (tmp_path / "00000008").symlink_to(copies[0])
    before = [contents(copy) for copy in copies]
    for seed in range(3, 7):
        saved.save(numbers(seed), {"seed": seed})
    assert [contents(copy) for copy in copies] == before
    assert [path.read_text() for path in files] == ["mine"] * len(files)
    assert [(tmp_path / "00000007").is_dir(), (tmp_path / "00000008").is_symlink()] == [True] * 2
    assert [path.name for path in (tmp_path / "00000002").iterdir()] == ["notes"]
    assert not any((tmp_path / name).exists() for name in ("00000003", "00000006", "00000009"))
    assert Checkpoints(tmp_path).latest()[1] == {"seed": 6}


def test_the_releases_checkpoints_are_replaced_like_any(tmp_path):
    folder = shutil.copytree(STOPPED / "fit-lm" / "fit", tmp_path / "fit")
    released, series = list(folder.iterdir()), Checkpoints(folder)
    for seed in range(2):
        series.save(numbers(seed), {})
    assert released
    assert not any(path.exists() for path in released)


def test_a_newer_format_is_refused_and_not_taken_for_damage(saved, tmp_path):
    saved.save(numbers(3), {"format_version": 99})
    with pytest.raises(gq.InputError, match="format version 99.*Upgrade"):
        Checkpoints(tmp_path).latest()
