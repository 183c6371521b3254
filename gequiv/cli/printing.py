"""Plans and measurements as text."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from gequiv.doctor.findings import Finding
from gequiv.groups import Group
from gequiv.report.reading import what_was_read
from gequiv.sweep.planning.costs import Hardware
from gequiv.sweep.planning.packs import make_packs, pack_bytes, pack_seconds
from gequiv.sweep.planning.programs import ProgramSpec
from gequiv.sweep.planning.sweep import Sweep
from gequiv.sweep.planning.tuned import with_tuning

FINDINGS_HEADER = f"| {'check':<40} | result  | details |\n|{'-' * 42}|---------|---------|"


def plan(sweep: Sweep, hardware: Hardware) -> str:
    data, group = sweep.dataset, sweep.dataset.rep_in.group
    held = [0 if rows is None else len(rows.x) for rows in (data.validation, data.test)]
    training = "drawn as needed" if data.available is None else f"{data.available:,}"
    runs = f"{len(sweep.runs):,}"
    if sweep.searches:
        runs += (
            f', from {len(sweep.trials):,} nets at first. "auto" then trains its best for longer'
        )
    elif len(sweep.trials) > len(sweep.runs):
        runs += f", or {len(sweep.trials):,} with each penalty"
    table = pd.DataFrame(_programs(sweep, hardware))
    read = what_was_read(data.record(), most=50) if data.files else {}
    lines = [
        *(f"{heading}: {text}" for heading, text in read.items()),
        f"Data: {data.rep_in.dim} inputs, {data.rep_out.dim} outputs, {data.task}",
        f"Rows: training {training}, validation {held[0]:,}, test {held[1]:,}",
        _groups(sweep) if sweep.config.groups else f"Group: {_size(group)}",
        f"Devices: {hardware.count} x {hardware.kind}",
        f"Runs: {runs}. Programs: {len(table)}",
        *(f"Note: {note}" for note in data.notes + sweep.notes),
    ]
    return "\n".join([*lines, "", table.to_string(index=False)])


def _size(group: Group) -> str:
    return f"order {group.order:,}" if group.is_listable else "too large to list"


def _groups(sweep: Sweep) -> str:
    labels = ", ".join(sweep.config.groups)
    if sweep.cases.target_per_group:
        return f"Groups: {labels}, with a target for each"
    return f"Groups: {labels}, as subgroups of the data's ({_size(sweep.dataset.rep_in.group)})"


def _programs(sweep: Sweep, hardware: Hardware) -> Iterator[dict[str, object]]:
    """A row for each. Its memory is on each device, and its time includes the compilation."""
    by_spec = defaultdict(list)
    for pack in with_tuning(sweep, make_packs(sweep, sweep.trials.values(), hardware), hardware):
        by_spec[ProgramSpec.of(sweep, pack)].append(pack)
    for spec, packs in by_spec.items():
        seconds = sum(pack_seconds(sweep, pack, hardware) for pack in packs)
        yield {
            "program": str(spec),
            "implementation": spec.implementation(sweep),
            "runs": sum(len(pack.runs) for pack in packs),
            "packs": len(packs),
            "MB a pack": f"{pack_bytes(sweep, packs[0], hardware) / 1e6:,.2f}",
            "seconds, roughly": f"{hardware.profile.compile_seconds + seconds:,.0f}",
        }


def tuning(measured: pd.DataFrame, path: str, *, is_named: bool) -> str:
    table = measured.rename(columns={"milliseconds": "ms a step"})
    lines = []
    for program, candidates in table.groupby("program", sort=False):
        rows = candidates.drop(columns="program")
        lines += [str(program), rows.to_string(index=False, na_rep="", float_format="%.3f"), ""]
    advice = f" To use it, add `--set {shlex.quote(f'train.tuning={path}')}` to a sweep."
    return "\n".join([*lines, f"Wrote {path}.{'' if is_named else advice}"])


def finding_row(finding: Finding) -> str:
    """A row of a Markdown table. An error's text stays in its cell, and is not taken for markup."""
    details = re.sub(r"[|<*]", r"\\\g<0>", " ".join(finding.details.split()))
    return f"| {finding.check:<40} | {finding.result:<7} | {details} |"
