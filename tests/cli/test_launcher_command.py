from pathlib import Path

import pytest

from gequiv.cli import main

SCRIPTS = Path(__file__).parents[2] / "gequiv" / "cli" / "launchers"


def launcher(name, capsys):
    with pytest.raises(SystemExit) as stop:
        main(["launcher", name])
    return stop.value.code, *capsys.readouterr()


@pytest.mark.parametrize("name", ["slurm", "tpu-vm"])
def test_it_prints_the_script_that_a_checkout_has(name, capsys):
    assert launcher(name, capsys) == (0, (SCRIPTS / f"{name}.sh").read_text(), "")


@pytest.mark.parametrize("name", ["pbs", "slurm.sh", "../launchers/slurm"])
def test_a_wrong_name_gets_the_right_ones(name, capsys):
    message = f"error: There is no launcher {name!r}. Choose slurm or tpu-vm.\n"
    assert launcher(name, capsys) == (2, "", message)
