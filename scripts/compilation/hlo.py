"""Questions about the text of a compiled program."""

import re


def repeated_scatters(text: str) -> list[str]:
    """The scatters whose indices may repeat, each as its type and the operation that it was."""
    scatters = (line for line in text.splitlines() if " scatter(" in line)
    return [
        f"{line.split(' = ')[1].split('[')[0]} {_origin(line).rpartition('/')[2]}"
        for line in scatters
        if "unique_indices=true" not in line
    ]


def _origin(line: str) -> str:
    return name[1] if (name := re.search(r'op_name="([^"]*)"', line)) else ""
