"""Claim a run directory, and settle its plan, on one host or several."""

import zlib
from contextlib import ExitStack
from pathlib import Path

from gequiv.errors import InputError
from gequiv.sweep import manifest as manifests
from gequiv.sweep.costs import Hardware
from gequiv.sweep.manifest import Manifest
from gequiv.sweep.plan import make_packs
from gequiv.sweep.study import Study
from gequiv.train import hosts, storage


def claim(directory: Path, study: Study, stack: ExitStack) -> Manifest:
    """Lock the directory for the life of `stack`, and record the plan there.

    Packs that an earlier attempt planned are kept as they are. A refusal changes no file.
    """
    token = 0
    try:
        if hosts.is_primary():
            _require_ours(directory)
            stack.enter_context(storage.locked(directory))
            _planned(directory, study).write(directory)
            token = _token(directory)
    finally:
        token = hosts.gather(token)[0, 0]
    if not token:
        raise InputError("The first process could not use the run directory. See its message.")
    if not hosts.gather(_token(directory) == token).all():
        raise InputError(
            f"The hosts do not see the same {directory}. Give a directory that they all share "
            "(NFS, Lustre, Filestore)."
        )
    manifest = Manifest.read(directory)
    manifest.require_same(study, directory)
    return manifest


def _token(directory: Path) -> int:
    path = directory / manifests.NAME
    return zlib.crc32(path.read_bytes()) >> 1 | 1 if path.is_file() else 0


def _require_ours(directory: Path) -> None:
    if directory.is_file():
        raise InputError(f"{directory} is a file. Give a directory for the results.")
    if (directory / manifests.NAME).exists():
        Manifest.read(directory)
    elif directory.is_dir() and any(not p.name.startswith(".") for p in directory.iterdir()):
        raise InputError(f"{directory} holds other files. Choose a new or empty directory.")


def _planned(directory: Path, study: Study) -> Manifest:
    hardware, packs, implementations = Hardware.here(), [], {}
    if (directory / manifests.NAME).exists():
        earlier = Manifest.read(directory)
        earlier.require_same(study, directory)
        packs, implementations = earlier.packs, earlier.content["implementations"]
    planned = {name for pack in packs for name in pack.runs}
    if not planned <= study.trials.keys():
        raise InputError(f"{directory} holds runs that this config lacks. Choose a new --out.")
    new = [trial for name, trial in study.trials.items() if name not in planned]
    manifest = Manifest.of(study, packs + make_packs(study, new, hardware, len(packs)), hardware)
    for program, name in implementations.items():
        if name not in (now := manifest.content["implementations"].get(program, name)):
            manifest.content["implementations"][program] = f"{name}, then {now}"
    return manifest
