"""What was read, so that a user can see a misreading."""

from gequiv.report.wording import clip, count
from gequiv.store.run_directory.manifest import DataRecord, FileRecord

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}


def what_was_read(data: DataRecord, most: int) -> dict[str, str]:
    """A line for each heading, with at most `most` names in any list."""

    def names(values: list[str]) -> str:
        more = f", ... ({len(values):,} in all)" if len(values) > most else ""
        return ", ".join(clip(value, 40) for value in values[:most]) + more

    coded = [*data.coding.get("inputs", ()), *data.coding.get("targets", ())]
    categories = [
        f"{column['name']} ({names(column['categories'])})"
        for column in coded
        if column.get("categories")
    ]
    derivatives = [clip(name, 40) for name in data.coding.get("gradients", ())]
    lines = {f"Read for {file.role}": _file(file) for file in data.files} | {
        "Atoms": names(data.elements),
        "Inputs": "the distances between them" if data.elements else names(data.inputs),
        "Targets": names(data.targets),
        "Derivatives": " to ".join(dict.fromkeys(derivatives[:1] + derivatives[-1:])),
        "Ignored": names(data.coding.get("ignored", [])),
        "Categories": "; ".join(categories),
    }
    return {heading: clip(text, 100 * most) for heading, text in lines.items() if text}


def _file(file: FileRecord) -> str:
    parts = [f"{file.name}, {count(file.rows, 'row')}"]
    if file.used < file.rows:
        parts[0] += f", of which {file.used:,} are used"
    if file.separator:
        parts.append(f"separated by {_SEPARATORS.get(file.separator, repr(file.separator))}")
    if file.decimal == ",":
        parts.append("decimal commas")
    for kind, lines in file.skipped.items():
        first = ", ".join(map(str, lines.first[:3])) + (", ..." if lines.count > 3 else "")
        parts.append(f"skipped {count(lines.count, f'{kind} line')} ({first})")
    return "; ".join(parts)
