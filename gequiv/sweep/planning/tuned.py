"""Give new packs the choices of the config's tuning file, if it names one."""

import warnings
from pathlib import Path

from gequiv.errors import InputError
from gequiv.store.run_directory.manifest import Pack
from gequiv.store.tuning import Tuning
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep


def with_tuning(sweep: Sweep, packs: list[Pack], hardware: Hardware) -> list[Pack]:
    """The file is not read if there are no packs, so a run directory resumes without it."""
    if not packs or (name := sweep.config.train.tuning) is None:
        return packs
    if not (path := Path(name)).exists():
        raise InputError(
            f"train.tuning names {path}, which does not exist. Write it with `gequiv tune CONFIG`, "
            "or remove the key."
        )
    tuning, tuned = Tuning.read(path), []
    for pack in packs:
        choice = tuning.choice_for(ProgramSpec.of(sweep, pack).key(sweep), hardware.kind)
        tuned.append(pack.with_choice(choice, hardware.count) if choice else pack)
        if choice and choice.implementation:
            _require_usable(sweep, tuned[-1], path)
    if missing := {ProgramSpec.of(sweep, pack) for pack in tuned if pack.tuned is None}:
        warnings.warn(
            f"{path} has no choices for {len(missing)} program(s) of this config on this kind of "
            f"device ({hardware.kind}), so they take the defaults. `gequiv tune` adds them.",
            stacklevel=2,
        )
    return tuned


def _require_usable(sweep: Sweep, pack: Pack, path: Path) -> None:
    spec = ProgramSpec.of(sweep, pack)
    try:
        sweep.problem(spec.tuned_run, spec.is_penalised)
    except InputError as error:
        raise InputError(
            f"{path} has a choice that {spec} cannot take. Run `gequiv tune` again. ({error})"
        ) from None
