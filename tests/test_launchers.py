"""The cluster launchers, against stand-ins for the clusters' commands."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"


def launch(folder, script, *arguments, status=0, **environment):
    """The script's exit status, and the arguments that each stand-in was called with."""
    for name in ("srun", "scontrol", "gcloud"):
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > "$0.log"\nexit {status}\n')
        (folder / name).chmod(0o755)
    environment = os.environ | environment | {"PATH": f"{folder}:{os.environ['PATH']}"}
    code = subprocess.run([SCRIPTS / script, *arguments], env=environment).returncode
    return code, {log.stem: log.read_text().splitlines() for log in folder.glob("*.log")}


@pytest.mark.parametrize("status", [0, 2, 75])
def test_slurm_requeues_only_after_a_clean_stop(status, tmp_path):
    job = {"SLURM_NTASKS": "8", "SLURM_JOB_ID": "17"}
    code, calls = launch(tmp_path, "slurm.sh", "c.toml", "my runs", status=status, **job)
    assert code == status
    assert calls["srun"] == ["gequiv", "sweep", "c.toml", "--out", "my runs", "--distributed"]
    assert calls.get("scontrol") == (["requeue", "17"] if status == 75 else None)


def test_the_tpu_launcher_quotes_its_command(tmp_path):
    _, calls = launch(tmp_path, "tpu-vm.sh", "pod", "zone", "c.toml", "a b", "--set", "x.y=[1, 2]")
    assert shlex.split(calls["gcloud"][-1])[-4:] == ["a b", "--distributed", "--set", "x.y=[1, 2]"]
