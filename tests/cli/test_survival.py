"""Real processes, killed at awkward moments."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import jax
import numpy as np
import pandas as pd
import pytest
import tomli_w

import gequiv as gq
from tests.sweep.configs import config

pytestmark = pytest.mark.slow
RECEIPTS = "run/checkpoints/*/0*/gequiv-checkpoint"

# Runs the command line, and dies inside its n-th save, when some of its files are in their place.
DIES_IN_A_SAVE = """
import os, pathlib, sys
from gequiv.cli import main
remaining, rename = int(sys.argv[1]), pathlib.Path.rename
def dying(self, target):
    global remaining
    rename(self, target)
    remaining -= self.name == "state"
    if not remaining:
        os.kill(os.getpid(), 9)
pathlib.Path.rename = dying
main(sys.argv[2:])
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(tables, out, *options, program=("-m", "gequiv"), devices=1, **environment):
        out = out if "://" in out else tmp_path / out
        (path := tmp_path / f"{len(processes)}.toml").write_text(tomli_w.dumps(tables))
        command = [sys.executable, *program, "sweep", path, "--out", out, *options]
        environment |= {
            "JAX_NUM_CPU_DEVICES": str(devices),
            "JAX_PLATFORMS": "cpu",
        }
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def finish(process, status=0):
    _, errors = process.communicate(timeout=600)
    assert process.returncode == status, errors
    return errors


def finish_here(tables, folder):
    """In this process, which has two devices, and has done its imports."""
    with jax.default_device("cpu"):
        gq.run_sweep(tables, folder, report=False, progress=False)


def wait_for_a_checkpoint(process, folder):
    deadline = time.monotonic() + 600
    while not any(folder.glob("checkpoints/*/0*/gequiv-checkpoint")):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_sigkill_at_any_moment_changes_no_byte(start, tmp_path):
    train = {"steps": 100, "batch_size": 16, "checkpoint_every": 0}
    tables = config(train=train, optimizer=["adam", "lbfgs", "lm"], width=[2, 4])
    finish_here(tables, tmp_path / "calm")
    first = start(tables, "killed", devices=2)
    wait_for_a_checkpoint(first, tmp_path / "killed")
    first.kill()
    finish(first, -signal.SIGKILL)
    for saves in ("2", "5"):
        dying = start(tables, "killed", program=("-c", DIES_IN_A_SAVE, saves), devices=2)
        finish(dying, -signal.SIGKILL)
        assert any(tmp_path.glob("killed/checkpoints/*/.*.partial"))
    finish_here(tables, tmp_path / "killed")
    for name in ("results.csv", "history.csv"):
        assert (tmp_path / "killed" / name).read_bytes() == (tmp_path / "calm" / name).read_bytes()


def test_a_second_process_takes_over_and_ctrl_c_saves(start, tmp_path):
    tables = config(train={"steps": 10**9, "checkpoint_every": 1})
    first = start(tables, "run")
    wait_for_a_checkpoint(first, tmp_path / "run")
    second = start(tables, "run")
    (message,) = (line for line in finish(first, 1).splitlines() if "Training" not in line)
    assert "A newer process has taken over" in message
    before = set(tmp_path.glob(RECEIPTS))
    while set(tmp_path.glob(RECEIPTS)) <= before:
        assert second.poll() is None, second.communicate()
        time.sleep(0.01)
    second.send_signal(signal.SIGINT)
    assert "everything saved" in finish(second, 75)


def test_a_sweep_into_a_bucket_outlives_ten_kills(start, bucket, tmp_path):
    """Each attempt has a disk of its own, and dies at a request drawn from those of its saves."""
    train = {"steps": 3000, "batch_size": 16, "checkpoint_every": 0}
    tables = config(
        train=train, optimizer=["adam", "sgd", "adamw"], kind=["plain", "averaged"], seed=[0, 1]
    )
    finish(start(tables, "calm"))
    cut_short = 0
    for attempt, doom in enumerate(np.random.default_rng(0).integers(5, 80, 10)):
        (disk := tmp_path / f"disk-{attempt}").mkdir()
        process, requests = start(tables, bucket.url + "/run", TMPDIR=str(disk)), []

        def kill(method, path, process=process, requests=requests, doom=doom, attempt=attempt):
            requests.extend([path] * (method == "PUT"))
            if len(requests) >= doom and (attempt or path.endswith("gequiv-checkpoint")):
                process.kill()
                return "500 Killed"
            return None

        bucket.on_request = kill
        finish(process, -signal.SIGKILL)
        bucket.on_request = lambda method, path: None
        markers = Counter(name.rpartition("/")[2] for name in bucket.names())
        cut_short += markers["gequiv-begun"] > markers["gequiv-checkpoint"]
    assert (cut_short > 0, markers["gequiv-checkpoint"] > 0) == (True, True)
    assert "damaged" not in finish(start(tables, bucket.url + "/run"))
    for name in ("results.csv", "history.csv"):
        assert bucket.read(f"run/{name}") == (tmp_path / "calm" / name).read_bytes()


# Runs the command line, and is sent SIGTERM in a compilation that never ends.
SIGNALLED_IN_A_COMPILATION = """
import os, signal, threading
from gequiv.cli import main
from gequiv.train.runtime import program
def endless(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()
program.compile_thriftily = endless
main()
"""


def test_a_command_does_not_wait_for_abandoned_work(start):
    process = start(config(), "run", program=("-c", SIGNALLED_IN_A_COMPILATION))
    assert "The same command continues it" in finish(process, 75)


GRID = config(train={"steps": 300, "checkpoint_every": 0}, width=[2, 4], seed=[0, 1, 2])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    finish_here(GRID, folder)
    return folder


def assert_same_results(*folders):
    got, wanted = (pd.read_csv(folder / "results.csv") for folder in folders)
    pd.testing.assert_frame_equal(got, wanted, rtol=1e-2, atol=1e-5)
    assert set(got["status"]) == {"done"}


@pytest.mark.parametrize("devices", [1, 4])
def test_the_number_of_devices_may_change(devices, start, unbroken, tmp_path):
    killed = start(GRID, "run", program=("-c", DIES_IN_A_SAVE, "3"), devices=devices)
    finish(killed, -signal.SIGKILL)
    assert any(tmp_path.glob(RECEIPTS))
    finish_here(GRID, tmp_path / "run")
    assert_same_results(tmp_path / "run", unbroken)


def job_of_two():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return {"JAX_COORDINATOR_ADDRESS": address, "JAX_NUM_PROCESSES": "2"}


# Runs the command line, and is sent SIGTERM as soon as it has joined the other hosts.
SIGNALLED_ON_JOINING = """
import jax, signal, sys
from gequiv.cli import main
join = jax.distributed.initialize
def signalled(*arguments, **options):
    join(*arguments, **options)
    signal.raise_signal(signal.SIGTERM)
jax.distributed.initialize = signalled
main(sys.argv[1:])
"""


def test_a_signal_to_one_host_before_training_stops_both(start):
    job, programs = job_of_two(), [("-m", "gequiv"), ("-c", SIGNALLED_ON_JOINING)]
    hosts = [
        start(config(), "run", "--distributed", program=program, **job, JAX_PROCESS_ID=str(number))
        for number, program in enumerate(programs)
    ]
    for process in hosts:
        assert "The same command continues it" in finish(process, 75)


def test_two_hosts_of_which_one_is_killed(start, unbroken, tmp_path):
    def hosts(*outs):
        job = job_of_two() | {"devices": 2}
        return [
            start(GRID, out, "--distributed", **job, JAX_PROCESS_ID=str(number))
            for number, out in enumerate(outs)
        ]

    for process in hosts("here", "there"):
        assert "do not see the same" in finish(process, 2)
    first, second = hosts("run", "run")
    wait_for_a_checkpoint(first, tmp_path / "run")
    second.kill()
    first.communicate(timeout=600)
    assert first.returncode != 0
    assert "unfinished" in (tmp_path / "run/results.csv").read_text()
    for process in hosts("run", "run"):
        finish(process)
    assert_same_results(tmp_path / "run", unbroken)


def test_two_hosts_share_only_a_bucket_and_fail_together(start, bucket, unbroken, tmp_path):
    def hosts():
        job = job_of_two() | {"devices": 2}
        for number in "01":
            (disk := tmp_path / number).mkdir(exist_ok=True)
            own = {"JAX_PROCESS_ID": number, "TMPDIR": str(disk)}
            yield start(GRID, bucket.url + "/run", "--distributed", **job, **own)

    def refuse(method, path):
        return method == "PUT" and "/00000002/" in path and "403 Forbidden"

    bucket.on_request = refuse
    first, second = hosts()
    assert "Could not write s3://" in finish(first, 1)
    assert "Another process could not" in finish(second, 1)
    bucket.on_request = lambda method, path: None
    for process in list(hosts()):
        finish(process)
    (tmp_path / "results.csv").write_bytes(bucket.read("run/results.csv"))
    assert_same_results(tmp_path, unbroken)


def test_two_hosts_search_together(start, tmp_path):
    model = {"kind": "auto", "depth": 1}
    tables = config(model=model, train={"weight_decay": 0.1, "penalty": 1e-6})
    job = job_of_two()
    for process in [start(tables, "two", "--distributed", **job, JAX_PROCESS_ID=n) for n in "01"]:
        finish(process)
    finish_here(tables, tmp_path / "one")
    one, two = (gq.report.read_results(tmp_path / name) for name in ("one", "two"))
    assert two["test_mse"][0] == pytest.approx(one["test_mse"][0], rel=1e-3)


def test_a_signal_that_comes_while_the_job_is_suspended_stops_it(start, tmp_path):
    """Any of its threads may then receive it."""
    for attempt in "ab":
        process = start(config(train={"steps": 10**9, "checkpoint_every": 1}), attempt)
        wait_for_a_checkpoint(process, tmp_path / attempt)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGCONT)
        finish(process, 75)
