"""Questions about the text of a compiled program."""

import re
import statistics

STEP = "training_step"
"""The named scope of `Trainer._step`."""


def repeated_scatters(text: str) -> list[str]:
    """The scatters whose indices may repeat, each as its type and the operation that it was."""
    scatters = (line for line in text.splitlines() if " scatter(" in line)
    return [
        f"{line.split(' = ')[1].split('[')[0]} {_origin(line).rpartition('/')[2]}"
        for line in scatters
        if "unique_indices=true" not in line
    ]


def steps_between_round_trips(text: str) -> int:
    """How many training steps a GPU takes before the host has to read a condition.

    The host reads one for each conditional, and for each turn of a loop of unknown length.
    """
    control = [line for line in text.splitlines() if re.search(r" (while|conditional)\(", line)]
    trips = [(_origin(line), _trip_count(line)) for line in control]
    if any(count is None and STEP in origin for origin, count in trips):
        return 0
    loops = re.findall(rf'op_name="([^";]*?/while)/body/(?:(?!while)[^";])*{STEP}', text)
    around = statistics.mode(loops)  # a few operations are hoisted, or merged with others
    return min(count or 1 for origin, count in trips if origin == around)


def _origin(line: str) -> str:
    return found[1] if (found := re.search(r'op_name="([^"]*)"', line)) else ""


def _trip_count(line: str) -> int | None:
    return (
        int(found[1]) if (found := re.search(r'"known_trip_count":\{"n":"(\d+)"', line)) else None
    )
