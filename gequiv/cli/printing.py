"""The plan as text."""

from collections.abc import Sequence

import pandas as pd

from gequiv.sweep.costs import Hardware
from gequiv.sweep.overview import PlannedProgram
from gequiv.sweep.study import Study


def plan(study: Study, hardware: Hardware, programs: Sequence[PlannedProgram]) -> str:
    data, group = study.dataset, study.spaces.rep_in.group
    held = [0 if rows is None else len(rows[0]) for rows in (data.validation, data.test)]
    training = "drawn as needed" if data.available is None else f"{data.available:,}"
    tried = f", or {len(study.trials):,} with each penalty" * (len(study.trials) > len(study.runs))
    table = pd.DataFrame(
        {
            "program": program.description,
            "kernel": program.implementation,
            "runs": program.runs,
            "packs": program.packs,
            "MB a pack": f"{program.memory / 1e6:,.2f}",
            "seconds, roughly": f"{program.seconds:,.0f}",
        }
        for program in programs
    )
    lines = [
        f"Data: {data.rep_in.dim} inputs, {data.rep_out.dim} outputs, {data.task}",
        f"Rows: training {training}, validation {held[0]:,}, test {held[1]:,}",
        f"Group: order {group.order:,}" if group.is_listable else "Group: too large to list",
        f"Devices: {hardware.count} x {hardware.kind}",
        f"Runs: {len(study.runs):,}{tried}. Programs: {len(programs)}",
        *(f"Note: {note}" for note in data.notes + study.notes),
    ]
    return "\n".join([*lines, "", table.to_string(index=False)])
