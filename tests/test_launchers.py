"""The cluster launchers, against stand-ins for the clusters' commands."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "gequiv/cli/launchers"
SAVE = 'mkdir -p "$5/checkpoints/pack-0000/00000002"'
WARNED = f"{SAVE}; exit 75"
REQUEUE = ["requeue", "17"]


def launch(folder, script, *arguments, srun="", preempted="None", **environment):
    """The finished script, and the arguments that each stand-in was last called with."""
    job = f"PreemptEligibleTime=2026-01-01T00:00:00 PreemptTime={preempted}"
    for name, body in {"srun": srun, "scontrol": f"echo {job}", "gcloud": ""}.items():
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "$0.log"\n{body}\n')
        (folder / name).chmod(0o755)
    environment["PATH"] = f"{folder}:{os.environ['PATH']}"
    command = [SCRIPTS / script, *arguments]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    return done, {log.stem: log.read_text().splitlines() for log in folder.glob("*.log")}


def attempt(folder, srun, **settings):
    """One attempt of a Slurm job, in a directory where an earlier one has saved."""
    (folder / "my runs/checkpoints/pack-0000/00000001").mkdir(parents=True)
    return launch(folder, "slurm.sh", "c.toml", "my runs", srun=srun, SLURM_JOB_ID="17", **settings)


@pytest.mark.parametrize(("tasks", "options"), [("1", []), ("8", ["--distributed"])])
def test_several_slurm_tasks_train_one_sweep(tasks, options, tmp_path):
    _, calls = attempt(tmp_path, "", SLURM_NTASKS=tasks)
    assert calls["srun"] == ["gequiv", "sweep", "c.toml", "--out", "my runs", *options]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"SLURM_CPUS_PER_TASK": "8"}, "8"),
        ({"SLURM_CPUS_PER_TASK": "8", "SRUN_CPUS_PER_TASK": "4"}, "4"),
        ({}, "unset"),
    ],
)
def test_slurm_tasks_get_the_cores_that_the_job_asked_for(given, wanted, tmp_path):
    done, _ = attempt(tmp_path, 'echo "${SRUN_CPUS_PER_TASK-unset}"', **given)
    assert done.stdout == f"{wanted}\n"


@pytest.mark.parametrize("status", [0, 1, 2, 75])
def test_slurm_requeues_only_after_a_clean_stop(status, tmp_path):
    done, calls = attempt(tmp_path, f"{SAVE}; exit {status}")
    assert done.returncode == status
    assert (calls.get("scontrol") == REQUEUE) == (status == 75)


def test_scancel_waits_for_the_save_and_ends_the_job(tmp_path):
    done, calls = attempt(tmp_path, f"kill -TERM $PPID; sleep 0.2; {WARNED}")
    assert done.returncode == 75
    assert calls.get("scontrol") != REQUEUE
    assert "Slurm is ending the job" in done.stderr


def test_an_attempt_that_saved_nothing_is_the_last(tmp_path):
    done, calls = attempt(tmp_path, "exit 75")
    assert calls.get("scontrol") != REQUEUE
    assert "needs a longer --time" in done.stderr


def test_a_preempted_attempt_need_not_have_saved(tmp_path):
    _, calls = attempt(tmp_path, "exit 75", preempted="2026-01-01T00:00:05")
    assert calls["scontrol"] == REQUEUE


@pytest.mark.parametrize(
    ("restarts", "limit", "is_last"),
    [("99", "", False), ("100", "", True), ("100", "500", False), ("3", "3", True)],
)
def test_restarts_are_limited(restarts, limit, is_last, tmp_path):
    done, calls = attempt(tmp_path, WARNED, SLURM_RESTART_COUNT=restarts, GEQUIV_MAX_RESTARTS=limit)
    assert (calls.get("scontrol") != REQUEUE) == is_last
    assert ("GEQUIV_MAX_RESTARTS" in done.stderr) == is_last


@pytest.mark.parametrize("script", ["slurm.sh", "tpu-vm.sh"])
def test_too_few_arguments_start_nothing(script, tmp_path):
    done, calls = launch(tmp_path, script, "c.toml")
    assert (done.returncode, calls) == (2, {})
    assert done.stderr.startswith("usage: ")


def test_the_tpu_launcher_quotes_its_command(tmp_path):
    _, calls = launch(tmp_path, "tpu-vm.sh", "pod", "zone", "c.toml", "a b", "--set", "x.y=[1, 2]")
    assert shlex.split(calls["gcloud"][-1])[-4:] == ["a b", "--distributed", "--set", "x.y=[1, 2]"]
